"""Softmax. Subtracting the largest score changes nothing mathematically, and keeps exp from overflowing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..autograd.function import Context, Op
from ..core.dtypes import DType
from ..core.layout import Shape, axis
from .calling import composite
from .conversion import check_floating
from .pointwise import formula

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["log_softmax", "softmax"]

SHIFTED_EXP = formula("shifted_exp", lambda do, x, largest: do.exp(x - largest))
_SHIFTED_LOG = formula("shifted_log", lambda do, x, largest, log_total: x - largest - log_total)
_TIMES = formula("times", lambda do, dy, y: dy * y)
_DSOFTMAX = formula("dsoftmax", lambda do, dy, y, total: y * (dy - total))
_DLOG_SOFTMAX = formula("dlog_softmax", lambda do, dy, y, total: dy - do.exp(y) * total)


def _along(x: Tensor, dim: int) -> Shape:
    return (dim,) if x.ndim else ()


def softmax_rule(dy: Tensor, y: Tensor, dim: int) -> Tensor:
    """y * (dy - sum(dy * y)), in two passes over memory."""
    return _DSOFTMAX(dy, y, _TIMES.sum(_along(y, dim), dy, y))


class Softmax(Op):
    """y = exp(x) / sum(exp(x)), so dx = y * (dy - sum(dy * y))."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int) -> Tensor:
        y = SHIFTED_EXP(x, x.amax(dim, True) if x.numel() else 0)
        y /= y.sum(dim, True)
        ctx.save_for_backward(y)
        ctx.dim = dim
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return softmax_rule(dy, y, ctx.dim)


class LogSoftmax(Op):
    """y = x - log(sum(exp(x))), so dx = dy - exp(y) * sum(dy)."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int) -> Tensor:
        largest = x.amax(dim, True) if x.numel() else 0
        y = _SHIFTED_LOG(x, largest, SHIFTED_EXP.sum(_along(x, dim), x, largest).log())
        ctx.save_for_backward(y)
        ctx.dim = dim
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return _DLOG_SOFTMAX(dy, y, dy.sum(ctx.dim, True))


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
