"""Exponentials, logarithms, roots and their relatives."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..autograd.function import Context
from ..core import scalar
from ..core.expr import ScalarOp
from .calling import op
from .pointwise import SavesInputs, SavesOutput

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "erf", "erfc", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "logaddexp", "logit", "rsqrt",
    "sigmoid", "sqrt", "xlogy",
]  # fmt: skip


class Exp(SavesOutput):
    """y = exp(x), so dx = dy * y."""

    kernel = scalar.exp

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * y


@op
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Raises e = 2.718... to the power of each element."""
    return Exp.apply(input) if out is None else Exp.into(out, input)


class Expm1(SavesOutput):
    """y = exp(x) - 1, so dx = dy * (y + 1)."""

    kernel = scalar.expm1

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * (y + 1)


@op
def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes exp(x) - 1 for each element, without the digits that the subtraction would lose near x = 0."""
    return Expm1.apply(input) if out is None else Expm1.into(out, input)


class Log(SavesInputs):
    """y = log(x), so dx = dy / x."""

    kernel = scalar.log

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / x


@op
def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes the natural logarithm of each element. That of 0 is -inf, and that of a negative real number is NaN."""
    return Log.apply(input) if out is None else Log.into(out, input)


class Log1p(SavesInputs):
    """y = log(1 + x), so dx = dy / (1 + x)."""

    kernel = scalar.log1p

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 + x)


@op
def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes log(1 + x) for each element, without the digits that the addition would lose near x = 0."""
    return Log1p.apply(input) if out is None else Log1p.into(out, input)


class Log2(SavesInputs):
    """y = log2(x), so dx = dy / (x * log(2))."""

    kernel = scalar.log2

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * math.log(2))


@op
def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes the logarithm to base 2 of each element, so 8 gives 3."""
    return Log2.apply(input) if out is None else Log2.into(out, input)


class Log10(SavesInputs):
    """y = log10(x), so dx = dy / (x * log(10))."""

    kernel = scalar.log10

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * math.log(10))


@op
def log10(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes the logarithm to base 10 of each element, so 1000 gives 3."""
    return Log10.apply(input) if out is None else Log10.into(out, input)


class Sqrt(SavesOutput):
    """y = sqrt(x), so dx = dy / (2 * y)."""

    kernel = scalar.sqrt

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy / (2 * y)


@op
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes the square root of each element. That of a negative real number is NaN."""
    return Sqrt.apply(input) if out is None else Sqrt.into(out, input)


class Rsqrt(SavesOutput):
    """y = 1 / sqrt(x), so dx = -dy * y**3 / 2."""

    kernel = ScalarOp("rsqrt", lambda x: 1 / scalar.sqrt(x), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return -0.5 * dy * y**3


@op
def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes 1 / sqrt(x) for each element, in one kernel."""
    return Rsqrt.apply(input) if out is None else Rsqrt.into(out, input)


class Sigmoid(SavesOutput):
    """y = 1 / (1 + exp(-x)), so dx = dy * y * (1 - y)."""

    kernel = ScalarOp("sigmoid", lambda x: 1 / (1 + scalar.exp(-x)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * y * (1 - y)


@op
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes 1 / (1 + exp(-x)) for each element, which turns a logit into a probability between 0 and 1."""
    return Sigmoid.apply(input) if out is None else Sigmoid.into(out, input)


class Erf(SavesInputs):
    """y = erf(x), so dx = dy * exp(-x**2) * 2 / sqrt(pi)."""

    kernel = scalar.erf

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * exp(-x * x) * (2 / math.sqrt(math.pi))


@op
def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes the error function of each element: the integral of exp(-t**2) from 0 to x, times 2 / sqrt(pi)."""
    return Erf.apply(input) if out is None else Erf.into(out, input)


class Erfc(SavesInputs):
    """y = 1 - erf(x), so dx = -dy * exp(-x**2) * 2 / sqrt(pi)."""

    kernel = scalar.erfc

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * exp(-x * x) * (-2 / math.sqrt(math.pi))


@op
def erfc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes 1 - erf(x) for each element, and stays accurate for large x, where erf(x) rounds to 1."""
    return Erfc.apply(input) if out is None else Erfc.into(out, input)


class Logaddexp(SavesInputs):
    """y = log(exp(a) + exp(b)), so da = dy * sigmoid(a - b) and db = dy * sigmoid(b - a)."""

    kernel = ScalarOp(
        "logaddexp",
        lambda a, b: scalar.where(
            a == b, a + math.log(2), scalar.maximum(a, b) + scalar.log1p(scalar.exp(-scalar.absolute(a - b)))
        ),
        floating=True,
        kinds=scalar.REAL,
    )

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return dy * sigmoid(a - b), dy * sigmoid(b - a)


@op
def logaddexp(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Computes log(exp(input) + exp(other)) without overflow. It adds two probabilities that are kept as logarithms."""
    return Logaddexp.apply(input, other) if out is None else Logaddexp.into(out, input, other)


class Xlogy(SavesInputs):
    """y = a * log(b), and 0 where a is 0, so da = dy * log(b) and db = dy * a / b."""

    kernel = ScalarOp("xlogy", lambda a, b: scalar.where((a == 0) & (b == b), 0, a * scalar.log(b)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor]:
        a, b = ctx.saved_tensors
        da = xlogy(dy, b).masked_fill((a == 0) & (b <= 0), 0) if ctx.needs_input_grad[0] else None
        return da, dy * a / b


@op
def xlogy(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Computes input * log(other), and takes 0 * log(0) to be 0, as an entropy needs."""
    return Xlogy.apply(input, other) if out is None else Xlogy.into(out, input, other)


class Logit(SavesInputs):
    """y = log(p / (1 - p)), so dp = dy / (p * (1 - p))."""

    kernel = ScalarOp("logit", lambda p: scalar.log(p / (1 - p)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (p,) = ctx.saved_tensors
        return (dy / (p * (1 - p)).abs()).where((p >= 0) & (p <= 1), math.nan)


@op
def exp2(input: Tensor) -> Tensor:
    """Raises 2 to the power of each element."""
    return 2.0**input


@op
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Computes log(p / (1 - p)), the inverse of `sigmoid`. Given `eps`, p is first kept that far from 0 and 1."""
    return Logit.apply(input if eps is None else input.clamp(max=1 - eps).masked_fill(input < eps, eps))
