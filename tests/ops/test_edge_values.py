"""NaN, infinity, empty and 0-d tensors, which PyTorch's own op samples mostly leave out."""

import numpy as np
import pytest

import tinygrad_edu as te
from oracle import assert_agrees, assert_same, cases, normal, outcome, torch

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3], np.float32)
ROWS = np.array([[1, np.nan, 3], [np.inf, 2, 1], [-np.inf, 0, 4], [np.inf, -np.inf, 1], [-np.inf] * 3], np.float32)


def calls(pattern, names):
    return [pattern.format(name) for name in names.split()]


UNARY = calls("t.{}(x)", """
    abs acos acosh angle asin asinh atan atanh ceil cos cosh deg2rad erf erfc exp exp2 expm1 floor frac isfinite isinf
    isnan isneginf isposinf log log10 log1p log2 logical_not logit nan_to_num neg reciprocal relu round rsqrt sgn
    sigmoid sign signbit sin sinc sinh sqrt square tan tanh trunc
""")  # fmt: skip
ACTIVATIONS = calls("F.{}(x)", """
    celu elu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu6 selu silu softplus softshrink
    softsign tanhshrink
""")  # fmt: skip
WITH_NUMBERS = ["x ** 2", "x ** 0", "x ** 0.5", "x ** -1", "2 ** x", "x * 0", "x / 0", "x.clamp(-1, 1)", "x + inf"]
BINARY = calls("t.{}(x, y)", """
    add atan2 copysign div eq floor_divide fmax fmin fmod ge heaviside hypot isclose logaddexp logical_and lt maximum
    minimum mul ne pow remainder sub xlogy
""")  # fmt: skip
ALONG = calls("x.{}(-1)", """
    all amax amin any argmax argmin argsort count_nonzero cummax cummin cumprod cumsum log_softmax logsumexp max mean
    median min nanmean nansum prod softmax sort std sum var
""")  # fmt: skip
WHOLE = calls("x.{}()", """
    all any argmax max mean median min nonzero norm prod std sum unique
""")  # fmt: skip


@pytest.mark.parametrize("line", UNARY + ACTIVATIONS + WITH_NUMBERS)
def test_elementwise_values_at_nan_and_infinity(line):
    assert_agrees(line, grad=False, x=SPECIAL)


@pytest.mark.parametrize("line", UNARY + ACTIVATIONS + WITH_NUMBERS)
def test_gradients_at_corners_and_outside_the_domain(line):
    assert_agrees(line, x=SPECIAL[3:])


@pytest.mark.parametrize("line", BINARY)
def test_every_pair_of_special_values(line):
    assert_agrees(line, grad=False, x=SPECIAL[:, None], y=SPECIAL)


@pytest.mark.parametrize(
    "line", ALONG + WHOLE + ["x.topk(2)", "x @ x.T", "F.max_pool1d(x, 2)", "F.normalize(x)", "x.norm(0, -1)"]
)
def test_nan_and_infinity_along_a_dimension(line):
    assert_agrees(line, grad=False, x=ROWS)


@cases("""
    x.relu(), x.sigmoid(), x.tanh(), x.exp(), x.log(), x.abs()
    x.max(-1), x.sum(-1), x.amin(-1), x.cumsum(-1), x.sort(-1)
    x.softmax(-1), x.maximum(x.flip(0)), x == x, x @ x.T
""")
def test_every_backend_carries_nan_and_infinity(line, device):
    assert_agrees(line, device, grad=False, x=ROWS)


@cases("""
    x.relu()
    x.tanh()
    x.sigmoid()
    x.exp()
    x.max(-1).values
    x.max()
    x.softmax(-1)
    x.where(x.isfinite(), 0)
    x.clamp(-1, 1)
    x.nansum()
    x.nan_to_num()
""")
def test_gradients_through_nan_and_infinity(line):
    assert_agrees(line, x=ROWS)


def test_amax_shares_its_gradient_among_nans():
    x = te.tensor([np.nan, 1.0, np.nan], requires_grad=True)
    x.amax().backward()
    assert x.grad.tolist() == [0.5, 0, 0.5]


REARRANGING = [
    "x.flatten()", "x.flip(-1)", "x.roll(1)", "x.repeat(2, 1, 1)", "x.squeeze()", "x.T", "t.cat([x, x])", "x[x > 0]",
    "t.stack([x, x])", "x.chunk(2)", "x.unbind()", "x.tril()", "x @ x.T", "x.T @ x", "x.topk(0)", "x.diff()",
    "x.tolist()", "F.dropout(x, 1.0)", "F.layer_norm(x, x.shape[-1:])", "F.mse_loss(x, x * 2)", "F.pad(x, (1, 1))",
]  # fmt: skip


@pytest.mark.parametrize("line", UNARY + ACTIVATIONS + BINARY + ALONG + WHOLE + REARRANGING)
def test_empty_and_0d_tensors_give_pytorchs_result_or_like_it_an_error(line):
    for shape in [(), (0,), (0, 3), (3, 0)]:
        arrays = {"x": normal(*shape), "y": normal(seed=1)}
        grad = not any(name in line for name in ("floor_divide", "heaviside", "unique"))  # PyTorch has none.
        try:
            expected = outcome(torch, line, arrays, grad=grad)
        except (RuntimeError, IndexError):
            with pytest.raises((RuntimeError, IndexError, ValueError)):
                outcome(te, line, arrays, grad=grad)
        else:
            assert_same(outcome(te, line, arrays, grad=grad), expected)


@cases("""
    x.sum(0), x.mean(0), x.T @ x, x.softmax(1), x.argsort(0), x.cumsum(0), x[x > 0], t.cat([x, x])
    F.conv1d(x[:, None], t.ones(2, 1, 2, device=device))
    F.cross_entropy(x, t.zeros(0, dtype=t.long, device=device))
""")
def test_every_backend_takes_an_empty_batch(line, device):
    assert_agrees(line, device, x=normal(0, 3))
