import numpy as np
import pytest

from simulated import SimulatedBackend
from tinygrad_edu.backends.cuda import planning
from tinygrad_edu.compiler import target
from tinygrad_edu.core import dispatch
from tinygrad_edu.core.device import CPU
from tinygrad_edu_kernels import gpu
from tinygrad_edu_kernels.cuda import Launch
from tinygrad_edu_kernels.simulator import simulate


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request):
    """Runs a kernel that has no fault, so that the same expectation is put to the simulator and to a real GPU."""

    def launch(source, name, grid, block, args, shared_bytes=0):
        grid, block = (tuple(np.atleast_1d(each).tolist()) for each in (grid, block))
        if request.param == "gpu":
            gpu.run(Launch(source, name, grid, block, tuple(args), shared_bytes))
        else:
            assert simulate(source, name, grid, block, args, shared_bytes).faults == []

    return launch


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape, np.float32)


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setitem(dispatch.backends, CPU, backend := SimulatedBackend())
    monkeypatch.setattr(target, "replaying_backend", lambda device: backend)
    return backend


@pytest.fixture
def watched_gpu(monkeypatch):
    backend = dispatch.load("cuda")
    carry_out = backend._carry_out

    def watched(plan, values):
        backend.launched.extend(step.launch.name for step in plan.steps)
        carry_out(plan, values)

    monkeypatch.setattr(backend, "launched", [], raising=False)
    monkeypatch.setattr(backend, "_carry_out", watched)
    return backend


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def engine(request):
    """The backend, and the device to put tensors on. Its `launched` lists the names of the kernels that have run."""
    if request.param == "simulator":
        return request.getfixturevalue("simulated"), "cpu"
    return request.getfixturevalue("watched_gpu"), "cuda"


@pytest.fixture(autouse=True)
def no_plan_outlives_a_test():
    """Tests change what the planners choose."""
    planning.plan.cache_clear()
    yield
    planning.plan.cache_clear()
