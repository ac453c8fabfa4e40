"""The rungs that the engine runs, on a GPU and in the simulator. Both can pretend to be an older chip."""

import numpy as np
import pytest

import tinygrad_edu as te
from simulated import L4, T4
from tinygrad_edu.backends.cuda import planning
from tinygrad_edu.core import dispatch, primitives, scalar, tf32
from tinygrad_edu.core.expr import ScalarOp, trace
from tinygrad_edu.nn import functional as F
from tinygrad_edu_kernels.cuda import Chip, binaries, products
from tinygrad_edu_kernels.cuda.products import Choice, packed
from tinygrad_edu_kernels.simulator import compiler

H200 = Chip(90, 132, 227 * 1024)


@pytest.fixture
def force(monkeypatch):
    def choose(rung, tiles=-1, parts=1):
        monkeypatch.setattr(products, "choose", lambda *_: Choice(rung, products.RUNGS[rung][tiles], parts))
        planning.plan.cache_clear()

    return choose


@pytest.fixture
def matrix(normal):
    """Small whole numbers, which every format holds, so that any difference is a mistake and not rounding."""

    def make(device, dtype, rows, columns, transposed=False):
        values = (2 * normal(rows, columns)).round().clip(-4, 4)
        x = te.tensor(values.T.copy() if transposed else values, dtype=dtype).to(device)
        return x.T if transposed else x, values

    return make


def assert_product(a, b):
    np.testing.assert_array_equal(primitives.matmul(a[0], b[0], te.float32).numpy(force=True), a[1] @ b[1])


EVERY_TILE = [
    pytest.param(rung, at, id=f"{rung}-{tiles.m}x{tiles.n}")
    for rung in products.RUNGS
    if rung != "warp_groups"
    for at, tiles in enumerate(products.RUNGS[rung])
]


@pytest.mark.parametrize(("rung", "tiles"), EVERY_TILE)
def test_every_tile_handles_sizes_that_it_does_not_divide(engine, force, matrix, rung, tiles):
    (backend, device), dtype = engine, te.float32 if rung == "fitted_tiles" else te.float16
    force(rung, tiles)
    assert_product(matrix(device, dtype, 133, 72), matrix(device, dtype, 72, 136))
    assert backend.launched[-1] == rung


@pytest.mark.parametrize(
    ("rung", "dtype"),
    [("fitted_tiles", "float32"), ("half_pairs", "float16"), ("async_copies", "bfloat16"), ("tensor_cores", "float32")],
)
@pytest.mark.parametrize("sizes", [(48, 80, 144), (35, 67, 41)], ids=["aligned", "odd"])
def test_rungs_read_transposed_operands(engine, force, matrix, rung, dtype, sizes):
    (m, n, k), where = sizes, (engine[1], getattr(te, dtype))
    force(rung)
    assert_product(matrix(*where, m, k, True), matrix(*where, k, n, True))


@pytest.mark.parametrize(
    ("left", "right", "transposed"), [("e4m3fn", "e4m3fn", True), ("e5m2", "e4m3fn", True), ("e4m3fn", "e5m2", False)]
)
def test_tensor_cores_multiply_8_bit_floats(engine, matrix, left, right, transposed):
    backend, device = engine
    a, b = (getattr(te, f"float8_{name}") for name in (left, right))
    assert_product(matrix(device, a, 40, 144), matrix(device, b, 144, 24, transposed))
    assert backend.chip.capability < 89 or "async_copies" in backend.launched


@pytest.mark.parametrize(("dtype", "rung"), [("float16", "tensor_cores"), ("bfloat16", "fitted_tiles")])
def test_the_code_for_a_t4_runs_and_assembles_for_one(engine, monkeypatch, matrix, dtype, rung):
    backend, device = engine
    monkeypatch.setattr(backend, "chip", T4)
    (a, left), (b, right) = matrix(device, getattr(te, dtype), 37, 24), matrix(device, getattr(te, dtype), 24, 40)
    np.testing.assert_array_equal((a @ b).float().numpy(force=True), left @ right)
    assert rung in backend.launched
    (node,) = backend._draft([lambda: a @ b]).nodes
    assert compiler.to_machine_code(node.launch.source, "sm_75").startswith(b"\x7fELF")


def test_float32_is_exact_unless_tf32_is_asked_for(engine, monkeypatch):
    x = te.full((4, 4), 1 + 2**-11 + 2**-20, device=engine[1])
    one = te.eye(4, device=engine[1])
    assert te.equal(x @ one, x) and not te.backends.cuda.matmul.allow_tf32
    monkeypatch.setattr(tf32.setting, "precision", "highest")
    te.backends.cuda.matmul.allow_tf32 = True
    assert (x @ one).unique().item() == 1 + 2**-10 and te.get_float32_matmul_precision() == "high"


@pytest.mark.parametrize(
    ("rung", "dtype", "parts"),
    [("fitted_tiles", "float32", 1), ("fitted_tiles", "float32", 3), ("async_copies", "float16", 1)],
)
def test_an_epilogue_runs_in_the_same_launch_unless_k_is_split(engine, force, normal, rung, dtype, parts):
    (backend, device), dtype = engine, getattr(te, dtype)
    left, right, row, other = tensors = [
        te.tensor(normal(*s) / 3, dtype=dtype).to(device) for s in ((35, 88), (88, 40), (40,), (40, 35))
    ]
    a, b, bias, c = (x.numpy(force=True).astype(float) for x in tensors)
    op = ScalarOp("finish", lambda product, bias, scale, other: scalar.tanh(product + bias) * scale - other)
    out, program = te.empty(35, 40, dtype=dtype, device=device), trace(op, (dtype, dtype, te.float64, dtype), dtype)
    force(rung, parts=parts), backend.launched.clear()
    backend.matmul(out, left, right, program, row.expand(35, 40), 3.0, other.T)
    assert backend.launched == [rung] + ["reduce", "map"] * (parts > 1)
    np.testing.assert_allclose(out.numpy(force=True), np.tanh(a @ b + bias) * 3 - c.T, 0, 16 * te.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("float32", {"padding": 1}), ("float32", {"stride": (2, 1), "padding": (0, 2), "groups": 2}), ("bfloat16", {})],
)
def test_convolution_and_its_gradients_read_the_windows_where_they_lie(engine, torch, normal, dtype, options):
    backend, device = engine
    values = normal(3, 4, 7, 6).round(), normal(6, 4 // options.get("groups", 1), 3, 2).round()
    results = []
    for lib, where, kind in ((te, device, dtype), (torch, "cpu", "float64")):
        x, w = (lib.tensor(each, dtype=getattr(lib, kind), device=where, requires_grad=True) for each in values)
        y = lib.nn.functional.conv2d(x, w, **options)
        results.append([y.tolist(), *(each.tolist() for each in lib.autograd.grad(y, (x, w), y.detach().sign()))])
    assert results[0] == results[1]
    backend.launched.clear()
    F.conv2d(*(te.tensor(each, device=device) for each in (values[0], normal(2, 4, 3, 3))))
    assert backend.launched == ["fitted_tiles"]


def test_the_choice_of_rung_follows_the_chip_and_the_dtype():
    def chosen(chip, name, tf32=False):
        return products.choose(packed(name, 2048, 2048), packed(name, 2048, 2048), chip, tf32).rung

    for chip, rungs in {
        Chip(60, 56, 48 * 1024): ["fitted_tiles"] * 4,
        T4: ["tensor_cores", "fitted_tiles", "fitted_tiles", "fitted_tiles"],
        L4: ["async_copies"] * 4,
        H200: ["warp_groups", "warp_groups", "async_copies", "async_copies"],
    }.items():
        assert [chosen(chip, name, True) for name in ("float16", "bfloat16", "float", "float8_e5m2")] == rungs
        assert chosen(chip, "float") == "fitted_tiles"


def test_small_products_get_small_tiles_and_deep_ones_are_split():
    large, small, deep = (
        products.choose(packed("float", m, k), packed("float", m, k), H200)
        for m, k in ((4096, 4096), (256, 128), (64, 10**5))
    )
    assert large.tiles.m * large.tiles.n > 4 * small.tiles.m * small.tiles.n
    assert large.parts == small.parts == 1 and deep.parts > 16


def test_the_rung_for_hopper_assembles_and_a_damaged_binary_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TINYGRAD_EDU_CACHE", str(tmp_path))
    a = packed("bfloat16", 256, 256)
    code = products.recipe(Choice("warp_groups", products.RUNGS["warp_groups"][-1]), a, a, a, H200).partly.source
    path = binaries.build(code, 90)
    good = path.read_bytes()
    path.write_bytes(good[:100])
    assert len(binaries.build(code, 90).read_bytes()) == len(good) > 1000


@pytest.mark.gpu
@pytest.mark.parametrize("tiles", range(len(products.RUNGS["warp_groups"])))
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_warp_groups_take_every_layout_and_many_tiles_in_turn(force, matrix, tiles, transposed):
    if dispatch.load("cuda").chip.capability != 90:
        pytest.skip("wgmma needs an H100 or H200")
    dtype = te.bfloat16 if transposed else te.float16
    for m, n, k, parts in ((8, 8, 8, 1), (200, 328, 456, 2), (2904, 3000, 200, 1)):
        force("warp_groups", tiles, parts)
        assert_product(matrix("cuda", dtype, m, k, "a" in transposed), matrix("cuda", dtype, k, n, "b" in transposed))
