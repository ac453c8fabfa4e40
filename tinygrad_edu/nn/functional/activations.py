"""Activation functions. The common ones have a rule of their own; the rest are composed."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ... import ops
from ..._tensor import Tensor
from ...autograd.function import Context
from ...core import scalar
from ...core.expr import ScalarOp
from ...ops.calling import in_place, op
from ...ops.conversion import check_not_negative
from ...ops.pointwise import SavesInputs, formula

__all__ = [
    "celu", "elu", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu",
    "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6", "selu", "sigmoid", "silu", "softmax", "softmin",
    "softplus", "softshrink", "softsign", "tanh", "tanhshrink", "threshold",
]  # fmt: skip

_STEEPNESS, _CUBIC = math.sqrt(2 / math.pi), 0.044715  # Of GELU's approximation by tanh.


@partial(formula, "dgelu")
def _gelu_rule(do: Any, dy: Any, x: Any) -> Any:
    cdf = 0.5 + 0.5 * do.erf(x * math.sqrt(0.5))
    pdf = do.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return dy * (cdf + x * pdf)


@partial(formula, "dgelu")
def _tanh_gelu_rule(do: Any, dy: Any, x: Any) -> Any:
    t = do.tanh(_STEEPNESS * (x + _CUBIC * x * x * x))
    return dy * 0.5 * (1 + t + x * (1 - t * t) * _STEEPNESS * (1 + 3 * _CUBIC * x * x))


class Gelu(SavesInputs):
    """y = x * cdf(x) for the normal distribution, so dx = dy * (cdf(x) + x * pdf(x))."""

    kernel = ScalarOp(
        "gelu", lambda x: x * 0.5 * (1 + scalar.erf(x * math.sqrt(0.5))), floating=True, kinds=scalar.REAL
    )

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return _gelu_rule(dy, *ctx.saved_tensors)


class TanhGelu(SavesInputs):
    """y = x * (1 + t) / 2 with t = tanh(u(x)), so dx = dy * (1 + t + x * (1 - t**2) * u'(x)) / 2."""

    kernel = ScalarOp(
        "gelu", lambda x: x * 0.5 * (1 + scalar.tanh(_STEEPNESS * (x + _CUBIC * x * x * x))), floating=True
    )

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return _tanh_gelu_rule(dy, *ctx.saved_tensors)


class Silu(SavesInputs):
    """y = x * s with s = sigmoid(x), so dx = dy * s * (1 + x * (1 - s))."""

    kernel = ScalarOp("silu", lambda x: x / (1 + scalar.exp(-x)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return dy * s * (1 + x * (1 - s))


def _of_floats(name: str, function: Callable[..., Any]) -> formula:
    """One kernel, unless a gradient is needed. A side that is not taken gets a harmless input, lest it give NaN."""
    return formula(name, function, floating=True, kinds=scalar.REAL)


_ELU = _of_floats(
    "elu",
    lambda do, x, scale, alpha, width: scale * do.where(x > 0, x, alpha * do.expm1(do.where(x > 0, 0, x) / width)),
)
_SOFTPLUS = _of_floats(
    "softplus",
    lambda do, x, beta, top: do.where(
        x * beta > top, x, do.log1p(do.exp(do.where(x * beta > top, 0, x * beta))) / beta
    ),
)
_MISH = _of_floats("mish", lambda do, x: x * do.tanh(_SOFTPLUS.function(do, x, 1, 20)))
_HARDSIGMOID = _of_floats("hardsigmoid", lambda do, x: do.where(x <= -3, -3, do.where(x >= 3, 3, x)) / 6 + 0.5)
_HARDSWISH = _of_floats("hardswish", lambda do, x: x * _HARDSIGMOID.function(do, x))
_SOFTSHRINK = _of_floats("softshrink", lambda do, x, gap: do.where(abs(x) <= gap, 0, do.where(x > 0, x - gap, x + gap)))

sigmoid, tanh, softmax, log_softmax = ops.sigmoid, ops.tanh, ops.softmax, ops.log_softmax

#: For `inplace=True`: the form of an activation that overwrites its input. Each is made once.
_in_place = cache(in_place)


@op
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes max(x, 0) for each element: negative numbers become 0, and the others pass unchanged."""
    if inplace:
        return _in_place(relu)(input)
    return ops.relu(input)


@op
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Keeps positive elements and multiplies the others by `negative_slope`, so that they too pass on a gradient."""
    if inplace:
        return _in_place(leaky_relu)(input, negative_slope)
    return input.where(input > 0, input * negative_slope)


@op
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Gives x where it is positive and alpha * (exp(x) - 1) elsewhere, which levels off at -alpha."""
    if inplace:
        return _in_place(elu)(input, alpha)
    return _ELU(input, 1, alpha, 1)


@op
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Gives x where it is positive and alpha * (exp(x / alpha) - 1) elsewhere, so the slope at 0 is 1 on both sides."""
    if inplace:
        return _in_place(celu)(input, alpha)
    if not alpha:
        raise ValueError("celu divides by alpha, so that cannot be 0.")
    return _ELU(input, 1, alpha, alpha)


@op
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes 1.0507 * elu(x, alpha=1.6733).

    These constants keep a mean of 0 and a variance of 1 for normal inputs.
    """
    if inplace:
        return _in_place(selu)(input)
    return _ELU(input, 1.0507009873554805, 1.6732632423543772, 1)


@op
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes x * sigmoid(x), a smooth ReLU that is also called swish."""
    if inplace:
        return _in_place(silu)(input)
    return Silu.apply(input)


@op
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes x * tanh(softplus(x)), a smooth ReLU that dips a little below 0."""
    if inplace:
        return _in_place(mish)(input)
    return _MISH(input)


@op
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamps each element to between `min_val` and `max_val`, which is like `tanh` drawn with three straight lines."""
    if inplace:
        return _in_place(hardtanh)(input, min_val, max_val)
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}.")
    return input.masked_fill(input <= min_val, min_val).masked_fill(input >= max_val, max_val)


@op
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes min(max(x, 0), 6), a ReLU whose results have a fixed range."""
    if inplace:
        return _in_place(relu6)(input)
    return hardtanh(input, 0, 6)


@op
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes x / 6 + 1 / 2, clamped to between 0 and 1, which is like `sigmoid` drawn with three straight lines."""
    if inplace:
        return _in_place(hardsigmoid)(input)
    return _HARDSIGMOID(input)


@op
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """Computes x * hardsigmoid(x), which is near to `silu` and needs no exponential."""
    if inplace:
        return _in_place(hardswish)(input)
    return _HARDSWISH(input)


@op
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replaces each element that is at most `threshold` with `value`, and keeps the others."""
    if inplace:
        return _in_place(threshold)(input, threshold, value)
    return input.masked_fill(input <= threshold, value)


@op
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Computes x * cdf(x), where cdf(x) is the probability that a standard normal number is below x.

    With approximate="tanh", a formula with tanh stands in for the cdf.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}.')
    return (Gelu if approximate == "none" else TanhGelu).apply(input)


@op
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU that learns its slope: one for all, or one for each channel."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.shape not in ((), (1,), (channels,)):
        raise RuntimeError(f"prelu needs one slope, or one for each of {channels} channels, not {tuple(weight.shape)}.")
    slope = weight.reshape(()) if weight.numel() == 1 else weight.reshape(-1, *[1] * (input.ndim - 2))
    return input.where(input > 0, input * slope)


@op
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Computes log(1 + exp(beta * x)) / beta, a smooth ReLU. Where beta * x exceeds `threshold`, it gives x itself."""
    return _SOFTPLUS(input, beta, threshold)


@op
def logsigmoid(input: Tensor) -> Tensor:
    """Computes log(sigmoid(x)), and stays finite for very negative x, where the sigmoid itself rounds to 0."""
    return -ops.logaddexp(-input, 0.0)


@op
def softsign(input: Tensor) -> Tensor:
    """Computes x / (1 + |x|), which nears -1 and 1 more slowly than `tanh` does."""
    return input / (1 + input.abs())


@op
def tanhshrink(input: Tensor) -> Tensor:
    """Computes x - tanh(x), which is flat near 0 and has a slope of 1 far from it."""
    return input - input.tanh()


@op
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Zeroes each element that lies within `lambd` of 0, and keeps the others as they are."""
    return input.masked_fill(input.abs() <= lambd, 0)


@op
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Moves each element towards 0 by `lambd`, and stops it at 0."""
    check_not_negative("softshrink", lambd=lambd)
    return _SOFTSHRINK(input, lambd)


@op
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Cuts the input into halves a and b along `dim`, and computes a * sigmoid(b), so that b is a gate for a."""
    if input.size(dim) % 2:
        raise RuntimeError(f"glu halves dimension {dim}, whose size {input.size(dim)} is odd.")
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


@op
def softmin(input: Tensor, dim: int | None = None, dtype: Any = None) -> Tensor:
    """Computes softmax(-x) along `dim`, so that the smallest element gets the largest probability."""
    return softmax(-input.to(dtype), dim)


@op
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A draw from softmax(logits) that has a gradient. With `hard` it is one-hot, and has the soft one's gradient."""
    waits = ops.empty_like(logits).exponential_().clamp(min=1e-20)
    y = softmax((logits - waits.log()) / tau, dim)
    return ops.zeros_like(y).scatter(dim, y.argmax(dim, True), 1) + (y - y.detach()) if hard else y
