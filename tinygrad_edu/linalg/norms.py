"""Lengths of vectors, sizes of matrices, and distances."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..core.dtypes import DType
from ..core.layout import Shape, as_ints, axes
from ..ops.calling import op
from ..ops.conversion import check_floating, check_not_negative
from ..ops.pointwise import formula
from ..ops.reductions import Dims, as_reduced, reduced_dims
from .factorisations import svdvals

if TYPE_CHECKING:
    from .._tensor import Tensor

_SQUARE = formula("square", lambda do, x: x * x)
_POWER = formula("power", lambda do, x, p: abs(x) ** p)


class Norm(BuiltIn):
    """y = sum(|x|**p)**(1 / p), so dx = dy * sign(x) * (|x| / y)**(p - 1), and 0 where x is 0."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, p: float, dims: Shape) -> Tensor:
        sizes = x.abs() if x.dtype.is_complex else x
        y = _SQUARE.sum(dims, sizes).sqrt() if p == 2 else _POWER.sum(dims, sizes, p) ** (1 / p)
        ctx.save_for_backward(x, y)
        ctx.p = p
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        x, y = ctx.saved_tensors
        safe = y.masked_fill(y == 0, math.inf)  # Composed from sqrt, the gradient at zero would be NaN.
        if ctx.p == 2:
            return x * (dy / safe)
        return dy * x.sgn() * (x.abs() / safe).masked_fill((x == 0) | (y == 0), 1) ** (ctx.p - 1) * (y != 0)


@op
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Computes sum(|x|**ord)**(1 / ord) over `dim`, and by default the Euclidean length of all elements.

    An `ord` of inf gives the largest |x|, and one of 0 counts the elements that are not 0.
    """
    x, dims = x if dtype is None else x.to(dtype), reduced_dims(x, dim)
    check_floating("A norm", x)
    if ord == 0:
        return x.abs().sign().masked_fill(x.isnan(), 1).sum(dims, keepdim)
    if math.isinf(ord):
        return x.abs().amax(dims, keepdim) if ord > 0 else x.abs().amin(dims, keepdim)
    return as_reduced(Norm.apply(x, ord, dims), x._layout.shape, dims, keepdim)


@op
def matrix_norm(
    A: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Measures each matrix, by default as the root of the sum of its squared elements, the Frobenius norm.

    An `ord` of 2 gives the largest singular value, "nuc" their sum, 1 the largest sum of |A| down a column, and inf
    that along a row.
    """
    x, dims = A.to(dtype), axes(dim, A.ndim)
    if len(dims) != 2:
        raise RuntimeError(f"A matrix norm needs two dimensions, not {dim}.")
    if ord == "fro":
        return vector_norm(x, 2, dims, keepdim)
    matrices = x.movedim(dims, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svdvals(matrices)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = vector_norm(matrices, 1, -1 if math.isinf(ord) else -2)
    else:
        raise RuntimeError(f'A matrix norm\'s ord is "fro", "nuc", or plus or minus 1, 2 or inf, not {ord!r}.')
    adds = ord == "nuc" or (ord > 0 and not sizes.shape[-1])
    return as_reduced(
        sizes.sum(-1) if adds else sizes.amax(-1) if ord > 0 else sizes.amin(-1), x._layout.shape, dims, keepdim
    )


@op
def norm(A: Tensor, ord: Any = None, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """A matrix norm over two dimensions, and a vector norm over one. With no arguments, of all elements."""
    dims = tuple(range(A.ndim)) if dim is None else as_ints([dim])
    if ord is None or (len(dims) == 1 and not isinstance(ord, str)):
        return vector_norm(A, 2 if ord is None else ord, dim, keepdim, dtype=dtype)
    return matrix_norm(A, ord, dims, keepdim, dtype=dtype)


@op
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """Measures how far two tensors are apart, as the p-norm of all the elements of `input - other`."""
    return vector_norm(input - other, p)


@op
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str | None = None) -> Tensor:
    """The distance from each row of x1 to each row of x2, always from their differences."""
    check_not_negative("cdist", p=p)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(
            f"cdist takes matrices with equally many columns, not {tuple(x1.shape)} and {tuple(x2.shape)}."
        )
    return vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
