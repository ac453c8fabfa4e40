"""`out=`, in-place forms, making tensors, and the errors for bad arguments."""

import numpy as np
import pytest

import tinygrad_edu as te
from oracle import assert_agrees, assert_both_refuse, assert_same, cases, evaluate, normal, tensors, torch

ARRAYS = {"x": normal(3, 3), "y": normal(3, 3, seed=1), "i": np.array([2, 0, 1])}


@cases("""
    t.add(x, y, alpha=2, out=o)
    t.mul(x, y[0], out=o)
    t.exp(x, out=o)
    t.matmul(x, y, out=o)
    t.addmm(x, x, y, out=o)
    t.cumsum(x, 0, out=o)
    t.cat([x[:1], y[1:]], out=o)
    t.clamp(x, 0, 1, out=o)
    t.where(x > 0, x, y, out=o)
    t.sum(t.stack([x, y]), 0, out=o)
    t.index_select(x, 0, i, out=o)
    t.linalg.inv(x, out=o)
    t.ones(3, 3, out=o)
    t.eye(3, out=o)
""")
@pytest.mark.parametrize("out", ["t.zeros(3, 3)", "t.zeros(6, 3)[::2].T", "t.empty(0)"])
def test_out_is_filled_and_returned(line, out):
    assert_agrees(f"o = {out}; ({line}) is o, o", grad=False, **ARRAYS)


@cases("""
    t.add(x, y, out=x), x
    t.add(x, y, out=t.zeros(3, 3, dtype=t.float64))
    t.gt(x, y, out=t.zeros(3, 3))
    o = t.empty(0), t.empty(0, dtype=t.long); t.max(x, 0, out=o), o
    x.sum(axis=0, keepdims=True)
""")
def test_out_may_be_an_input_a_wider_dtype_or_a_tuple(line):
    assert_agrees(line, grad=False, **ARRAYS)


def test_out_of_the_wrong_shape_is_refused_and_not_resized():
    with pytest.raises(RuntimeError, match="shape"):
        te.exp(te.ones(3), out=te.ones(2))


def in_place_methods():
    names = dir(te.zeros(1))
    return [name for name in names if f"{name}_" in names and name not in ("bernoulli", "detach", "requires_grad")]


@pytest.mark.parametrize("name", in_place_methods())
@pytest.mark.parametrize("grad", [True, False])
def test_each_in_place_method_writes_what_its_plain_form_returns(name, grad):
    """The arguments are the first of these that PyTorch accepts."""
    index = "0, i.expand(3, 3)"
    for arguments in (
        "", "y", "0", "0, 1", "y, y", "y, 0.3", "y > 0, 2.0", "y > 0, y", "0, i, y", "0, i, 2.0", f"{index}, y",
        f"{index}, y, 'sum'", "(i,), y",
    ):  # fmt: skip
        start = "(x * 9).long(); y = i" if name.startswith("bitwise") else "x.abs() + 0.5"
        line = f"a = {start}; b = a.clone(); b.{name}_({arguments}) is b, b"
        try:
            expected = evaluate(torch, line, **tensors(torch, ARRAYS, grad=False))
        except (RuntimeError, TypeError, IndexError):
            continue
        tracked = grad and name not in ("squeeze", "t", "transpose", "unsqueeze")  # These refuse a gradient.
        return assert_same(evaluate(te, line, **tensors(te, ARRAYS, grad=tracked)), expected)
    pytest.fail("No arguments fit.")


@cases("""
    T(1), T(1.0), T(True), T(1j), T([]), T([[]]), T([1, 2.5]), T([True, 2]), T(range(3)), T((1, 2))
    T(np.ones(2)), T(np.float32(1)), T([np.float64(1), 2]), T([np.ones(2, np.int32)] * 2), T([T(1.0), T(2.0)])
    T([1.7, -1.7], dtype=t.long), T([0, 2], dtype=t.bool), T([1], dtype=float), T(2**40)
    t.zeros(2, 3), t.ones((2,), dtype=t.int8), t.zeros(size=(1,)), t.zeros(()), t.ones(x.shape), t.ones(i[0])
    t.full((2,), 3), t.full((2,), 3.0), t.full((2,), True), t.full_like(i, 2.5), t.zeros_like(x, dtype=t.bool)
    t.arange(3), t.arange(1, 2, 0.25), t.arange(5, 0, -2), t.arange(3.0), t.arange(0), t.arange(end=2)
    t.linspace(0, 1, 5), t.linspace(0, 9, 4, dtype=t.long), t.logspace(0, 2, 3), t.eye(2, 3)
    t.tril_indices(3, 4), t.triu_indices(3, 3, 1)
    t.Tensor(2, 3).shape, t.Tensor([1, 2]), t.Tensor(), t.LongTensor([[1]]), t.FloatTensor(np.ones(2))
    t.IntTensor([1]), t.ByteTensor([1]), x.type(t.LongTensor), x.type(t.float64), isinstance(i, t.LongTensor)
    x.new_zeros(2), i.new_ones((1, 2)), x.new_full((2,), 3), i.new_tensor([1.5]), x.new(2, 3).shape, i.new([1, 2])
    a = np.zeros(2); b = t.from_numpy(a); c = t.as_tensor(a); d = T(a); a += 1; b, c, d
    a = t.zeros(2); a.numpy()[0] = 1; a
    t.ones(2) * np.ones(2), np.float32(2) * x, x / np.float64(2), x * np.int64(2)
    x.size(), x.size(-1), x.T.stride(), x[1:].storage_offset(), x.shape.numel(), len(x), x.T.is_contiguous()
    float(x[0, 0]), int(i[0]), bool(i[1]), f"{x[0, 0]:.2f}", x == None, t.get_default_dtype()
""")
def test_making_and_inspecting_tensors(line):
    assert_agrees(line, **ARRAYS)


@cases("""
    x.view(size=(9,)), x.expand(size=(2, 3, 3)), x.permute(dims=(1, 0)), x.split(split_size=2), x.flip(dims=[0])
    t.cat(tensors=[x, y], axis=1), x.argmax(axis=1), x.std(0, False), t.linalg.pinv(x, rcond=1e-5)
    x.view(i[2], -1), x.topk(i[0]), t.arange(i[0]), x.repeat(i[0], 1), x.view(np.int64(9))
    t.cross(x, y), x.cross(y, dim=1), t.linalg.cross(x, y)
    t.cat([T([]), x]), t.zeros(2, dtype=int), x.to("cpu", non_blocking=True), t.backends.mps.is_available() and 0
""")
def test_arguments_may_be_spelt_in_pytorchs_many_ways(line):
    assert_agrees(line, **ARRAYS)


@cases("""
    t.add(x, y, out=t.zeros(3, 3))
    t.add(i, 0.5, out=i)
    x + t.ones(2)
    x @ t.ones(2, 2)
    x @ y.double()
    x.view(4, -1)
    x.T.view(-1)
    x.sum(2)
    x.sum((0, 0))
    x.permute(0, 0)
    x.expand(2, 3)
    x.item()
    bool(x)
    x.numpy()
    x.add_(1)
    x.gather(0, i)
    x.topk(4)
    t.cat([x, t.ones(2, 2)])
    t.stack([x, x[0]])
    t.sum([1, 2])
    t.zeros(-1)
    t.zeros(2.5)
    T([[1], [2, 3]])
    T([1], requires_grad=True)
    T([300], dtype=t.uint8)
    T([nan], dtype=t.long)
    t.full((1,), 300, dtype=t.uint8)
    i.mean()
    i.fill_(inf)
    i.byte().masked_fill(i > 0, 300)
    -(x > 0)
    (x > 0) - (x > 0)
    (x * 1)[0].add_(y)
""")
def test_misuse_raises_the_kind_of_error_that_pytorch_does(line):
    assert_both_refuse(line, **ARRAYS)


def test_empty_gives_zeros():
    assert te.empty(3).tolist() == [0, 0, 0]


@pytest.mark.parametrize("part", ["real", "imag", "conj()"])
def test_parts_of_a_complex_tensor_refuse_a_write_that_would_be_lost(part):
    with pytest.raises(RuntimeError, match="read-only"):
        evaluate(te, f"T([1j]).{part}.zero_()")


def test_more_than_eight_dimensions_are_refused():
    assert te.ones([1] * 8).exp().ndim == 8
    with pytest.raises(RuntimeError, match="8"):
        te.ones([1] * 9)


@pytest.mark.gpu
def test_even_a_0d_tensor_does_not_cross_devices():
    with pytest.raises(RuntimeError, match="cuda"):
        te.ones(2, device="cuda") + te.tensor(1.0)
