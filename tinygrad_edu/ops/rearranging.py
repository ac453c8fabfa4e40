"""Copies with the elements reversed, rotated or repeated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..core import primitives
from ..core.array import restrided
from ..core.layout import Layout, Shape, as_ints, axes, axis
from .calling import op
from .creation import arange
from .gathering import selected_by
from .joining import cat
from .sorting import searchsorted
from .views import meshgrid, size_along

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["cartesian_prod", "flip", "fliplr", "flipud", "repeat_interleave", "roll", "rot90", "tile"]


class Flip(BuiltIn):
    """y is x reversed, so dx is dy reversed."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dims: Shape) -> Tensor:
        ctx.dims = dims
        shape, strides, offset = x._layout
        # Kernels can follow a negative stride. Users' tensors never have one, so this view is copied at once.
        last = offset + sum((size - 1) * strides[dim] for dim, size in enumerate(shape) if dim in dims)
        backwards = tuple(-stride if dim in dims else stride for dim, stride in enumerate(strides))
        return primitives.pack(restrided(x, Layout(shape, backwards, last)))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return Flip.apply(dy, ctx.dims)


@op
def flip(input: Tensor, dims: Any, *more: int) -> Tensor:
    """Reverses the order of the elements along each of `dims`. The result is a copy, and not a view."""
    return Flip.apply(input, axes(as_ints((dims, *more)), input.ndim))


@op
def fliplr(input: Tensor) -> Tensor:
    """Mirrors left and right, by reversing dimension 1."""
    return flip(input, 1)


@op
def flipud(input: Tensor) -> Tensor:
    """Mirrors top and bottom, by reversing dimension 0."""
    return flip(input, size_along("flipud", input, 0)[0])


@op
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns by k right angles in the plane of two dimensions. For a matrix that is anticlockwise."""
    if len(dims) != 2:
        raise RuntimeError(f"rot90 turns in the plane of two dimensions, not of {tuple(dims)}.")
    first, second = axes(dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


@op
def roll(input: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    """Shifts the elements along `dims`, and those that fall off one end come in at the other.

    Without `dims`, it shifts the flattened tensor and gives that its shape back.
    """
    shifts, dims = as_ints([shifts]), as_ints([() if dims is None else dims])
    if not dims:
        return roll(input.flatten(), shifts, 0).reshape(input.shape)
    if len(shifts) != len(dims):
        raise RuntimeError(f"roll needs one shift for each dimension, not {shifts} for {dims}.")
    for shift, dim in zip(shifts, dims):
        size = input.size(dim)
        moved = shift % max(size, 1)
        input = cat(input.split([size - moved, moved], dim)[::-1], dim)
    return input


def _repeat_along(x: Tensor, dim: int, times: int, *, each_element: bool) -> Tensor:
    new = dim + each_element
    shape = list(x.shape)
    repeated = x.unsqueeze(new).expand(*shape[:new], times, *shape[new:])
    shape[dim] *= times
    return repeated.clone(memory_format="contiguous_format").view(shape)


@op
def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """The whole tensor, so many times along each dimension."""
    times = as_ints(repeats)
    if len(times) < input.ndim or min(times, default=0) < 0:
        raise RuntimeError(f"repeat needs a count of 0 or more for each of {input.ndim} dimensions, not {times}.")
    y = input.reshape((1,) * (len(times) - input.ndim) + input._layout.shape)
    for dim, count in enumerate(times):
        y = y if count == 1 else _repeat_along(y, dim, count, each_element=False)
    return y.clone() if y._storage is input._storage else y


@op
def tile(input: Tensor, dims: Any, *more: int) -> Tensor:
    """Repeats the whole tensor so many times along each dimension: (2, 3) tiled by (2, 2) gives (4, 6)."""
    times = as_ints((dims, *more))
    return repeat(input, (1,) * (input.ndim - len(times)) + times)


@op
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each element so many times: the same for all, or a count for each."""
    if repeats is None:
        input, repeats = arange(len(input), device=input.device), input
    if dim is None or not input.ndim:
        input, dim = input.flatten(), 0
    dim = axis(dim, input.ndim)
    if isinstance(repeats, int) or repeats.numel() == 1:
        y = _repeat_along(input, dim, int(repeats), each_element=True)
    elif repeats.shape != (input.shape[dim],) or (repeats < 0).any():
        raise RuntimeError(f"repeat_interleave needs one count, or {input.shape[dim]}, and none below 0.")
    else:
        places = arange(int(repeats.sum()), device=input.device)
        y = selected_by(input, dim, searchsorted(repeats.cumsum(0), places, right=True))
    if output_size not in (None, y.shape[dim]):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the counts add up to {y.shape[dim]}.")
    return y


@op
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Lists every way to pick one element from each vector, one way a row: (m,) and (n,) give (m * n, 2)."""
    return tensors[0] if len(tensors) == 1 else cat([grid.reshape(grid.numel(), 1) for grid in meshgrid(tensors)], 1)
