"""The kernels that the cuda backend launches, run in the simulator against NumPy."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.core import scalar
from tinygrad_edu.core.elementwise import elementwise
from tinygrad_edu_kernels import cuda, gpu, precompile
from tinygrad_edu_kernels.cuda import ladder
from tinygrad_edu_kernels.simulator import simulate


def assert_close(got, expected, tolerance=1e-4):
    np.testing.assert_allclose(got.numpy(force=True), expected, tolerance, tolerance)


@pytest.mark.parametrize("rung", ladder.RUNGS)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (70, 131, 37), (17, 68, 52), (3, 5, 100)])
def test_every_rung_handles_sizes_that_fit_no_tile(run, normal, rung, m, n, k):
    a, b, c = normal(m, k), normal(k, n), np.full((m, n), np.nan, np.float32)
    run(*ladder.matmul(rung, (a, b, c), m, n, k))
    np.testing.assert_allclose(c, a.astype(float) @ b, 1e-4, 1e-4)


@pytest.mark.parametrize("rung", ladder.RUNGS)
def test_every_rung_takes_batches_of_strided_views(engine, monkeypatch, normal, rung):
    backend, device = engine
    monkeypatch.setattr(backend, "rung", rung)
    a, b = normal(2, 1, 21, 40), normal(3, 41, 19)
    found = te.tensor(a, device=device)[..., 2:, ::2] @ te.tensor(b, device=device)[:, 1::2]
    assert_close(found, a[..., 2:, ::2] @ b[:, 1::2])


@pytest.mark.parametrize("large_tiles", [False, True])
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_warp_tiles_loads_vectors_only_where_they_are_aligned(engine, monkeypatch, normal, transposed, large_tiles):
    monkeypatch.setattr(engine[0], "rung", "warp_tiles")
    monkeypatch.setattr(ladder, "ENOUGH_BLOCKS", 1 if large_tiles else 1000)
    values = normal(2, 140, 140)
    a, b = te.tensor(values, device=engine[1])
    (a, left), (b, right) = ((x.T, v.T) if name in transposed else (x, v) for x, v, name in zip((a, b), values, "ab"))
    for start in (0, 1):
        rows, inner, columns = slice(start, 135), slice(start, 22), slice(start, 132)
        assert_close(a[rows, inner] @ b[inner, columns], left[rows, inner] @ right[inner, columns])


@pytest.mark.parametrize("dtype", ["float64", "int64", "int32", "int16", "int8", "uint8"])
def test_the_engine_multiplies_every_real_dtype(engine, normal, dtype):
    a, b = ((9 * normal(*shape)).astype(int).astype(dtype) for shape in ((9, 20), (20, 68)))
    assert_close(te.tensor(a, device=engine[1]) @ te.tensor(b, device=engine[1]), a @ b, 1e-12)


@pytest.mark.parametrize("columns", [1, 31, 77])
def test_softmax_survives_large_values_and_masked_ones(run, normal, columns):
    x = normal(11, columns) + 500 * normal(11, 1)
    x[3, 1:] = -np.inf
    y, shifted = np.zeros_like(x), np.exp(x - x.max(1, keepdims=True))
    run(*cuda.softmax(x, y, *x.shape))
    np.testing.assert_allclose(y, shifted / shifted.sum(1, keepdims=True), 1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int16", "uint8", "complex64"])
def test_generated_elementwise_kernels_read_strides_and_broadcast(simulated, normal, dtype):
    values = (9 * normal(5, 67, 3)).astype(int).astype(dtype).swapaxes(1, 2)[1:]
    x = te.from_numpy(values)
    assert_close(x * x[:, :1] - x, values * values[:, :1] - values)
    assert "map" in simulated.launched


FUNCTIONS = "exp log sin cos sqrt tanh expm1 log1p log10 tan asin atan cosh acosh floor rint atan2 hypot fmod power"
POINTS = [np.nan, -np.inf, -3e9, -100, -1.5, -1, -0.0, 0, 1e-20, 0.3, 1, 2.5, 77.7, 1e6, np.inf]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_the_mathematics_library_runs(simulated, name, dtype):
    points, function = np.array(POINTS, dtype), getattr(np, name)
    operands = [points[:, None], points][-function.nin :]
    with np.errstate(all="ignore"):
        expected = function(*operands)
    found = elementwise(getattr(scalar, name), *map(te.tensor, operands))
    np.testing.assert_allclose(found.numpy(), expected, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (0, 1, 2)], ids=str)
def test_generated_reductions(simulated, normal, dims):
    values = normal(3, 11, 301)[:, 1:]
    assert_close(te.from_numpy(values).sum(dims), values.sum(dims, float))
    assert_close(te.from_numpy(values).amax(dims), values.max(dims))
    assert "reduce" in simulated.launched


def test_scan_gather_scatter_sort_and_random_bits(simulated, normal):
    values = normal(5, 37)
    x, order = te.tensor(values), values.argsort(1)
    assert_close(x.cumsum(1), values.cumsum(1))
    assert_close(x.argsort(dim=1), order)
    assert_close(x.gather(1, te.tensor(order)), np.sort(values))
    assert_close(te.zeros(5, 37).scatter_add(1, te.tensor(order), te.tensor(np.sort(values))), values)
    te.manual_seed(7)
    drawn = te.rand(301)
    with te.use_backend("numpy"):
        te.manual_seed(7)
        assert te.equal(drawn, te.rand(301))


def test_the_shipped_ptx_is_in_step_with_the_source():
    shipped = {path.name for path in precompile.FOLDER.glob("*.ptx")}
    assert shipped == set(precompile.built_in()), "Run: python -m tinygrad_edu_kernels.precompile"
    assert not [name for name in shipped if "site-packages" in (precompile.FOLDER / name).read_text()]


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ladder.RUNGS)
def test_a_gpu_gives_the_simulators_bits(normal, rung):
    a, b, results = normal(70, 45), normal(45, 83), np.zeros((2, 70, 83), np.float32)
    simulate(*ladder.matmul(rung, (a, b, results[0]), 70, 83, 45))
    gpu.run(ladder.matmul(rung, (a, b, results[1]), 70, 83, 45))
    assert results[0].tobytes() == results[1].tobytes()
