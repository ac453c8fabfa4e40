"""The kernels for an H100 or H200, which the simulator cannot run. Without one, they are only assembled."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.backends.cuda import planning
from tinygrad_edu.core import primitives
from tinygrad_edu.nn import functional as F
from tinygrad_edu_kernels.cuda import Chip, attention, hopper_attention, products
from tinygrad_edu_kernels.simulator import compiler

H100 = Chip(90, 132, 227 * 1024)
TILES = range(len(products.RUNGS["warp_groups"]))


@pytest.fixture
def hopper(watched_gpu):
    if watched_gpu.chip.capability != 90:
        pytest.skip("wgmma needs an H100 or H200")
    return watched_gpu


def force(monkeypatch, tiles, parts=1):
    def choose(a, *_):
        choice = products.Choice("warp_groups", products.RUNGS["warp_groups"][tiles], parts)
        return choice._replace(parts=-(-a.shape[2] // choice.k_of_part(a)))

    monkeypatch.setattr(products, "choose", choose)
    planning.plan.cache_clear()


def whole(normal, torch, *shape, dtype=te.bfloat16):
    """Small whole numbers on the GPU and in float64, so that any difference is a mistake and not rounding."""
    values = normal(*shape).round()
    return te.tensor(values, dtype=dtype, device="cuda"), torch.tensor(values).double()


def assert_rounded(found, exact, torch):
    rounded = exact.detach().to(getattr(torch, found.dtype.name)).float()
    np.testing.assert_array_equal(found.float().numpy(force=True), rounded.numpy())


@pytest.mark.parametrize("name", hopper_attention.TILES)
def test_attention_assembles_and_fits_into_shared_memory(name):
    launch, tiles = hopper_attention._partly(name, attention.Problem("bfloat16", 1, 4, 2, 9, 9, 64, True, 1.0, 0), H100)
    assert compiler.to_machine_code(launch.source, "sm_90a").startswith(b"\x7fELF")
    assert tiles.resident * (launch.shared_bytes + 1024) <= H100.shared_bytes + 1024


@pytest.mark.gpu
@pytest.mark.parametrize("tiles", TILES)
def test_results_leave_in_strips_with_their_bias(hopper, monkeypatch, normal, torch, tiles):
    force(monkeypatch, tiles)
    for m, n, k in ((9, 8, 8), (2904, 1000, 72)):
        (a, left), (b, right), (bias, row) = (whole(normal, torch, *shape) for shape in ((m, k), (k, n), (n,)))
        assert_rounded(primitives.matmul_plus(a, b, bias), left @ right + row, torch)
    assert hopper.launched.count("warp_groups") == 2


WINDOWS = [  # Images, filters, and the windows' size, stride, dilation and borders.
    ((3, 9, 11, 72), 40, ((3, 2), (2, 1), (1, 2), ((1, 0), (2, 1)))),
    ((5, 7, 6, 64), 264, ((1, 1), (2, 2), (1, 1), ((0, 0), (0, 0)))),
    ((1, 1, 3, 32), 8, ((3, 3), (1, 1), (1, 1), ((1, 1), (1, 1)))),
    ((2, 13, 20, 128), 64, ((2, 2), (1, 3), (1, 1), ((0, 1), (-1, -2)))),
]


@pytest.mark.gpu
@pytest.mark.parametrize("tiles", TILES)
@pytest.mark.parametrize(("shape", "filters", "windows"), WINDOWS, ids=str)
def test_the_copy_engine_gathers_windows(hopper, monkeypatch, normal, torch, shape, filters, windows, tiles):
    (size, stride, dilation, borders), channels = windows, shape[3]
    (x, images), (w, weight) = (
        whole(normal, torch, *shape),
        whole(normal, torch, filters, *size, -(-channels // 64) * 64),
    )
    padded = torch.nn.functional.pad(images.permute(0, 3, 1, 2), (*borders[1], *borders[0]))
    exact = torch.conv2d(padded, weight.requires_grad_()[..., :channels].permute(0, 3, 1, 2), None, stride, 0, dilation)
    exact = exact.permute(0, 2, 3, 1).flatten(0, 2)
    (dy, gradient), y, dw = whole(normal, torch, *exact.shape), x.new_ones(exact.shape), te.ones_like(w).flatten(1)
    exact.backward(gradient)
    assert hopper.gathers_windows(x._layout, windows)
    force(monkeypatch, tiles, 1 + tiles % 2)
    hopper.matmul_windows(y, x, w.flatten(1).T, windows, False)
    hopper.matmul_windows(dw, x, dy, windows, True)
    assert_rounded(y, exact, torch), assert_rounded(dw.view(w.shape), weight.grad, torch)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("heads", "key_heads", "queries", "keys", "width", "causal", "dtype"),
    [
        (4, 2, 330, 330, 64, True, "bfloat16"),
        (2, 1, 200, 733, 72, False, "float16"),
        (3, 3, 700, 700, 128, True, "bfloat16"),
        (1, 1, 70, 300, 24, True, "float16"),
        (2, 2, 450, 1, 64, True, "bfloat16"),
        (1, 1, 1, 129, 64, False, "bfloat16"),
    ],
)
def test_attention_and_its_gradients(hopper, normal, torch, heads, key_heads, queries, keys, width, causal, dtype):
    shapes = [(2, rows, count, width) for rows, count in [(queries, heads), *[(keys, key_heads)] * 2, (queries, heads)]]
    values, results = [(8 * normal(*shape)).round() / 8 for shape in shapes], []
    for library, device, name in ((te, "cuda", dtype), (te, "cuda", dtype), (torch, "cpu", "float64")):
        options = {"dtype": getattr(library, name), "device": device, "requires_grad": True}
        *inputs, dy = (library.tensor(x, **options).transpose(1, 2) for x in values)
        y = library.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=True)
        results.append([x.double().numpy(force=True) for x in (y, *library.autograd.grad(y, inputs, dy))])
    assert set(hopper_attention.TILES) <= set(hopper.launched)
    for first, again, exact in zip(*results):
        np.testing.assert_allclose(first, exact, 0, 2 * te.finfo(getattr(te, dtype)).eps * max(np.abs(exact).max(), 1))
        np.testing.assert_array_equal(first, again)


@pytest.mark.gpu
def test_attention_takes_the_gradient_of_a_sum(hopper):
    q = te.randn(1, 2, 100, 64, device="cuda").half().requires_grad_()
    y = F.scaled_dot_product_attention(q, q, q)
    assert te.equal(*(te.autograd.grad(y, q, dy, True)[0] for dy in (te.ones_like(y), y.new_ones(()).expand(y.shape))))
