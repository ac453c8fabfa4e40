"""What the primitives' own tests do not reach. Without a GPU these run on Mesa's lavapipe, so the sizes are tiny."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.cli import main
from tinygrad_edu.core import dispatch
from tinygrad_edu.training.models import GPT, cnn, mlp


@pytest.fixture
def vulkan():
    try:
        return dispatch.load("vulkan").device
    except RuntimeError as error:
        pytest.skip(str(error))


MODELS = {
    "mlp": (lambda: mlp(12, 20, 5), lambda: te.randn(6, 12), (6,)),
    "cnn": (lambda: cnn(1, 8, 8, 5), lambda: te.randn(3, 1, 8, 8), (3,)),
    "gpt": (lambda: GPT(5, 4, 8, 1, 2), lambda: te.randint(5, (2, 4)), (8,)),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_model_trains_as_on_the_cpu_eager_and_then_compiled(vulkan, name):
    make, inputs, shape = MODELS[name]
    start, x, y = make(), inputs(), te.randint(5, shape)

    def losses(device, wrap):
        model = copy.deepcopy(start).to(device)
        optimizer = te.optim.AdamW(model.parameters(), 1e-3)

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            loss = te.nn.functional.cross_entropy(model(x).flatten(0, -2), y)
            loss.backward()
            optimizer.step()
            return loss

        return [step(x.to(device), y.to(device)).item() for _ in range(6)], step

    (expected, _), (found, step) = losses("cpu", lambda f: f), losses(vulkan, te.compile)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert found[-1] < found[0] and step.sources()


def test_its_own_mathematics_passes_verify(vulkan):
    assert main(["verify", "map", "--backends", "vulkan", "--dtypes", "float32"]) == 0


def test_loops_longer_than_a_driver_allows_are_split(vulkan):
    ones = te.ones(70_000, device=vulkan)
    assert (ones @ ones).item() == ones.cumsum(0)[-1].item() == 70_000
    assert te.zeros(1, device=vulkan).index_add(0, (ones * 0).long(), ones).item() == 70_000


def test_bytes_that_share_a_word_are_written_apart(vulkan):
    with te.Arena(4096, vulkan):
        x = te.arange(9, dtype=te.int8, device=vulkan)
        x[1::2] -= 100
        assert x[1:].tolist() == [-99, 2, -97, 4, -95, 6, -93, 8] and (x * 3)[1].item() == -41


def test_what_it_lacks_is_refused_with_the_remedy(vulkan):
    x = te.eye(2, device=vulkan)
    one_float64 = te.tensor(2.0**24, dtype=te.float64, device=vulkan)
    for action in (x.double, x.cfloat, x.inverse, x[0, 0].double, lambda: one_float64 + 1, one_float64.sum):
        with pytest.raises(NotImplementedError, match=r"\.cpu\(\)"):
            action()


def test_a_float64_is_converted_before_it_is_sent(vulkan):
    assert te.tensor([0.5, 2.0], dtype=te.float64).to(vulkan, te.float32).sum().item() == 2.5
    assert te.full((1,), 2.0**24 + 1, dtype=te.int64, device=vulkan).item() == 2**24 + 1


def test_an_optimizers_state_from_the_cpu_goes_on(vulkan):
    def step(weight, state=None):
        optimizer = te.optim.Adam([weight], 0.1)
        if state:
            optimizer.load_state_dict(state)
        weight.grad = weight.detach() * 2
        optimizer.step()
        return optimizer.state_dict()

    here = te.tensor([1.0, -3.0], requires_grad=True)
    state = copy.deepcopy(step(here))
    there = here.detach().to(vulkan).requires_grad_()
    step(here, state), step(there, state)
    assert there.tolist() == pytest.approx(here.tolist(), abs=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, te.compile], ids=["eager", "compiled"])
def test_a_kernel_with_more_inputs_than_metal_can_bind(vulkan, wrap):
    assert dispatch.load("vulkan").gpu.limits["max-storage-buffers-per-shader-stage"] == 8
    total = te.scalar_op(lambda *xs: sum((x * 2**at for at, x in enumerate(xs[1:], 1)), xs[0]))
    values = [te.randint(5, (4, 3)).float() for _ in range(9)] + [te.arange(3, dtype=te.int8), te.ones(3, 4).T]
    on_the_gpu = [x.to(vulkan) for x in values]
    function = wrap(lambda: total(*on_the_gpu))
    for _ in range(4):
        values[0] += 1
        on_the_gpu[0] += 1
        assert function().tolist() == total(*values).tolist()


PLUGIN = """
from tinygrad_edu.backends import register
from tinygrad_edu.backends.numpy import NumpyBackend

class Careless(NumpyBackend):
    name = "careless"

    def matmul(self, out, a, b, *epilogue):
        super().matmul(out, a, b, *epilogue)
        self.native(out)[..., -1] = 0

register("careless", "cpu", Careless)
"""


def test_another_package_registers_a_backend_and_runs_the_suite_on_it(tmp_path):
    (tmp_path / "careless.py").write_text(PLUGIN)
    (about := tmp_path / "careless-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: careless\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[tinygrad_edu.backends]\ncareless = careless\n")
    suite = [Path(__file__).with_name("test_primitives.py"), "--backend", "careless", "-k", "keeps_nan or bools"]
    path = os.pathsep.join([str(tmp_path), *sys.path])
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *suite], env={**os.environ, "PYTHONPATH": path}, capture_output=True
    )
    assert b"1 failed, 1 passed" in run.stdout, run.stdout
