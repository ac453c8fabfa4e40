"""Scans, sorts, searches and scatters in each of their forms, on a GPU and in the simulator, against NumPy."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.core import primitives, scalar
from tinygrad_edu.nn import functional as F

RANDOM = np.random.default_rng(0)


def host(x):
    return x.numpy(force=True)


@pytest.mark.parametrize(
    ("shape", "dim", "launches"),
    [((20000,), 0, 2), ((3, 9001), 1, 2), ((2500, 8), 0, 2), ((37, 300), 0, 1), ((300, 7), 1, 1), ((2, 70, 3), 1, 1)],
    ids=str,
)
def test_scans_of_long_thin_and_wide_rows(engine, normal, shape, dim, launches):
    (backend, device), values = engine, normal(*shape)
    found = primitives.scan(scalar.add, te.tensor(values, device=device), dim)
    np.testing.assert_allclose(host(found), values.cumsum(dim, float), 1e-7, 1e-9)
    assert backend.launched == ["scan"] * launches


def test_a_running_maximum_keeps_nan_and_reads_any_strides(engine, normal):
    values = normal(3, 18002)
    values[1, 9000] = np.nan
    found = primitives.scan(scalar.maximum, te.tensor(values, device=engine[1])[:, ::2], 1)
    np.testing.assert_array_equal(host(found), np.maximum.accumulate(values[:, ::2], 1))


def awkward(dtype, *shape):
    """With many ties, and each value that a comparison of bits could get wrong."""
    if dtype == "bool":
        return RANDOM.random(shape) < 0.5
    if np.dtype(dtype).kind == "f":
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40]
        return RANDOM.choice(np.r_[special, RANDOM.standard_normal(200)].astype(dtype), shape)
    limits = np.iinfo(dtype)
    return RANDOM.choice(
        np.r_[limits.min, limits.max, 0, RANDOM.integers(limits.min, limits.max, 200)].astype(dtype), shape
    )


def stable_order(values, descending):
    if descending:
        return values.shape[1] - 1 - values[:, ::-1].argsort(kind="stable")[:, ::-1]
    return values.argsort(kind="stable")


@pytest.mark.parametrize(
    ("dtype", "shape", "kept", "descending", "kernel"),
    [
        ("float32", (300, 7), 7, False, "bitonic_sort"),
        ("int64", (3, 1), 1, True, "bitonic_sort"),
        ("float64", (2, 300), 300, True, "bitonic_sort"),
        ("float32", (1, 3000), 3000, True, "bitonic_sort"),
        ("float32", (2, 9003), 20, True, "bitonic_sort"),
        ("int8", (1, 4100), 5, False, "bitonic_sort"),
        ("float32", (2, 4500), 4500, True, "radix_move"),
        ("int16", (1, 9000), 1000, False, "radix_move"),
        ("int64", (1, 2100), 2100, False, "radix_move"),
        ("bool", (1, 5000), 5000, True, "radix_move"),
    ],
    ids=str,
)
def test_sorts_are_stable_and_put_nan_last(engine, dtype, shape, kept, descending, kernel):
    (backend, device), values = engine, awkward(dtype, *shape)
    found = primitives.top_k(te.tensor(values, device=device), kept, descending)
    np.testing.assert_array_equal(host(found), stable_order(values, descending)[:, :kept])
    assert kernel in backend.launched


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_search_finds_either_end_of_equal_values(engine, side):
    rows, values = np.sort(RANDOM.integers(20, size=(3, 37))), RANDOM.integers(-1, 22, (3, 100))
    found = primitives.search(*(te.tensor(x, device=engine[1]) for x in (rows, values)), side == "right")
    np.testing.assert_array_equal(host(found), [np.searchsorted(*pair, side) for pair in zip(rows, values)])


SCATTERS = {  # The shape of the values, the dimension and its size, whether rows share their index, and the kernel.
    "short rows": ((70, 3), 1, 4, False, "scatter"),
    "a warp for each row": ((5, 300), 1, 40, False, "scatter"),
    "down the columns": ((90, 9), 0, 7, False, "scatter"),
    "one long row": ((5000,), 0, 700, False, "scatter_sorted"),
    "few long columns": ((4200, 2), 0, 3, False, "scatter_sorted"),
    "whole rows": ((300, 20), 0, 11, True, "scatter_sorted"),
    "whole columns": ((2, 3, 100), 2, 150, True, "scatter_sorted"),
}


@pytest.mark.parametrize("op", [None, scalar.add, scalar.maximum], ids=["overwrite", "add", "maximum"])
@pytest.mark.parametrize("case", SCATTERS)
def test_a_scatter_takes_repeated_indices_in_their_order(engine, normal, case, op):
    (backend, device), (shape, dim, size, is_shared, kernel) = engine, SCATTERS[case]
    drawn = [n if d == dim or not is_shared else 1 for d, n in enumerate(shape)]
    index = (size * RANDOM.random(drawn) ** 3).astype(np.int64)  # Some places are named very often, and some never.
    values, expected = (8 * normal(*shape)).round(), normal(*shape[:dim], size, *shape[dim + 1 :]).round()
    out = te.tensor(expected, device=device)
    primitives.scatter(out, dim, te.tensor(index, device=device).expand(shape), te.tensor(values, device=device), op)
    for at, place in np.ndenumerate(np.broadcast_to(index, shape)):
        there = (*at[:dim], place, *at[dim + 1 :])
        expected[there] = {None: lambda old, new: new, scalar.add: np.add}.get(op, max)(expected[there], values[at])
    np.testing.assert_array_equal(host(out), expected)
    assert backend.launched[-1] == kernel


def test_an_embeddings_gradient_in_a_graph_has_scratch_for_every_step(engine, normal, monkeypatch):
    monkeypatch.setattr("tinygrad_edu.backends.cuda.launching.SMALL_SCRATCH", 0)
    (backend, device), index, values = engine, RANDOM.integers(300, size=4200), normal(4200, 2)
    out, expected = te.zeros(300, 2, device=device), np.zeros((300, 2))
    arguments = out, 0, te.tensor(index, device=device)[:, None].expand(-1, 2), te.tensor(values, device=device)
    backend.prepare([lambda: backend.scatter(*arguments, scalar.add)] * 2)()
    np.add.at(expected, index, 2 * values)
    np.testing.assert_allclose(host(out), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("width", [16, 5])
def test_a_gather_moves_whole_vectors_only_where_they_are_aligned(engine, normal, width):
    table, index = normal(9, width + 1), RANDOM.integers(9, size=40)
    for columns in (slice(1, None), slice(0, width)):
        there = te.tensor(table, device=engine[1])[:, columns]
        for x in (there, there.contiguous()):
            np.testing.assert_array_equal(
                host(F.embedding(te.tensor(index, device=engine[1]), x)), table[index, columns]
            )


@pytest.mark.parametrize(
    ("shape", "order"), [((72, 96), (1, 0)), ((2, 16, 35), (0, 2, 1)), ((67, 71), (1, 0))], ids=str
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_transposing_copy_goes_tile_by_tile(engine, normal, shape, order, dtype):
    values = normal(*shape).astype(dtype)
    np.testing.assert_array_equal(
        host(te.tensor(values, device=engine[1]).permute(order).contiguous()), values.transpose(order)
    )


def test_a_transposing_copy_wastes_no_sectors(simulated):
    te.tensor(np.ones((128, 128), np.float32)).T.contiguous()
    assert simulated.traces[-1].costs.sectors == simulated.traces[-1].costs.fewest_sectors


@pytest.mark.parametrize(("shape", "dims"), [((700, 16), (0,)), ((5, 9, 24), (0, 1)), ((6, 400), (1,))], ids=str)
def test_16_bit_floats_are_reduced_in_vectors_with_no_wide_copy(engine, normal, shape, dims):
    (backend, device), values = engine, (8 * normal(*shape)).round().astype(np.float16)
    x = te.tensor(values, device=device)
    backend.launched.clear()
    found = x.sum(dims)
    np.testing.assert_array_equal(host(found), values.sum(dims, float).astype(np.float16))
    assert set(backend.launched) == {"reduce"}


def test_products_with_one_row_or_column_are_reductions(engine, torch, normal):
    (backend, device), a, b, x, w = engine, normal(300, 260), normal(260), normal(2, 8, 26, 26), normal(8, 1, 3, 3)
    np.testing.assert_allclose(host(te.tensor(a, device=device) @ te.tensor(b, device=device)), a @ b, 1e-4, 1e-4)
    found = F.conv2d(te.tensor(x, device=device), te.tensor(w, device=device), groups=8)
    np.testing.assert_allclose(host(found), torch.conv2d(torch.tensor(x), torch.tensor(w), groups=8), 1e-5, 1e-5)
    assert set(backend.launched) == {"reduce"}
