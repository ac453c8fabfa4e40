import pytest

import tinygrad_edu as te
from tinygrad_edu.core import dispatch


def pytest_generate_tests(metafunc):
    """Tests that take `device` run on numpy, simd and cuda, and those of the primitives on every backend."""
    if "device" in metafunc.fixturenames:
        everywhere = metafunc.definition.get_closest_marker("every_backend")
        names = metafunc.config.getoption("backend") or (dispatch.names() if everywhere else ["numpy", "simd", "cuda"])
        chosen = [pytest.param(name, marks=[pytest.mark.gpu] * (name == "cuda")) for name in names]
        metafunc.parametrize("device", chosen, indirect=True)


@pytest.fixture
def device(request, monkeypatch):
    """Selects a backend, and gives the device to put tensors on."""
    try:
        backend = dispatch.load(request.param)
    except RuntimeError as error:
        pytest.skip(str(error))
    if backend.device.type != "cpu":
        yield backend.device.type
        return
    if request.param == "simd":  # Otherwise tests this small would all be handed to NumPy.
        monkeypatch.setattr(backend, "smallest", 0)
    with te.use_backend(request.param):
        yield "cpu"


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch, the oracle, is not installed")


@pytest.fixture(autouse=True)
def same_random_numbers_every_run():
    te.manual_seed(0)
