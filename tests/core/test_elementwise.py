import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.backends.numpy import NumpyBackend
from tinygrad_edu.core import dispatch
from tinygrad_edu.core.array import DEFAULT_ALLOCATORS
from tinygrad_edu.core.device import Device


def test_explain_gives_each_stage(device):
    a, b = te.ones(4, 3, 2, dtype=te.int32, device=device).permute(2, 0, 1), te.ones(2, 1, 1, device=device)
    (kernel,) = te.explain(te.add, a, b)
    stages = kernel.stages
    assert list(stages) == ["check devices", "promote dtypes", "broadcast", "order and merge", "output", "run"]
    assert stages["promote dtypes"] == "int32, float32 -> float32"
    assert "-> (2, 4, 3)" in stages["broadcast"]
    assert "order (1, 2, 0) -> loops of (12, 2)" in stages["order and merge"]
    assert "add(" in stages["run"]


def test_out_is_written_through_its_strides(device):
    room = te.zeros(3, 2, device=device)
    out = room.T
    assert te.add(te.arange(3.0, device=device), te.tensor([[0], [10]], device=device), out=out) is out
    assert room.tolist() == [[0, 10], [1, 11], [2, 12]]


def test_an_input_that_overlaps_the_output_is_read_before_it_is_written(device):
    x = te.arange(4.0, device=device).view(2, 2)
    x += x.T
    assert x.tolist() == [[0, 3], [3, 6]]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (lambda: te.zeros(3), "does not fit"),
        (lambda: te.zeros(2, dtype=te.int64), "cannot be stored"),
        (lambda: te.zeros(1).expand(2), "broadcast tensor"),
        (lambda: te.from_numpy(np.frombuffer(bytes(8), np.float32)), "read-only"),
    ],
)
def test_an_unfit_output_is_refused(out, message):
    with pytest.raises(RuntimeError, match=message):
        te.add(te.ones(2), 1, out=out())


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def far(request, monkeypatch):
    """A matrix on cuda. Without a GPU, NumPy plays the second device."""

    class Elsewhere(NumpyBackend):
        device = Device("cuda")

    if request.param == "stand-in":
        monkeypatch.delitem(DEFAULT_ALLOCATORS, Device("cuda"), raising=False)
        monkeypatch.setitem(dispatch.backends, Device("cuda"), Elsewhere())
    return te.ones(2, 2).to("cuda")


@pytest.mark.parametrize(
    "op",
    [
        te.add,
        te.matmul,
        te.nn.functional.linear,
        te.nn.functional.mse_loss,
        lambda a, b: te.cat([a, b]),
        lambda a, b: a.gather(0, b.long()),
        lambda a, b: te.where(a > 0, a, b),
        lambda a, b: te.neg(a, out=b),
        lambda a, b: a.mul_(b),
    ],
)
def test_mixing_devices_names_both_and_the_remedy(far, op):
    for a, b in [(far, te.ones(2, 2)), (te.ones(2, 2), far)]:
        with pytest.raises(RuntimeError, match=r'on (cpu|cuda:0) and another on (cuda:0|cpu).*\.to\("cuda"\)'):
            op(a, b)


def test_a_gradient_flows_back_across_devices(far):
    x = te.tensor([1.0, 2.0], requires_grad=True)
    (x.to("cuda") * far).sum().backward()
    assert (x.grad.device.type, x.grad.tolist()) == ("cpu", [2, 2])
