"""Joining tensors, and cutting them apart. Each is the other's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import become_view_of
from ..core import dtypes, scalar
from ..core import layout as layouts
from ..core.array import Array, allocate, restrided
from ..core.device import same_device
from ..core.elementwise import elementwise
from ..core.layout import as_int
from ..core.limits import MOST_PIECES, checked_count
from .calling import op
from .views import atleast_1d, atleast_2d, atleast_3d, size_along

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "cat", "chunk", "column_stack", "concat", "concatenate", "dsplit", "dstack", "hsplit", "hstack", "split",
    "stack", "tensor_split", "unbind", "vsplit", "vstack",
]  # fmt: skip


def _pieces(x: Tensor, dim: int, sizes: Sequence[int]) -> tuple[Tensor, ...]:
    bounds = pairwise(accumulate(sizes, initial=0))
    return tuple(restrided(x, layouts.sliced(x._layout, dim, start, stop, 1)) for start, stop in bounds)


class Cat(BuiltIn):
    """y is the inputs side by side, so each gets its own piece of dy."""

    @staticmethod
    def forward(ctx: Context, dim: int, *xs: Tensor) -> Tensor:
        ctx.dim, ctx.sizes = dim, [x._layout.shape[dim] for x in xs]
        shape = list(xs[0]._layout.shape)
        shape[dim] = sum(ctx.sizes)
        dtype = reduce(dtypes.promote_types, [x.dtype for x in xs])
        y = allocate(tuple(shape), dtype, same_device("cat", [x.device for x in xs]))
        for x, piece in zip(xs, _pieces(y, dim, ctx.sizes)):
            elementwise(scalar.copy, x, out=piece)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        return None, *split(dy, ctx.sizes, ctx.dim)


class Split(BuiltIn):
    """The results are pieces of x, so dx is their gradients side by side."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int, sizes: Sequence[int]) -> tuple[Tensor, ...]:
        ctx.dim = dim
        return _pieces(x, dim, sizes)

    @staticmethod
    def backward(ctx: Context, *dys: Tensor) -> Tensor:
        return cat(dys, ctx.dim)


def _check_list(op: str, tensors: Any) -> None:
    if not isinstance(tensors, (list, tuple)) or not all(isinstance(x, Array) for x in tensors):
        raise TypeError(f"{op} takes a list of tensors, as in te.{op}([a, b]).")
    if not tensors:
        raise ValueError(f"{op} needs at least one tensor.")


@op
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors end to end along a dimension that they have: (2, 3) and (4, 3) give (6, 3) for dim 0."""
    _check_list("cat", tensors)
    model = next((x for x in tensors if x.shape != (0,)), None)  # An empty vector may be joined to anything.
    if model is None:
        return Cat.apply(0, *tensors)
    dim, _ = size_along("cat", model, dim)
    before, after = model.shape[:dim], model.shape[dim + 1 :]
    tensors = [x.reshape(*before, 0, *after) if x.shape == (0,) else x for x in tensors]
    for position, x in enumerate(tensors):
        if x.ndim != model.ndim or (x.shape[:dim], x.shape[dim + 1 :]) != (before, after):
            raise RuntimeError(
                f"cat: tensor {position} has shape {tuple(x.shape)}, and another {tuple(model.shape)}. "
                f"They may differ only in dimension {dim}."
            )
    return Cat.apply(dim, *tensors)


concat = concatenate = cat


@op
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dimension: four of (2, 3) give (4, 2, 3) for dim 0."""
    _check_list("stack", tensors)
    for position, x in enumerate(tensors):
        if x._layout.shape != tensors[0]._layout.shape:
            raise RuntimeError(
                f"stack needs tensors of one shape: the first is {tuple(tensors[0].shape)}, and tensor {position} "
                f"is {tuple(x.shape)}. Pad them, or use cat."
            )
    return Cat.apply(layouts.axis(dim, tensors[0].ndim + 1), *[x.unsqueeze(dim) for x in tensors])


@op
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors side by side, along dimension 1, and vectors end to end."""
    _check_list("hstack", tensors)
    return cat(atleast_1d(tensors), int(tensors[0].ndim > 1))


@op
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors one below another, along dimension 0, with each vector as one row: three of (n,) give (3, n)."""
    return cat(atleast_2d(tensors), 0)


@op
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors in depth, along dimension 2: three matrices of (m, n) give (m, n, 3)."""
    return cat(atleast_3d(tensors), 2)


@op
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors side by side, with each vector as one column: three of (n,) give (n, 3)."""
    return cat([x.reshape(x.numel(), 1) if x.ndim < 2 else x for x in tensors], 1)


@op
def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of equal size, with a shorter last one, or of the sizes listed."""
    dim, size = size_along("split", tensor, dim)
    sizes = split_size_or_sections
    if not isinstance(sizes, Sequence):
        checked_count("split's number of pieces", size // max(as_int(sizes), 1), 0, MOST_PIECES)
        sizes = [min(sizes, size - start) for start in range(0, size, sizes)] if sizes > 0 and size else [0]
    if sum(sizes) != size or min(sizes, default=0) < 0:
        raise RuntimeError(f"split: cannot cut size {size} (dimension {dim}) into {split_size_or_sections}.")
    return tuple(become_view_of(piece, tensor) for piece in Split.apply(tensor, dim, layouts.as_ints(sizes)))


@op
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts along `dim` into views of ceil(size / chunks) each. The last may be smaller, and there may be fewer."""
    if chunks < 1:
        raise RuntimeError(f"chunk needs a positive number of chunks, not {chunks}.")
    _, size = size_along("chunk", input, dim)
    return split(input, -(-size // chunks) if size else [0] * checked_count("chunks", chunks, 1, MOST_PIECES), dim)


@op
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Returns a view of each slice along `dim`, without that dimension. It undoes `stack`."""
    size = checked_count("unbind's number of pieces", size_along("unbind", input, dim)[1], 0, MOST_PIECES)
    return tuple(piece.squeeze(dim) for piece in split(input, [1] * size, dim))


@op
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts into so many nearly equal pieces, or at the indices listed."""
    dim, size = size_along("tensor_split", input, dim)
    cuts = indices_or_sections.tolist() if hasattr(indices_or_sections, "tolist") else indices_or_sections
    if isinstance(cuts, Sequence):
        return tuple(input[(slice(None),) * dim + (slice(*bounds),)] for bounds in pairwise([0, *cuts, size]))
    if cuts < 1:
        raise RuntimeError(f"tensor_split needs a positive number of pieces, not {cuts}.")
    checked_count("tensor_split's number of pieces", cuts, 1, MOST_PIECES)
    return split(input, [size // cuts + (piece < size % cuts) for piece in range(cuts)], dim)


def _split_evenly(x: Tensor, indices_or_sections: Any, dim: int) -> tuple[Tensor, ...]:
    dim, size = size_along("split", x, dim)
    if isinstance(indices_or_sections, int) and (indices_or_sections < 1 or size % indices_or_sections):
        raise RuntimeError(f"Size {size} does not divide into {indices_or_sections} pieces. Use tensor_split.")
    return tensor_split(x, indices_or_sections, dim)


@op
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Cuts between rows, along dimension 0: into so many equal views, or at each index of a list."""
    return _split_evenly(input, indices_or_sections, 0)


@op
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Cuts between columns, or along a vector: into so many equal views, or at each index of a list."""
    return _split_evenly(input, indices_or_sections, 1 if input.ndim > 1 else 0)


@op
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Cuts in depth, along dimension 2: into so many equal views, or at each index of a list."""
    return _split_evenly(input, indices_or_sections, 2)
