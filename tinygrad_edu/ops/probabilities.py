"""Softmax. Subtracting the largest score changes nothing mathematically, and keeps exp from overflowing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..autograd.function import Context, Op
from ..core import scalar
from ..core.dtypes import DType
from ..core.elementwise import elementwise
from ..core.expr import ScalarOp
from ..core.layout import axis
from .calling import composite
from .conversion import check_floating

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["log_softmax", "softmax"]

_SHIFTED_EXP = ScalarOp("shifted_exp", lambda x, largest: scalar.exp(x - largest))


class Softmax(Op):
    """y = exp(x) / sum(exp(x)), so dx = y * (dy - sum(dy * y))."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int) -> Tensor:
        y = elementwise(_SHIFTED_EXP, x, x.amax(dim, True) if x.numel() else 0)
        y /= y.sum(dim, True)
        ctx.save_for_backward(y)
        ctx.dim = dim
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return y * (dy - (dy * y).sum(ctx.dim, True))


class LogSoftmax(Op):
    """y = x - log(sum(exp(x))), so dx = dy - exp(y) * sum(dy)."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int) -> Tensor:
        y = x - (x.amax(dim, True) if x.numel() else 0)
        y -= y.exp().sum(dim, True).log()
        ctx.save_for_backward(y)
        ctx.dim = dim
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy - y.exp() * dy.sum(ctx.dim, True)


def _scores(op: str, x: Tensor, dim: int | None, dtype: DType | None) -> tuple[Tensor, int]:
    x = x if dtype is None else x.to(dtype)
    check_floating(op, x)
    if dim is None:
        raise TypeError(f"{op} needs dim, the dimension that sums to 1. For a batch of scores that is dim=-1.")
    return x, axis(dim, x.ndim)


@composite
def softmax(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    return Softmax.apply(*_scores("softmax", input, dim, dtype))


@composite
def log_softmax(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    return LogSoftmax.apply(*_scores("log_softmax", input, dim, dtype))
