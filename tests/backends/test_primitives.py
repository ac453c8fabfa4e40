"""Each primitive on each backend, against plain NumPy."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.core import primitives, scalar
from tinygrad_edu.core.elementwise import elementwise

pytestmark = pytest.mark.every_backend
random = np.random.default_rng(0)

VIEWS = {
    "packed": lambda x: x,
    "transposed": lambda x: x.swapaxes(-1, -2),
    "stepped": lambda x: x[1:, ::2],
    "one column": lambda x: x[..., 3:4],
}


def pair(shape, device, dtype="float32"):
    values = (random.normal(size=shape) * (1 if "float" in dtype else 20)).astype(
        "int64" if dtype == "uint8" else dtype
    )
    values = values.astype(dtype)
    return te.tensor(values, device=device), values


def unless_refused(device, dtype):
    """Of our own backends, only vulkan lacks one of these dtypes."""
    lacks = (device, dtype) == ("vulkan", "float64")
    return pytest.raises(NotImplementedError, match="does not compute with") if lacks else nullcontext()


def assert_close(got, expected, tolerance=1e-5):
    got = got.numpy(force=True)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (1, 70, 33), (5, 3, 1), (16, 16, 16), (13, 33, 17), (250, 37, 300), (37, 2100, 530)], ids=str
)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_matmul_handles_every_edge_and_stride(device, sizes, transposed):
    m, n, k = sizes
    a, a_values = pair((k, m) if "a" in transposed else (m, k), device)
    b, b_values = pair((n, k) if "b" in transposed else (k, n), device)
    a, a_values = (a.T, a_values.T) if "a" in transposed else (a, a_values)
    b, b_values = (b.T, b_values.T) if "b" in transposed else (b, b_values)
    assert_close(a @ b, a_values.astype(float) @ b_values, 2e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32"])
def test_matmul_broadcasts_batches_of_strided_views(device, dtype):
    (a, a_values), (b, b_values) = pair((3, 1, 21, 40), device, dtype), pair((4, 41, 19), device, dtype)
    with unless_refused(device, dtype):
        assert_close(a[..., 2:, ::2] @ b[:, 1::2], a_values[..., 2:, ::2] @ b_values[:, 1::2], 1e-4)


def test_matmul_keeps_nan_and_infinity_to_their_own_rows(device):
    a = te.ones(20, 20, device=device)
    a[3, 5], a[7, 19] = te.nan, te.inf
    expected = np.full((20, 20), 20.0)
    expected[3], expected[7] = np.nan, np.inf
    assert_close(a @ te.ones(20, 20, device=device), expected)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32", "uint8"])
def test_elementwise_reads_any_strides_and_broadcasts(device, view, dtype):
    x, values = map(VIEWS[view], pair((5, 70, 9), device, dtype))
    with unless_refused(device, dtype):
        assert_close(x * x[:, :1] + 3, values * values[:, :1] + 3)


def test_elementwise_splits_large_work_without_gaps(device):
    x, values = pair((301, 1001), device)
    x[:, 1:] += x[:, :1]
    values[:, 1:] += values[:, :1]
    assert_close(x, values)


SPECIAL = np.array([np.nan, -np.inf, -100, -1.5, -1, -0.5, -0.0, 0, 1e-20, 0.5, 1, 2.5, 100, np.inf], np.float32)
UNARY = "exp log sin cos sqrt tanh expm1 log1p log2 log10 tan asin acos atan sinh cosh asinh acosh atanh"
UNARY += " floor ceil trunc rint absolute isnan isinf"


@pytest.mark.parametrize("name", [*UNARY.split(), "atan2", "hypot", "copysign", "fmod", "power", "maximum", "minimum"])
def test_every_scalar_function_treats_special_values_as_numpy_does(device, name):
    operands = [SPECIAL] if name in UNARY.split() else [SPECIAL[:, None], SPECIAL]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*operands)
    assert_close(elementwise(getattr(scalar, name), *(te.tensor(x, device=device) for x in operands)), expected)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (0, 1, 2)], ids=str)
def test_reductions_over_any_dimensions(device, view, dims):
    x, values = map(VIEWS[view], pair((7, 600, 11), device))
    assert_close(x.sum(dims), values.sum(dims, float), 1e-4)
    assert_close(x.amax(dims), values.max(dims))


def test_bools_are_read_combined_and_written(device):
    x, values = pair((30, 4), device)
    mask, expected = (x > 0) ^ (x < 1), (values > 0) ^ (values < 1)
    assert (mask.all(0).tolist(), mask.any(1).tolist()) == (expected.all(0).tolist(), expected.any(1).tolist())
    assert_close(x.where(mask | False, 2), np.where(expected, values, 2))


def test_a_long_sum_stays_accurate(device):
    assert te.full((20_000_000,), 0.1, device=device).sum().item() == pytest.approx(2e6, rel=1e-6)


def test_nan_wins_a_maximum_wherever_it_stands(device):
    x = te.ones(40, 40, device=device)
    x.diagonal().fill_(te.nan)
    assert x.amax(0).isnan().all() and x.amin(1).isnan().all()


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_scan_gather_scatter_and_sort(device, dim):
    x, values = map(VIEWS["transposed"], pair((6, 37, 9), device))
    index = random.integers(0, values.shape[dim], values.shape)
    places = te.tensor(index, device=device)
    assert_close(x.cumsum(dim), values.cumsum(dim), 1e-4)
    assert_close(x.gather(dim, places), np.take_along_axis(values, index, dim))
    assert_close(places.argsort(dim=dim, stable=True), index.argsort(dim, kind="stable"))
    expected, grid = np.zeros(values.shape), list(np.indices(values.shape))
    np.add.at(expected, (*grid[:dim], index, *grid[dim + 1 :]), values)
    assert_close(te.zeros_like(x).scatter_add(dim, places, x), expected)


def test_a_stray_index_is_an_error_and_the_device_still_works(device):
    x = te.arange(4.0, device=device)
    with pytest.raises(IndexError, match="4"):
        x.gather(0, te.tensor([4], device=device))
    assert x.sum().item() == 6


def test_random_bits_are_philox(device):
    """The known answer of Philox4x32-10 for a zero counter and key, from the Random123 library."""
    bits = primitives.random_bits(3, te.tensor([0, 0], device=device), 0).numpy(force=True).view(np.uint32)
    assert [f"{word:08x}" for word in bits[0]] == ["6627e8d5", "e169c58d", "bc57ac4c", "9b00dbd8"]


def test_every_backend_draws_the_same_numbers(device):
    te.manual_seed(2**63 + 5)
    drawn = te.rand(100_001, device=device).cpu()
    te.manual_seed(2**63 + 5)
    with te.use_backend("numpy"):
        assert te.equal(drawn, te.rand(100_001))
