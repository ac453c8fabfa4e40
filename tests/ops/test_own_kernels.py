"""`te.kernel`, with the two kernels of the manual."""

import re
import runpy
from pathlib import Path

import pytest

import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn
from tinygrad_edu_kernels.simulator import SimulationError


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    text = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
    section = text.partition("## A kernel of your own")[2].partition("\n## ")[0]
    path = tmp_path_factory.mktemp("manual") / "kernels.py"
    path.write_text("\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL)), encoding="utf-8")
    return runpy.run_path(str(path))


def trained(transpose, softmax, wrap, device="cpu"):
    te.manual_seed(0)
    x, labels = te.randn(12, 6).to(device), te.randint(3, (12,)).to(device)
    layer = nn.Linear(6, 3).to(device)
    optimizer = te.optim.SGD(layer.parameters(), 0.5)

    def step():
        optimizer.zero_grad()
        loss = F.nll_loss(softmax(x @ transpose(layer.weight) + layer.bias).log(), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    step = wrap(step)
    return [step().item() for _ in range(5)], step


@pytest.mark.parametrize(
    "wrap", [lambda f: f, te.compile, te.compile(frozen=True)], ids=["eager", "compiled", "frozen"]
)
def test_they_train_a_model_and_have_their_own_time_and_bytes(manual, wrap):
    losses, step = trained(manual["Transpose"].apply, manual["Softmax"].apply, wrap)
    expected, _ = trained(te.t, lambda x: x.softmax(1), lambda f: f)
    assert losses == pytest.approx(expected, 1e-5) and losses[-1] < losses[0]
    with te.record() as run:
        step()
    own = [kernel for call in run.calls for kernel in call.kernels if kernel.primitive == "own_kernel"]
    assert [(kernel.op, kernel.nbytes) for kernel in own] == [("transpose", 144), ("softmax", 288), ("transpose", 144)]
    assert all(kernel.seconds > 0 for kernel in own)


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda f: f, te.compile])
def test_cuda_runs_on_the_gpu(manual, wrap):
    losses, _ = trained(te.t, manual["Softmax"].apply, wrap, "cuda")
    assert losses == pytest.approx(trained(te.t, lambda x: x.softmax(1), lambda f: f)[0], 1e-4)


def test_a_replay_sees_new_numbers_views_and_globals(device):
    offset = [0]

    @te.kernel
    def scaled(out, x, factor):
        out += x * factor + offset[0]

    if device != "cpu":
        with pytest.raises(RuntimeError, match="cpu"):
            scaled(te.ones(2, device=device), 1)
        return
    fast, grid = te.compile(lambda x, factor: scaled(x.T, factor) + scaled(te.tensor([1.0]), 1)), te.randn(5, 2, 3)
    for turn, factor in enumerate([2, 2, 2, 3, 2.5]):
        offset[0] = turn
        assert te.allclose(fast(grid[turn], factor), grid[turn].T * factor + 1 + 2 * turn, atol=1e-6)


def test_mistakes_are_named(manual):
    x = te.ones(4, 4)
    with pytest.raises(RuntimeError, match="autograd.Function"):
        manual["transpose"](x.clone().requires_grad_())
    with pytest.raises(TypeError, match="grid= and block="):
        manual["softmax"](x, 4, 4)
    with pytest.raises(SimulationError, match="softmax has a fault"):
        manual["softmax"](x, 5, 4, grid=1, block=32)
    with pytest.raises(TypeError, match="first argument"):
        te.kernel(lambda out, x: x + 1)(x)
    with pytest.raises(ValueError, match="read-only"):
        te.kernel(lambda out, x: x.fill(0))(x)
    with pytest.raises(SimulationError, match="writes to an input"):
        te.kernel("__global__ void spoil(float* y, float* x) { *x = 9; }", "spoil")(x, grid=1, block=1)
    assert x.eq(1).all() and x.add_(1).sum() == 32
