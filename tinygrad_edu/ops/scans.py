"""Scans, such as running sums, and the differences that undo them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import is_recorded
from ..core import dtypes, primitives, scalar
from ..core.dtypes import DType
from ..core.expr import ScalarOp
from ..core.layout import axis
from .calling import op
from .conversion import check_not_negative, floating
from .creation import positions
from .gathering import picked_by
from .joining import cat
from .reductions import ValuesAndIndices, products_before, widened
from .views import size_along

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "trapezoid"]


def _sum_from_here_on(x: Tensor, dim: int) -> Tensor:
    return cumsum(x.flip(dim), dim).flip(dim)


def _ahead(x: Tensor, dim: int, distance: int) -> Tensor:
    """y[i] = x[i + distance], and 0 beyond the end."""
    return x.roll(-distance, dim).masked_fill(positions(x, dim) >= x.shape[dim] - distance, 0)


def _weighted_from_here_on(dy: Tensor, x: Tensor, dim: int) -> Tensor:
    """s[i] = dy[i] + x[i + 1] * s[i + 1]. Each round doubles how far ahead s has looked."""
    s, factor, distance = dy, _ahead(x, dim, 1), 1
    while distance < x.shape[dim]:
        s, factor, distance = (
            s + factor * _ahead(s, dim, distance),
            factor * _ahead(factor, dim, distance),
            2 * distance,
        )
    return s


class Cumsum(BuiltIn):
    """y[i] = x[0] + ... + x[i], so dx[i] = dy[i] + dy[i + 1] + ..."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int) -> Tensor:
        ctx.dim = dim
        return primitives.scan(scalar.add, x, dim)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return _sum_from_here_on(dy, ctx.dim)


class Cumprod(BuiltIn):
    """y[i] = x[0] * ... * x[i], so dx[i] = (dy[i] * y[i] + dy[i + 1] * y[i + 1] + ...) / x[i]."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int) -> Tensor:
        y = primitives.scan(scalar.mul, x, dim)
        ctx.save_for_backward(x, y)
        ctx.dim = dim
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x, y), dim = ctx.saved_tensors, ctx.dim
        if (
            is_recorded(x) and x.ndim
        ):  # The shortcut below has the right value where x is 0, but not the right derivative.
            return products_before(x, dim) * _weighted_from_here_on(dy, x, dim)
        zero = x == 0
        dx = _sum_from_here_on(dy * y, dim) / x.masked_fill(zero, 1)
        # A zero cannot be divided out, so the products are made again without the first. Later ones get 0.
        first = zero & (cumsum(zero, dim) == 1)
        return _sum_from_here_on(dy * cumprod(x.masked_fill(first, 1), dim), dim).where(first, dx)


@op
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Gives the running sum, or prefix sum, along `dim`: y[i] = x[0] + x[1] + ... + x[i]."""
    return Cumsum.apply(widened(input, dtype), axis(dim, input.ndim))


@op
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Gives the running product along `dim`: y[i] = x[0] * x[1] * ... * x[i]."""
    return Cumprod.apply(widened(input, dtype), axis(dim, input.ndim))


def _running_best(op: ScalarOp, x: Tensor, dim: int) -> ValuesAndIndices:
    dim, plain = axis(dim, x.ndim), x.detach()
    is_record = (plain == primitives.scan(op, plain, dim)) | plain.isnan()
    indices = primitives.scan(scalar.maximum, positions(x, dim) * is_record, dim)
    return ValuesAndIndices(picked_by(x, dim, indices), indices)


@op
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    """Gives, at each place along `dim`, the largest element so far and its index."""
    return _running_best(scalar.maximum, input, dim)


@op
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    """Gives, at each place along `dim`, the smallest element so far and its index."""
    return _running_best(scalar.minimum, input, dim)


def _neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    pairs = max(x.size(dim) - 1, 0)
    return x.narrow(dim, 0, pairs), x.narrow(dim, x.size(dim) - pairs, pairs)


@op
def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Takes the differences of neighbours along `dim`, y[i] = x[i + 1] - x[i], and does so n times over."""
    check_not_negative("diff", n=n)
    dim, _ = size_along("diff", input, dim)
    x = (
        cat([part for part in (prepend, input, append) if part is not None], dim)
        if n and (prepend is not None or append is not None)
        else input
    )
    x = x if min(n, x.shape[dim]) else x.clone()
    for _ in range(min(n, x.shape[dim])):
        before, after = _neighbours(x, dim)
        x = after != before if x.dtype is dtypes.bool_ else after - before
    return x


@op
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1.0, dim: int = -1) -> Tensor:
    """The area under the straight lines between the points."""
    before, after = _neighbours(floating(y), dim)
    if x is not None and x.ndim == 1:
        x = x.reshape(-1, *[1] * (y.ndim - 1 - axis(dim, y.ndim)))
    widths = dx if x is None else diff(floating(x).reshape((1,) * (y.ndim - x.ndim) + tuple(x.shape)), dim=dim)
    return ((before + after) * widths).sum(dim) / 2
