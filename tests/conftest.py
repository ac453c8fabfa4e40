import pytest

import tinygrad_edu as te
from tinygrad_edu.core import dispatch


@pytest.fixture(params=["numpy", "simd", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Runs a test once on each backend, and gives the device to put tensors on."""
    if request.param == "cuda":
        yield "cuda"
        return
    if request.param == "simd":  # Otherwise tests this small would all be handed to NumPy.
        monkeypatch.setattr(dispatch.load("simd"), "smallest", 0)
    with te.use_backend(request.param):
        yield "cpu"


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch, the oracle, is not installed")


@pytest.fixture(autouse=True)
def same_random_numbers_every_run():
    te.manual_seed(0)
