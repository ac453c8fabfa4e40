import itertools

import numpy as np
import pytest

import tinygrad_edu as te
from oracle import assert_agrees, assert_same, cases, evaluate, torch

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64", "complex64", "complex128"]
VECTORS = [np.array([3, 1, 2]).astype(dtype) for dtype in DTYPES]
OPERANDS = [*VECTORS, *(np.array(2).astype(dtype) for dtype in DTYPES), True, 2, 2.5, 2j]


def disagreements(line, combinations):
    """Wherever PyTorch has an answer, ours must be the same. Where it has no kernel, we may have one."""
    found = []
    for operands in combinations:

        def run(t, operands=operands):
            given = [t.tensor(each) if isinstance(each, np.ndarray) else each for each in operands]
            return evaluate(t, line, **dict(zip("xy", given)))

        try:
            expected = run(torch)
        except (RuntimeError, TypeError):
            continue
        try:
            assert_same(run(te), expected)
        except Exception as error:
            found.append((operands, error))
    return found


@cases("""
    x + y
    y - x
    x * y
    y / x
    x // y
    y % x
    x ** y if t.result_type(x, y) != t.bool else None
    x == y, x < y
    x & y, x << y
    t.maximum(x, y)
    t.atan2(x, y)
    t.where(T([True, False, True]), x, y)
    x.clamp(min=y)
    x.add(y, alpha=100) if t.result_type(x, y) != t.bool else None
    t.cat([x, y])
    t.result_type(x, y)
    x.mul_(y)
    x.copy_(y)
    x.masked_fill(T(True), y)
""")
def test_every_pair_of_dtypes_with_0d_tensors_and_numbers(line):
    assert not disagreements(line, itertools.product(OPERANDS[:20], OPERANDS))


@pytest.mark.parametrize("name", [
    "abs", "all", "angle", "argmax", "argsort", "conj", "count_nonzero", "diag", "erf", "exp", "exp2", "flatten",
    "floor", "frac", "isfinite", "isnan", "log", "logit", "logical_not", "max", "mean", "median", "nan_to_num",
    "nansum", "neg", "nonzero", "norm", "prod", "reciprocal", "relu", "round", "rsqrt", "sgn", "sigmoid", "sign",
    "sin", "sinc", "sort", "sqrt", "square", "std", "sum", "tanh", "unique", "var",
])  # fmt: skip
def test_each_dtype_gives_pytorchs_result_dtype(name):
    assert not disagreements(f"t.{name}(x)", zip(VECTORS))


@cases("""
    x.cumsum(0), x.cumprod(0)
    x @ x
    x.logsumexp(0)
    x.outer(x).trace()
    x.round(decimals=0)
    x.diff()
    t.einsum("i,i", x, x)
    [x.to(dtype) for dtype in (t.bool, t.uint8, t.int32, t.float64, t.complex64)]
""")
def test_each_dtype_through_other_ops(line):
    assert not disagreements(line, zip(VECTORS))


@pytest.mark.parametrize("line", ["T([1]).add_(0.5)", "T([1]).div_(2)", "T([True]).add_(1)", "T([1.0]).mul_(1j)"])
def test_in_place_ops_never_drop_to_a_lower_kind(line):
    with pytest.raises(RuntimeError):
        evaluate(te, line)


def test_integer_division_by_zero_is_an_error():
    with pytest.raises(ZeroDivisionError):
        te.tensor([1]) // te.tensor([0])


def test_gradients_have_the_dtype_of_their_leaf():
    assert_agrees("x * y + z", x=np.float32([1, 2]), y=np.float64([3, 4]), z=np.complex64([1j, 2]))


@cases("""
    T([-(2**63), 2**63 - 1])
    T([2**64, 0.5])
    T([2**63, 2**64], dtype=t.float64)
    t.arange(254, 256, dtype=t.uint8)
""")
def test_the_largest_numbers_that_fit_are_taken(line):
    assert_agrees(line)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
def test_bincount_adds_weights_in_a_dtype_that_holds_their_sum(dtype):
    assert_agrees("t.bincount(T([0, 0, 2]), w)", grad=False, w=np.array([200, 200.25, 1]).astype(dtype))
