"""Every elementwise op, and each other primitive, against the numpy backend at the edges of each dtype."""

import inspect

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import ops
from tinygrad_edu.core import dispatch, dtypes
from tinygrad_edu.nn import functional as F

pytestmark = pytest.mark.every_backend

INTEGERS = [te.bool, te.uint8, te.int8, te.int16, te.int32, te.int64]
NARROW = [te.float16, te.bfloat16, te.float8_e4m3fn, te.float8_e5m2]
DTYPES = [*INTEGERS, te.float32, te.float64, *NARROW, te.complex64, te.complex128]


def edges(dtype):
    if dtype is te.bool:
        return te.tensor([False, True])
    if dtype in INTEGERS:
        low, high, width = te.iinfo(dtype).min, te.iinfo(dtype).max, te.iinfo(dtype).bits
        values = {low, low + 1, -7, -3, -2, -1, 0, 1, 2, 3, 7, width - 1, width, high // 2 + 1, high - 1, high}
        return te.tensor(sorted(value for value in values if value >= low), dtype=dtype)
    if dtype.is_complex:  # C leaves open what most functions make of an infinite part.
        return te.tensor([0, 1, -1, 1j, -2j, 0.3 - 2.5j, -1e-3 + 1e-3j, 7 + 7j], dtype=dtype)
    limits = te.finfo(dtype)
    sizes = [0.0, limits.tiny * limits.eps, limits.tiny, 0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 300.0, limits.max, np.inf]
    return te.tensor([*sizes, *(-size for size in sizes), np.nan], dtype=te.float64).to(dtype)


def elementwise_ops():
    """Each public op of the elementwise families that needs one tensor or two, with how many."""
    families = ops.arithmetic, ops.comparison, ops.complex_numbers, ops.exponential, ops.piecewise, ops.trigonometry
    found = {getattr(family, name) for family in families for name in family.__all__}
    found -= {te.allclose, te.equal, te.isin, te.clamp, te.where, te.view_as_complex, te.view_as_real}
    for op in sorted(found | {F.gelu, F.silu}, key=lambda op: op.__name__):
        needed = sum(each.default is each.empty for each in inspect.signature(op).parameters.values())
        if needed <= 2:
            yield op, needed
    yield lambda a, b: te.div(a, b, rounding_mode="trunc"), 2
    yield lambda a, b: te.where(a != 0, a, b), 2
    # Beyond these weights a product overflows on the way, unless the chip fuses it with the addition.
    yield lambda a, b: te.lerp(a, b, a if a.is_complex() else a.clamp(0, 1)), 2


def disagreement(function, device, *inputs):
    """None if the backend gives what numpy does, or refuses the dtype."""
    with te.use_backend("numpy"):
        expected = function(*inputs)
    try:
        got = function(*(x.to(device) for x in inputs))
    except NotImplementedError:
        assert dispatch.backends[te.device(device)].lacks
        return None
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    wide = np.complex128 if got.dtype.is_complex else np.float64 if got.dtype.is_floating_point else np.int64
    limits = te.finfo(got.dtype) if got.dtype.is_differentiable else None
    got, expected = (x.numpy(force=True).astype(wide) for x in (got, expected))
    with np.errstate(all="ignore"):
        if limits:
            tolerance = max(limits.eps, 1e-5 if limits.bits <= 32 else 1e-12)
            wrong = ~np.isclose(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            wrong = got != expected
    if not wrong.any():
        return None
    at = [
        np.broadcast_to(x.numpy(), wrong.shape)[wrong][:3] for x in inputs if x.shape[-1:] in ((1,), wrong.shape[-1:])
    ]
    return f"{got[wrong][:3]} for {expected[wrong][:3]} at {at}"


def check_elementwise(device, dtype, wanted):
    x, wrong, ran = edges(dtype), {}, 0
    for op, count in elementwise_ops():
        for operands in ((x,),) if count == 1 else ((x[:, None], x), (x[:, None], x[x != 0])):
            try:
                with te.use_backend("numpy"):
                    result = op(*operands)
            except ZeroDivisionError:
                continue
            except RuntimeError:  # It is not defined for this dtype.
                break
            if wanted(op, result):
                ran += 1
                if found := disagreement(op, device, *operands):
                    wrong[op.__name__] = found
            break
    assert not wrong, "\n".join(f"{name}: {text}" for name, text in wrong.items())
    assert ran > 8


def is_new(op, dtype, result):
    """Otherwise it is a cast and then the op in float32, which have each been checked alone."""
    if dtype in NARROW:
        return op.__name__ in "abs add div eq exp isnan lt maximum mul neg".split()  # noqa: SIM905
    return dtype.is_differentiable or not result.dtype.is_floating_point


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_elementwise_ops(device, dtype):
    check_elementwise(device, dtype, lambda op, result: is_new(op, dtype, result))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", INTEGERS + NARROW, ids=str)
def test_elementwise_ops_that_widen_first(device, dtype):
    check_elementwise(device, dtype, lambda op, result: not is_new(op, dtype, result))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts(device, dtype):
    targets = [each for each in DTYPES if dtypes.float32 in (each, dtype) or not (each.is_narrow or dtype.is_narrow)]
    found = {target: disagreement(lambda x, to=target: x.to(to), device, edges(dtype)) for target in targets}
    assert {target: text for target, text in found.items() if text} == {}


def test_what_no_integer_can_hold_becomes_what_it_does_on_x86(device):
    x = te.tensor([np.nan, np.inf, -1e30, -1.5, 300.0], device=device)
    assert x.long().tolist() == [-(2**63)] * 3 + [-1, 300]
    assert x.int().tolist() == [-(2**31)] * 3 + [-1, 300]
    assert x.byte().tolist() == [0, 0, 0, 255, 44]


def test_a_number_beyond_the_dtype_does_not_wrap_round_where_that_would_matter(device):
    pixels = te.tensor([0, 2, 255], dtype=te.uint8, device=device)
    assert (pixels < 256).all() and (pixels > -1).all() and not (pixels == 258).any()
    assert (pixels + 300).tolist() == [44, 46, 43] and (pixels & ~3).tolist() == [0, 0, 252]
    assert (pixels.float() * 10**30).tolist() == pytest.approx([0, 2e30, 255e30])
    large = te.tensor([2**24, 2**24 + 1], device=device)
    assert te.isclose(large, large.flip(0), rtol=0).tolist() == [False, False]


ALONG_PAIRS = {
    "sum": lambda x: x.sum(-1),
    "prod": lambda x: x.prod(-1),
    "amax": lambda x: x.amax(-1),
    "argmin": lambda x: x.argmin(-1),
    "cumsum": lambda x: x.cumsum(-1),
    "cummax": lambda x: x.cummax(-1).indices,
    "argsort": lambda x: x.flatten().argsort(),
    "gather": lambda x: x.gather(-1, te.ones_like(x, dtype=te.int64)),
    "scatter_add": lambda x: te.zeros_like(x).scatter_add(-1, te.ones_like(x, dtype=te.int64), x),
    "matmul": lambda x: x @ x.new_ones(2, 1),
}


@pytest.mark.parametrize("dtype", [*INTEGERS, te.float32, te.float64, te.float16], ids=str)
def test_the_other_primitives_on_every_pair(device, dtype):
    pairs = te.cartesian_prod(edges(dtype), edges(dtype))
    functions = {name: each for name, each in ALONG_PAIRS.items() if (name, dtype) != ("matmul", te.bool)}
    found = {name: disagreement(function, device, pairs) for name, function in functions.items()}
    assert {name: text for name, text in found.items() if text} == {}


@pytest.mark.parametrize("dtype", INTEGERS[1:], ids=str)
def test_integers_divide_as_in_python_when_compiled(device, dtype):
    a, b = te.cartesian_prod(edges(dtype), edges(dtype)[edges(dtype) != 0]).unbind(1)
    pairs = list(zip(a.tolist(), b.tolist()))
    exact = [[x // y for x, y in pairs], [x % y for x, y in pairs], [abs(x) % abs(y) * (x > 0 or -1) for x, y in pairs]]
    wrapped = (np.array(exact, object) % 2**64).astype(np.uint64).astype(dtype.numpy).tolist()
    divide = te.compile(lambda a, b: (a // b, a % b, a.fmod(b)))
    for _ in range(4):
        assert [each.tolist() for each in divide(a.to(device), b.to(device))] == wrapped
