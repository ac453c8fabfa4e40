"""Runs one line of Python on us and on PyTorch, and compares the results and their gradients.

In such a line `t` is the library, `T` is `t.tensor`, `nn` and `F` are as usual, and other names are the test's arrays.
"""

import ast
import math
import warnings

import numpy as np
import pytest

import tinygrad_edu as te

torch = pytest.importorskip("torch", reason="PyTorch, the oracle, is not installed")

#: An element may differ by RTOL of its own size, plus ATOL of the largest in its tensor (or of 1, if that is more).
RTOL, ATOL = 1e-4, 1e-5


def cases(table):
    """Runs a test once for each line of `table`, as its argument `line`."""
    return pytest.mark.parametrize("line", [line.strip() for line in table.strip().splitlines()])


def normal(*shape, dtype=np.float32, seed=0):
    parts = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def flat(result):
    if isinstance(result, dict):
        return flat(list(result.items()))
    return [leaf for item in result for leaf in flat(item)] if isinstance(result, (list, tuple)) else [result]


def assert_same(got, expected):
    if isinstance(expected, (list, tuple, dict)):
        for pair in zip(flat(got), flat(expected), strict=True):
            assert_same(*pair)
    elif isinstance(expected, torch.dtype):
        assert got is getattr(te, str(expected).removeprefix("torch."))
    elif not isinstance(expected, torch.Tensor):
        assert got == (pytest.approx(expected, rel=1e-6, nan_ok=True) if isinstance(expected, float) else expected)
    elif expected.layout != torch.strided:
        assert_same(got.to_dense(), expected.to_dense())
    else:
        assert (tuple(got.shape), f"torch.{got.dtype.name}") == (tuple(expected.shape), str(expected.dtype))
        if expected.dtype is torch.bfloat16:  # PyTorch cannot hand that to NumPy.
            got, expected = got.float(), expected.float()
        got, expected = got.numpy(force=True), expected.numpy(force=True)
        if expected.dtype.kind in "fc":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(got, expected, rtol=RTOL, atol=ATOL * scale)
        else:
            np.testing.assert_array_equal(got, expected)


def evaluate(t, line, **names):
    """The value of the last of the statements in `line`."""
    names |= {"t": t, "T": t.tensor, "nn": t.nn, "F": t.nn.functional, "np": np, "inf": math.inf, "nan": math.nan}
    *statements, last = ast.parse(line).body
    with warnings.catch_warnings():
        if t is torch:
            warnings.simplefilter("ignore")
        exec(compile(ast.Module(statements, []), line, "exec"), names)
        return eval(compile(ast.Expression(last.value), line, "eval"), names)


def tensors(t, arrays, device="cpu", grad=True):
    return {
        name: t.tensor(array, device=device, requires_grad=grad and np.asarray(array).dtype.kind in "fc")
        for name, array in arrays.items()
    }


def gradients(t, result, leaves):
    """Of a random weighting of everything in `result`, so that no two errors can cancel."""
    outputs = [y for y in flat(result) if getattr(y, "requires_grad", False)]
    leaves = [x for x in leaves if x.requires_grad]
    if not outputs or not leaves:
        return [t.zeros_like(x) for x in leaves]
    seeds = [
        t.tensor(normal(*y.shape, dtype=y.numpy(force=True).dtype, seed=seed), device=y.device)
        for seed, y in enumerate(outputs, 100)
    ]
    return t.autograd.grad(outputs, leaves, seeds, materialize_grads=True)


def outcome(t, line, arrays, device="cpu", grad=True):
    leaves = tensors(t, arrays, device, grad)
    result = evaluate(t, line, device=device, **leaves)
    return result, gradients(t, result, leaves.values())


def assert_agrees(line, device="cpu", grad=True, **arrays):
    assert_same(outcome(te, line, arrays, device, grad), outcome(torch, line, arrays, "cpu", grad))


def assert_both_refuse(line, **arrays):
    """We raise the kind of error that PyTorch does, so `except` clauses carry over."""
    with pytest.raises((RuntimeError, ValueError, TypeError, LookupError)) as theirs:
        outcome(torch, line, arrays)
    with pytest.raises(next(kind for kind in theirs.type.__mro__ if kind.__module__ == "builtins")):
        outcome(te, line, arrays)
