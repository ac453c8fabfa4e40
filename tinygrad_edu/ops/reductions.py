"""Sums, products and extremes along dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..autograd.function import BuiltIn, Context
from ..core import dtypes, primitives, scalar
from ..core.array import Array, restrided
from ..core.dtypes import DType
from ..core.expr import ScalarOp
from ..core.layout import MAX_DIMS, Shape, as_ints, axes, axis, expanded, packed
from .calling import op
from .conversion import floating
from .creation import positions
from .pointwise import formula

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "logsumexp", "max", "min",
    "nansum", "prod", "sum",
]  # fmt: skip

Dims = int | Sequence[int] | None
_ALL_DIMS = [tuple(range(ndim)) for ndim in range(MAX_DIMS + 1)]


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


class MinAndMax(NamedTuple):
    min: Tensor
    max: Tensor


def reduced_dims(x: Tensor, dim: Dims) -> Shape:
    """None, and as in PyTorch also an empty list, mean all dimensions."""
    ndim = len(x._layout.shape)
    return (dim is not None and axes(dim, ndim)[:ndim]) or _ALL_DIMS[ndim]


def count_of(x: Tensor, dims: Shape) -> int:
    return math.prod([x._layout.shape[dim] for dim in dims])


def with_dims_last(x: Tensor, dims: Shape) -> Tensor:
    """Merges `dims` into one last dimension."""
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    return x.permute(*kept, *dims).reshape(*(x.shape[dim] for dim in kept), count_of(x, dims))


def as_reduced(y: Tensor, shape: Shape, dims: Shape, keepdim: bool = True) -> Tensor:
    """`y` in the shape that reducing `shape` along `dims` gives. With `keepdim` it broadcasts against `shape`."""
    wanted = primitives.reduced_shape(shape, dims, keepdim)
    return y if y._layout.shape == wanted else y.reshape(wanted)


def widened(x: Tensor, dtype: DType | None) -> Tensor:
    """Sums and products of integers and bools are int64."""
    if dtype is None:
        return x if x.dtype.is_differentiable else x.to(dtypes.int64)
    return x.to(dtype)


def products_before(x: Tensor, dim: int) -> Tensor:
    """y[i] = x[0] * ... * x[i - 1]"""
    return x.roll(1, dim).masked_fill(positions(x, dim) == 0, 1).cumprod(dim)


class Sum(BuiltIn):
    """y = x1 + x2 + ..., so every element gets dx = dy."""

    primitive = True

    @staticmethod
    def forward(ctx: Context, x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
        ctx.shape, ctx.dims = x._layout.shape, dims
        return primitives.reduce(scalar.add, x, dims, keepdim)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return as_reduced(dy, ctx.shape, ctx.dims).expand(ctx.shape)


class Prod(BuiltIn):
    """y = x1 * x2 * ..., so each element gets dy times the product of the others."""

    @staticmethod
    def forward(ctx: Context, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return primitives.reduce(scalar.mul, x, (x.ndim - 1,), False)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors  # y / x would be shorter, and wrong where x is 0.
        return dy.unsqueeze(-1) * products_before(x, -1) * products_before(x.flip(-1), -1).flip(-1)


class Extreme(BuiltIn):
    """y is the largest or smallest element, so dy goes to that one; ties share it."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, op: ScalarOp, dims: Shape, keepdim: bool) -> Tensor:
        y = primitives.reduce(op, x, dims, keepdim)
        ctx.save_for_backward(x, y)
        ctx.dims = dims
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        x, y = ctx.saved_tensors
        y, dy = (as_reduced(each, x._layout.shape, ctx.dims) for each in (y, dy))
        chosen = (x == y) | x.isnan()
        return (dy / sum(chosen, ctx.dims, True)).where(chosen, 0)


PLACE_IF_BEST = ScalarOp(
    "place_if_best", lambda x, best, place, none: scalar.where((x == best) | (x != x), place, none), conditions=2
)
_LONG_ROW = 2**14  # From this length on, counting places in 32 bits saves more time than converting the result takes.


def _first_places(x: Tensor, op: ScalarOp, dim: int) -> tuple[Tensor, Tensor]:
    """The extreme elements and where the first of each lies, with `keepdim`."""
    size, y = x._layout.shape[dim], primitives.reduce(op, x, (dim,), True)
    operands = x, y, positions(x, dim, short=size > _LONG_ROW), size
    indices = primitives.reduce_results(scalar.minimum, PLACE_IF_BEST, operands, (dim,))
    return y, indices if indices.dtype is dtypes.int64 else primitives.pack(indices, dtypes.int64)


class FirstExtreme(BuiltIn):
    """y is the first largest or smallest element along a dimension, so dy goes to that one alone."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, op: ScalarOp, dim: int) -> tuple[Tensor, Tensor]:
        y, indices = _first_places(x, op, dim)
        ctx.dim, ctx.shape = dim, x._layout.shape
        ctx.save_for_backward(indices)
        return y, indices

    @staticmethod
    def backward(ctx: Context, dy: Tensor, _: Tensor) -> Tensor:
        (indices,) = ctx.saved_tensors
        return dy.where(positions(indices.expand(ctx.shape), ctx.dim, short=True) == indices, 0)


@op
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Adds up the elements along `dim`, or all of them. With `keepdim`, the summed dimensions stay, with size 1."""
    return Sum.apply(widened(input, dtype), reduced_dims(input, dim), keepdim)


@op
def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undoes broadcasting from `size`, by summing over the repeats."""
    shape, big = as_ints(size), input._layout.shape
    if shape == big:
        return input
    strides = expanded(packed(shape), big).strides
    dims = tuple([dim for dim, stride in enumerate(strides) if not stride])
    return Sum.apply(widened(input, None), dims, True).reshape(shape)


_UNLESS_NAN = formula("unless_nan", lambda do, x: do.where(x != x, 0, x))


@op
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Adds up the elements along `dim`, or all of them, and counts NaN as 0."""
    return sum(_UNLESS_NAN(input) if input.dtype.is_differentiable else input, dim, keepdim, dtype=dtype)


@op
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Multiplies together the elements along `dim`, or all of them."""
    dims = reduced_dims(input, dim)
    return as_reduced(Prod.apply(with_dims_last(widened(input, dtype), dims)), input._layout.shape, dims, keepdim)


@op
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """Finds the largest element along `dim`, or of all. Unlike `max` along a dimension, it gives no indices."""
    return Extreme.apply(input, scalar.maximum, reduced_dims(input, dim), keepdim)


@op
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """Finds the smallest element along `dim`, or of all. Unlike `min` along a dimension, it gives no indices."""
    return Extreme.apply(input, scalar.minimum, reduced_dims(input, dim), keepdim)


@op
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """Finds both the smallest and the largest element along `dim`, or of all, as a pair (min, max)."""
    return MinAndMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


def _first(op: ScalarOp, x: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    results = FirstExtreme.apply(x if x.ndim else x.flatten(), op, dim)
    return ValuesAndIndices(*(as_reduced(each, x._layout.shape, (dim,), keepdim) for each in results))


def _place_of_first(op: ScalarOp, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    dims = reduced_dims(x, dim)
    _, indices = _first_places(x, op, dims[0]) if len(dims) == 1 else _first_places(x.detach().flatten(), op, 0)
    return restrided(indices, packed(primitives.reduced_shape(x._layout.shape, dims, keepdim)))


@op
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element; with `dim`, the largest along it and their indices; with a tensor, `maximum`."""
    if other is not None or isinstance(dim, Array):
        return input.maximum(dim if other is None else other)
    return amax(input) if dim is None else _first(scalar.maximum, input, axis(dim, input.ndim), keepdim)


@op
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The smallest element; with `dim`, the smallest along it and their indices; with a tensor, `minimum`."""
    if other is not None or isinstance(dim, Array):
        return input.minimum(dim if other is None else other)
    return amin(input) if dim is None else _first(scalar.minimum, input, axis(dim, input.ndim), keepdim)


@op
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Finds the index of the largest element along `dim`, or in the flattened tensor. Of equals, the first wins."""
    return _place_of_first(scalar.maximum, input, dim, keepdim)


@op
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Finds the index of the smallest element along `dim`, or in the flattened tensor. Of equals, the first wins."""
    return _place_of_first(scalar.minimum, input, dim, keepdim)


def _logical(op: ScalarOp, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """For bools, adding is `or` and multiplying is `and`."""
    dims = () if isinstance(dim, Sequence) and not dim else reduced_dims(x, dim)
    result = primitives.reduce(op, x.to(dtypes.bool_), dims, keepdim)
    return result.to(dtypes.uint8) if x.dtype is dtypes.uint8 else result


@op
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Tells whether every element along `dim`, or in the whole tensor, is true. Any number but 0 counts as true."""
    return _logical(scalar.mul, input, dim, keepdim)


@op
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Tells whether at least one element along `dim`, or in the whole tensor, is true.

    Any number but 0 counts as true.
    """
    return _logical(scalar.add, input, dim, keepdim)


@op
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """Counts the elements that are not 0, along `dim` or in the whole tensor."""
    return sum(input != 0, dim)


@op
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))). Taking out the largest element first keeps exp from overflowing."""
    x, dims = floating(input), reduced_dims(input, dim)
    if not x.numel():
        return sum(x.exp(), dims, keepdim).log()
    shift = amax(x.detach().real, dims, True).nan_to_num(0.0, 0.0, 0.0)
    return as_reduced(sum((x - shift).exp(), dims, True).log() + shift, x._layout.shape, dims, keepdim)
