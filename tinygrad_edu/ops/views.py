"""Views: other layouts over the same storage. No element is copied, except where `reshape` must."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import AsStrided, Relay, become_view_of
from ..core import layout as layouts
from ..core.array import Array, repoint, restrided
from ..core.dtypes import DType, bool_
from ..core.layout import Layout, Shape, as_int, as_ints, axes, axis, packed
from .calling import op

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "as_strided", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors", "broadcast_to",
    "diagonal", "flatten", "meshgrid", "moveaxis", "movedim", "narrow", "permute", "ravel", "reshape", "select",
    "squeeze", "swapaxes", "swapdims", "t", "transpose", "unflatten", "unsqueeze",
]  # fmt: skip


_REVERSED = [tuple(reversed(range(ndim))) for ndim in range(layouts.MAX_DIMS + 1)]


class Reshape(BuiltIn):
    """y is x in another shape, so dx is dy in the shape of x."""

    primitive = True

    @staticmethod
    def forward(ctx: Context, x: Tensor, layout: Layout) -> Tensor:
        ctx.shape = x._layout.shape
        return restrided(x, layout)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy.reshape(ctx.shape)


class Permute(BuiltIn):
    """y is x with its dimensions reordered, so dx is dy with them put back."""

    primitive = True

    @staticmethod
    def forward(ctx: Context, x: Tensor, dims: Shape) -> Tensor:
        ctx.dims = dims
        return restrided(x, layouts.permuted(x._layout, dims))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy.permute([ctx.dims.index(dim) for dim in range(len(ctx.dims))])


class Expand(BuiltIn):
    """y repeats x, so dx is the sum of dy over the repeats."""

    primitive = True

    @staticmethod
    def forward(ctx: Context, x: Tensor, shape: Shape) -> Tensor:
        ctx.shape = x._layout.shape
        return restrided(x, layouts.expanded(x._layout, shape))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy.sum_to_size(ctx.shape)


class Select(BuiltIn):
    """y picks elements of x, so dx is dy in their places and 0 elsewhere."""

    primitive = True

    @staticmethod
    def forward(ctx: Context, x: Tensor, pick: Callable[[Layout], Layout]) -> Tensor:
        if ctx.needs_input_grad[0]:
            ctx.layouts = pick(whole := packed(x._layout.shape)), whole
        return restrided(x, pick(x._layout))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return Relay.apply(dy, *ctx.layouts)


def picked(x: Tensor, pick: Callable[[Layout], Layout]) -> Tensor:
    """The view of `x` whose layout `pick` derives from that of `x`."""
    return become_view_of(Select.apply(x, pick), x)


def put_back(values: Tensor, pick: Callable[[Layout], Layout], shape: Sequence[int]) -> Tensor:
    """Zeros of `shape`, with `values` added at the places that `pick` picks."""
    whole = packed(tuple(shape))
    return Relay.apply(values, pick(whole), whole)


def _reshaped(x: Tensor, layout: Layout) -> Tensor:
    return become_view_of(Reshape.apply(x, layout), x)


@lru_cache(maxsize=4096)
def _resolve(old: Shape, strides: Shape, new: Shape) -> tuple[Shape, Shape | None]:
    """The new shape with its -1 filled in, and strides that read it without a copy, if there are any."""
    count, known = prod(old), prod(size for size in new if size != -1)
    if new.count(-1) > 1 or min(new, default=0) < -1 or (-1 in new and not known):
        raise RuntimeError(f"Cannot reshape to {new}: one size may be -1, if the others determine it.")
    shape = tuple(count // known if size == -1 else size for size in new)
    if prod(shape) != count:
        raise RuntimeError(f"Cannot reshape {old}, which has {count} elements, to {new}.")
    return shape, layouts.reshaped_strides(old, strides, shape)


@op
def view(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """The same elements in another shape, without a copy."""
    if sizes and isinstance(sizes[0], DType):
        raise NotImplementedError("view(dtype) is not supported. Use .to(dtype) to convert the values.")
    old, old_strides, offset = input._layout
    shape, strides = _resolve(old, old_strides, as_ints(sizes if size is None else size))
    if strides is None:
        raise RuntimeError(
            f"view: no strides read shape {old} with strides {old_strides} as {shape}. "
            "Use .reshape(...), which copies when it must."
        )
    return _reshaped(input, Layout(shape, strides, offset))


@op
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """Gives the same elements, in the same order, another shape, in which one size may be -1 to have it worked out.

    The result is a view if strides can express it, and otherwise a copy.
    """
    old, old_strides, offset = input._layout
    shape, strides = _resolve(old, old_strides, as_ints(sizes if shape is None else shape))
    if strides is None:
        return Reshape.apply(input.contiguous(), packed(shape))
    return _reshaped(input, Layout(shape, strides, offset))


@op
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the dimensions from `start_dim` to `end_dim` into one: (2, 3, 4) gives (24,), or from 1 on (2, 12)."""
    shape = input._layout.shape
    start, end = axis(start_dim, len(shape)), axis(end_dim, len(shape)) + 1
    if start >= end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}.")
    return reshape(input, (*shape[:start], prod(shape[start:end]), *shape[end:]))


@op
def ravel(input: Tensor) -> Tensor:
    """Lays all the elements out as one contiguous vector, row by row. It copies unless the input is contiguous."""
    return flatten(input.contiguous())


@op
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Views one dimension as several: (2, 12), with dimension 1 split into (3, 4), gives (2, 3, 4)."""
    shape, dim = input._layout.shape, axis(dim, input.ndim)
    sizes, _ = _resolve(shape[dim : dim + 1], (1,), as_ints(sizes))
    return view(input, (*shape[:dim], *sizes, *shape[dim + 1 :]))


@op
def squeeze(input: Tensor, dim: int | Sequence[int] | None = None, *more: int) -> Tensor:
    """Views the tensor without its dimensions of size 1, or without those among `dim`: (1, 3, 1) gives (3,)."""
    shape, strides, offset = input._layout
    dims = range(len(shape)) if dim is None else axes(as_ints((dim, *more)), len(shape))
    kept = [d for d, size in enumerate(shape) if size != 1 or d not in dims]
    return _reshaped(input, Layout(tuple(shape[d] for d in kept), tuple(strides[d] for d in kept), offset))


@op
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Views the tensor with a new dimension of size 1 at `dim`: (3,) gives (1, 3) for dim 0, and (3, 1) for dim 1."""
    return _reshaped(input, layouts.unsqueezed(input._layout, axis(dim, len(input._layout.shape) + 1)))


@op
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Views the tensor with its dimensions in a new order: (2, 3, 4) permuted by (2, 0, 1) gives (4, 2, 3)."""
    dims = as_ints(order if dims is None else dims)
    if len(dims) != input.ndim:
        raise RuntimeError(f"permute: {dims} must name each of the tensor's {input.ndim} dimensions.")
    return become_view_of(Permute.apply(input, axes(dims, input.ndim)), input)


@lru_cache(maxsize=1024)
def _swapped(ndim: int, dim0: int, dim1: int) -> Shape:
    first, second = axis(dim0, ndim), axis(dim1, ndim)
    return tuple(second if dim == first else first if dim == second else dim for dim in range(ndim))


@op
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Views the tensor with two dimensions swapped.

    Only their sizes and strides change places, and no element moves.
    """
    return become_view_of(Permute.apply(input, _swapped(len(input._layout.shape), dim0, dim1)), input)


@op
def reverse_dims(x: Tensor) -> Tensor:
    return become_view_of(Permute.apply(x, _REVERSED[len(x._layout.shape)]), x)


@op
def t(input: Tensor) -> Tensor:
    """Views a matrix with its rows as columns, so (m, n) gives (n, m). A vector keeps its shape."""
    if input.ndim > 2:
        raise RuntimeError(f"t() is for matrices, and this has {input.ndim} dimensions. Use transpose or .mT.")
    return transpose(input, 0, -1)


@op
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """Views the tensor with dimension `source` moved to `destination`. The others keep their order."""
    sources, destinations = axes(source, input.ndim), axes(destination, input.ndim)
    if len(sources) != len(destinations):
        raise RuntimeError(f"movedim: {source} and {destination} must name equally many dimensions.")
    moved = dict(zip(destinations, sources))
    others = (dim for dim in range(input.ndim) if dim not in sources)
    return permute(input, [moved[dim] if dim in moved else next(others) for dim in range(input.ndim)])


moveaxis, swapaxes, swapdims = movedim, transpose, transpose


@op
def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Repeats dimensions of size 1 without copying. -1 keeps a size."""
    sizes, old = as_ints(sizes if size is None else size), input._layout.shape
    added = len(sizes) - len(old)
    shape = tuple(old[dim - added] if n == -1 and 0 <= added <= dim else n for dim, n in enumerate(sizes))
    return become_view_of(Expand.apply(input, shape), input)


@op
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Views the tensor in a larger shape. A dimension that is new, or had size 1, repeats by a stride of 0."""
    return expand(input, size)


def broadcast_shapes(*shapes: Any) -> layouts.Size:
    """Works out the shape that an elementwise op on these shapes would have: (3, 1) and (4,) give (3, 4)."""
    return layouts.Size(layouts.broadcast("broadcast_shapes", [layouts.checked_shape(as_ints([s])) for s in shapes]))


@op
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views all the tensors in their common broadcast shape. No element is copied."""
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(expand(x, shape) for x in tensors)


@op
def meshgrid(*tensors: Any, indexing: str | None = "ij") -> tuple[Tensor, ...]:
    """Views vectors as the coordinates of a grid: for a and b, it gives A[i, j] = a[i] and B[i, j] = b[j].

    With indexing="xy", the first two dimensions are swapped.
    """
    vectors = tensors if isinstance(tensors[0], Array) else tensors[0]
    if not vectors or indexing not in ("ij", "xy", None) or any(x.ndim > 1 for x in vectors):
        raise RuntimeError('meshgrid takes vectors, and indexing="ij" or "xy".')
    dims = list(range(len(vectors)))
    dims[:2] = dims[1::-1] if indexing == "xy" else dims[:2]
    shapes = [[x.numel() if other == dim else 1 for other in range(len(dims))] for x, dim in zip(vectors, dims)]
    return broadcast_tensors(*map(reshape, vectors, shapes))


def _at_least(ndim: int, tensors: tuple[Any, ...]) -> Any:
    """One tensor gives one. Several, or a list of them, give a tuple."""

    def widen(x: Tensor) -> Tensor:
        while x.ndim < ndim:
            x = unsqueeze(x, -1 if x.ndim == 2 else 0)
        return x

    given = tensors[0] if len(tensors) == 1 else tensors
    return widen(given) if isinstance(given, Array.result_class) else tuple(map(widen, given))


@op
def atleast_1d(*tensors: Any) -> Any:
    """Views each 0-d tensor as shape (1,), and returns the others as they are."""
    return _at_least(1, tensors)


@op
def atleast_2d(*tensors: Any) -> Any:
    """Views each tensor with at least two dimensions: () becomes (1, 1), and (n,) becomes (1, n)."""
    return _at_least(2, tensors)


@op
def atleast_3d(*tensors: Any) -> Any:
    """Views each tensor with at least three dimensions: (n,) becomes (1, n, 1), and (m, n) becomes (m, n, 1)."""
    return _at_least(3, tensors)


def size_along(op: str, x: Tensor, dim: int) -> tuple[int, int]:
    """`dim` counted from the front, and its size."""
    if not x._layout.shape:
        raise IndexError(f"{op} needs a tensor with at least one dimension, and this one is 0-d.")
    dim = axis(dim, len(x._layout.shape))
    return dim, x._layout.shape[dim]


def checked_index(index: int, size: int, dim: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"Index {index} is out of range for size {size} (dimension {dim}).")
    return as_int(index) % size


@op
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Views one slice along `dim`, without that dimension. For dim 1 that is input[:, index]."""
    dim, size = size_along("select", input, dim)
    index = checked_index(index, size, dim)
    return picked(input, lambda layout: layouts.selected(layout, dim, index))


@op
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Views `length` slices along `dim`, from `start` on. For dim 0 that is input[start : start + length]."""
    dim, size = size_along("narrow", input, dim)
    if getattr(start, "dtype", None) is bool_:
        raise TypeError("narrow starts at an index, not at a bool.")
    first = as_int(start) + (size if start < 0 else 0)
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"narrow: {length} elements from {start} do not fit in size {size} (dimension {dim}).")
    return picked(input, lambda layout: layouts.sliced(layout, dim, first, first + length, 1))


def diagonal_of(offset: int, dim1: int, dim2: int) -> Callable[[Layout], Layout]:
    """A step along a diagonal is a step down plus a step to the right."""

    def pick(layout: Layout) -> Layout:
        shape, strides, start = layout
        row, column = axes((dim1, dim2), len(shape))
        down, right = max(-as_int(offset), 0), max(offset, 0)
        length = max(min(shape[row] - down, shape[column] - right), 0)
        kept = [dim for dim in range(len(shape)) if dim not in (row, column)]
        return Layout(
            (*(shape[dim] for dim in kept), length),
            (*(strides[dim] for dim in kept), strides[row] + strides[column]),
            start + (down * strides[row] + right * strides[column] if length else 0),
        )

    return pick


@op
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Views the elements [i, i + offset] of dimensions `dim1` and `dim2`, which give way to one new last dimension."""
    return picked(input, diagonal_of(offset, dim1, dim2))


@op
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Every window of `size` along a dimension, `step` apart. Each lies along a new last dimension."""
    if input.ndim == 0:
        return unfold(unsqueeze(input, 0), dimension, size, step)[0]
    dim, length = size_along("unfold", input, dimension)
    if not 0 <= size <= length or step < 1:
        raise RuntimeError(f"unfold: cannot take windows of {size}, {step} apart, from size {length}.")
    return picked(input, lambda layout: layouts.windowed(layout, dim, size, step))


@op
def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """Views the storage through any layout: element (i, j) is at storage_offset + i * stride[0] + j * stride[1]."""
    offset = input._layout.offset if storage_offset is None else as_int(storage_offset)
    layout = Layout(layouts.checked_shape(as_ints(size)), as_ints(stride), offset)
    if len(size) != len(stride) or min((offset, *stride)) < 0:
        raise RuntimeError("as_strided needs one stride for each size, and no negative stride or offset.")
    room = input._storage.nbytes // input.dtype.itemsize
    if layouts.span(layout) and offset + layouts.span(layout) > room:
        raise RuntimeError(f"as_strided: {layout} reaches past the {room} elements of the storage.")
    return become_view_of(AsStrided.apply(input, layout), input)


def _take_layout(view: Callable[..., Tensor], x: Tensor, *args: Any) -> Tensor:
    """The tensor itself takes on the layout of `view(x, *args)`."""
    if x.requires_grad:
        raise NotImplementedError(f"{view.__name__}_ cannot be differentiated. Write x = x.{view.__name__}(...).")
    return repoint(x, view(x, *args))


@op
def squeeze_(input: Tensor, dim: int | Sequence[int] | None = None, *more: int, axis: Any = None) -> Tensor:
    """Like `squeeze`, but changes the shape of this very tensor. `axis` is NumPy's word for `dim`."""
    return _take_layout(squeeze, input, dim if axis is None else axis, *more)


@op
def unsqueeze_(input: Tensor, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    """Like `unsqueeze`, but changes the shape of this very tensor. `axis` is NumPy's word for `dim`."""
    return _take_layout(unsqueeze, input, dim if axis is None else axis)


@op
def t_(input: Tensor) -> Tensor:
    """Like `t`, but changes the shape and strides of this very tensor."""
    return _take_layout(t, input)


@op
def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Like `transpose`, but changes the shape and strides of this very tensor."""
    return _take_layout(transpose, input, dim0, dim1)
