"""Exponentials, logarithms, roots and their relatives."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..autograd.function import Context
from ..core import scalar
from ..core.expr import ScalarOp
from .calling import composite
from .pointwise import SavesInputs, SavesOutput, binary, unary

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


class Expm1(SavesOutput):
    """y = exp(x) - 1, so dx = dy * (y + 1)."""

    kernel = scalar.expm1

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * (y + 1)


class Log(SavesInputs):
    """y = log(x), so dx = dy / x."""

    kernel = scalar.log

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / x


class Log1p(SavesInputs):
    """y = log(1 + x), so dx = dy / (1 + x)."""

    kernel = scalar.log1p

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 + x)


class Log2(SavesInputs):
    """y = log2(x), so dx = dy / (x * log(2))."""

    kernel = scalar.log2

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * math.log(2))


class Log10(SavesInputs):
    """y = log10(x), so dx = dy / (x * log(10))."""

    kernel = scalar.log10

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * math.log(10))


class Sqrt(SavesOutput):
    """y = sqrt(x), so dx = dy / (2 * y)."""

    kernel = scalar.sqrt

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy / (2 * y)


class Rsqrt(SavesOutput):
    """y = 1 / sqrt(x), so dx = -dy * y**3 / 2."""

    kernel = ScalarOp("rsqrt", lambda x: 1 / scalar.sqrt(x), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return -0.5 * dy * y**3


class Sigmoid(SavesOutput):
    """y = 1 / (1 + exp(-x)), so dx = dy * y * (1 - y)."""

    kernel = ScalarOp("sigmoid", lambda x: 1 / (1 + scalar.exp(-x)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * y * (1 - y)


class Erf(SavesInputs):
    """y = erf(x), so dx = dy * exp(-x**2) * 2 / sqrt(pi)."""

    kernel = scalar.erf

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * exp(-x * x) * (2 / math.sqrt(math.pi))


class Erfc(SavesInputs):
    """y = 1 - erf(x), so dx = -dy * exp(-x**2) * 2 / sqrt(pi)."""

    kernel = scalar.erfc

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * exp(-x * x) * (-2 / math.sqrt(math.pi))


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


class Xlogy(SavesInputs):
    """y = a * log(b), and 0 where a is 0, so da = dy * log(b) and db = dy * a / b."""

    kernel = ScalarOp("xlogy", lambda a, b: scalar.where((a == 0) & (b == b), 0, a * scalar.log(b)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor]:
        a, b = ctx.saved_tensors
        da = xlogy(dy, b).masked_fill((a == 0) & (b <= 0), 0) if ctx.needs_input_grad[0] else None
        return da, dy * a / b


class Logit(SavesInputs):
    """y = log(p / (1 - p)), so dp = dy / (p * (1 - p))."""

    kernel = ScalarOp("logit", lambda p: scalar.log(p / (1 - p)), floating=True)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (p,) = ctx.saved_tensors
        return (dy / (p * (1 - p)).abs()).where((p >= 0) & (p <= 1), math.nan)


exp, expm1, sigmoid, erf, erfc = unary(Exp), unary(Expm1), unary(Sigmoid), unary(Erf), unary(Erfc)
log, log1p, log2, log10 = unary(Log), unary(Log1p), unary(Log2), unary(Log10)
sqrt, rsqrt, logaddexp, xlogy = unary(Sqrt), unary(Rsqrt), binary(Logaddexp), binary(Xlogy)


@composite
def exp2(input: Tensor) -> Tensor:
    return 2.0**input


@composite
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`."""
    return Logit.apply(input if eps is None else input.clamp(max=1 - eps).masked_fill(input < eps, eps))
