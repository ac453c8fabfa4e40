import io
import itertools

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.nn import functional as F

HALVES = ["float16", "bfloat16"]
NARROW = [*HALVES, "float8_e4m3fn", "float8_e5m2"]


def floats(x):
    return x.detach().float().numpy(force=True)


def every_value(torch, name):
    dtype = getattr(torch, name)
    bits = torch.arange(256**dtype.itemsize).to(torch.int16 if dtype.itemsize == 2 else torch.uint8)
    return bits.numpy(), bits.view(dtype).float().numpy()


@pytest.mark.parametrize("name", NARROW)
def test_every_bit_pattern_widens_as_in_pytorch(device, torch, name):
    bits, values = every_value(torch, name)
    found = floats(te.from_numpy(bits.view(getattr(te, name).numpy)).to(device))
    np.testing.assert_array_equal(found, values)
    assert (np.signbit(found) == np.signbit(values))[values == values].all()


@pytest.mark.parametrize("name", NARROW)
def test_rounding_agrees_with_pytorch_on_and_around_every_tie(device, torch, name):
    values = np.unique(every_value(torch, name)[1])
    values = values[np.isfinite(values)].astype(np.float64)
    ties = np.r_[(values[1:] + values[:-1]) / 2, 1.5 * values[-1] - 0.5 * values[-2]].astype(np.float32)
    odd = [np.nan, np.inf, -np.inf, 3.4e38, -1e10, 1e-45]
    x = np.r_[values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), odd].astype(np.float32)
    limit = 448 if name == "float8_e4m3fn" and torch.__version__ < "2.13" else np.inf  # Older ones overflow to NaN.
    expected = torch.from_numpy(x).clamp(-limit, limit).to(getattr(torch, name)).float().numpy()
    np.testing.assert_array_equal(floats(te.tensor(x, device=device).to(getattr(te, name))), expected)


@pytest.mark.parametrize("name", HALVES)
def test_promotion_and_limits_are_pytorchs(torch, name):
    for other in [*HALVES, "float32", "float64", "int64", "bool", "complex64"]:
        ours, theirs = (lib.promote_types(getattr(lib, name), getattr(lib, other)) for lib in (te, torch))
        assert f"torch.{ours.name}" == str(theirs)
    ours, theirs = (lib.finfo(getattr(lib, name)) for lib in (te, torch))
    assert [getattr(ours, x) for x in ("eps", "max", "tiny", "bits")] == [theirs.eps, theirs.max, theirs.tiny, 16]


PROGRAMS = {
    "arithmetic": lambda lib, x, w: (x * 0.1 + x.flip(0)) / 3 - x**2,
    "functions": lambda lib, x, w: x.tanh() + x.sigmoid() * x.abs().sqrt(),
    "gelu": lambda lib, x, w: lib.nn.functional.gelu(x),
    "sum, mean and variance": lambda lib, x, w: x.sum(0) + x.mean(0) + x.var(0) + x.cumsum(0),
    "linear": lambda lib, x, w: lib.nn.functional.linear(x, w, w[:, 0]),
    "convolution": lambda lib, x, w: lib.nn.functional.conv2d(x.view(1, 2, 6, 10), w[:3, :18].reshape(3, 2, 3, 3)),
    "pooling": lambda lib, x, w: lib.nn.functional.max_pool2d(x[None], 2) + lib.nn.functional.avg_pool2d(x[None], 2),
    "softmax": lambda lib, x, w: x.softmax(-1) * w[0],
    "layer norm": lambda lib, x, w: lib.nn.functional.layer_norm(x, (20,), w[0], w[1]),
    "batch norm": lambda lib, x, w: lib.nn.functional.batch_norm(x, None, None, w[0], w[1], True) * w[2:],
    "cross-entropy": lambda lib, x, w: lib.nn.functional.cross_entropy(x, w[:6].argmax(1)),
    "attention": lambda lib, x, w: lib.nn.functional.scaled_dot_product_attention(x[None], w[None], w[None]),
    "sort and index": lambda lib, x, w: x.sort(1).values[:, [0, 0, 3]] + lib.cat([x, w])[:6, :3],
}


@pytest.mark.parametrize(("program", "name"), list(zip(PROGRAMS, itertools.cycle(HALVES))))
def test_ops_keep_the_dtype_and_stay_within_its_rounding(device, torch, name, program):
    dtype = getattr(te, name)
    ours = [te.randn(rows, 20).to(device, dtype).requires_grad_() for rows in (6, 8)]
    exact = [torch.tensor(floats(x), dtype=torch.float64, requires_grad=True) for x in ours]
    y, wanted = PROGRAMS[program](te, *ours), PROGRAMS[program](torch, *exact)
    y.sum().backward(), wanted.sum().backward()
    for found, right in ((y, wanted), (ours[0].grad, exact[0].grad)):
        assert found.dtype is dtype
        limit = 4 * te.finfo(dtype).eps * right.abs().max().item()
        np.testing.assert_allclose(floats(found), right.detach().numpy(), 0, limit)


def test_totals_are_kept_in_float32(device):
    ones = te.ones(1000, dtype=te.bfloat16, device=device)
    assert ones.sum().item() == (ones @ ones).item() == ones.cumsum(0)[-1].item() == 1000
    assert ones[:1].scatter_add(0, te.zeros(1000, dtype=te.int64, device=device), ones).item() == 1000
    assert te.full((100,), 60000.0, dtype=te.half, device=device).mean().item() == 60000


def test_a_number_is_rounded_to_be_compared_and_not_to_be_multiplied(device):
    x = te.tensor([0.1], dtype=te.half, device=device)
    assert (x == 0.1).item()
    assert (x * 100000).item() == 10000  # The factor itself is too large for float16.


@pytest.mark.parametrize("name", NARROW)
def test_random_numbers_printing_saving_and_drawing(name):
    dtype = getattr(te, name)
    assert 0 <= te.rand(5000, dtype=dtype).min() < te.rand(5000, dtype=dtype).max() < 1
    assert abs(te.randn(5000, dtype=dtype).std().item() - 1) < 0.13
    x = te.tensor([[1.5, -0.25]], dtype=dtype)
    assert repr(x) == f"tensor([[ 1.5000, -0.2500]], dtype=te.{name})"
    assert x.tolist() == te.tensor(x.numpy()).tolist() == [[1.5, -0.25]]
    te.save({"x": x.T}, file := io.BytesIO())
    loaded = te.load(io.BytesIO(file.getvalue()))["x"]
    assert loaded.dtype is dtype and loaded.tolist() == [[1.5], [-0.25]]
    loss = F.relu(x.requires_grad_() * 2).sum()
    loss.backward()
    assert "relu" in te.graph(loss).to_dot() and x.grad.tolist() == [[2, 0]]


def test_a_module_converts(device):
    model = te.nn.Sequential(te.nn.Linear(3, 4), te.nn.BatchNorm1d(4)).to(device).bfloat16()
    assert model(te.randn(5, 3, device=device).bfloat16()).dtype is te.bfloat16
    assert model[1].running_mean.any() and model.half()[0].weight.dtype is te.float16


def test_a_factorisation_asks_for_float32():
    with pytest.raises(RuntimeError, match=r"not defined for te.bfloat16.*\.float\(\)"):
        te.linalg.inv(te.eye(2).bfloat16())
