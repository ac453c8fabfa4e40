"""Layout: where each element of a tensor lies in its storage.

Element (i, j, ...) is at `offset + i * strides[0] + j * strides[1] + ...`, counted in elements. A slice,
transpose, reshape or broadcast changes only those numbers, so this file is arithmetic and touches no data.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from tinygrad_edu_kernels.table import replaceable

MAX_DIMS = 8  # Kernels receive shapes and strides in arrays of this fixed length.

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A shape, as users see it."""

    def numel(self) -> int:
        return prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if isinstance(key, slice) else item

    def __add__(self, other: Any) -> Size:
        return Size((*self, *other))

    def __repr__(self) -> str:
        return f"te.Size({list(self)})"


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0


def checked_shape(shape: Iterable[int]) -> Shape:
    shape = tuple(shape)
    if len(shape) > MAX_DIMS:
        raise RuntimeError(
            f"A tensor has at most {MAX_DIMS} dimensions, and shape {shape} has {len(shape)}. "
            "Merge some with reshape or flatten."
        )
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Shape {shape} has a negative size.")
    return shape


def as_ints(values: Sequence[Any]) -> Shape:
    """Reads both `f(2, 3)` and `f((2, 3))`."""
    if len(values) == 1:
        if type(only := values[0]) is int:
            return (only,)
        values = only if isinstance(only, (tuple, list)) else values
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"Expected whole numbers, but got {tuple(values)}. Use // or int(...).") from None


def as_int(value: Any) -> int:
    """Unlike `int`, it does not cut 2.5 to 2."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"Expected a whole number, but got {value!r:.60}. Use // or int(...).") from None


def axis(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-d tensor accepts 0 and -1."""
    limit = ndim or 1
    if not -limit <= dim < limit:
        raise IndexError(f"Dimension {dim} is out of range: it must lie between {-limit} and {limit - 1}.")
    return as_int(dim) % limit


def axes(dims: Any, ndim: int) -> Shape:
    found = tuple([axis(dim, ndim) for dim in dims]) if hasattr(dims, "__iter__") else (axis(dims, ndim),)
    if len(set(found)) < len(found):
        raise RuntimeError(f"The dimensions {dims} name one dimension twice.")
    return found


@lru_cache(maxsize=4096)
def packed(shape: Shape, order: Shape | None = None) -> Layout:
    """The layout with no gaps. `order` lists the dimensions from slowest to fastest; the default is row-major."""
    if order == tuple(range(len(shape))):
        return packed(shape)  # The same object, which is quicker to recognise than an equal one.
    strides, step = [0] * len(checked_shape(shape)), 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return Layout(tuple(shape), tuple(strides))


@lru_cache(maxsize=4096)
def spread_over(shape: Shape, dims: Shape) -> Shape:
    """The strides at which each element of `shape` finds its total, in the row-major result of reducing `dims`."""
    strides = packed(tuple(1 if dim in dims else size for dim, size in enumerate(shape))).strides
    return tuple(0 if dim in dims else stride for dim, stride in enumerate(strides))


def is_contiguous(layout: Layout) -> bool:
    wanted = packed(layout.shape).strides
    if layout.strides == wanted or 0 in layout.shape:
        return True
    return all(size == 1 or stride == want for size, stride, want in zip(layout.shape, layout.strides, wanted))


def span(layout: Layout) -> int:
    """How many elements of storage lie from the first element to the last, both included."""
    if 0 in layout.shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(layout.shape, layout.strides))


def tangled_dims(layout: Layout) -> list[int]:
    """Dimensions among which two indices may reach one element; none if every element has its own place."""
    reach, inner = 0, []
    for dim in sorted(range(len(layout.shape)), key=lambda dim: layout.strides[dim]):
        if layout.shape[dim] > 1:
            inner.append(dim)
            if layout.strides[dim] <= reach:
                return inner
            reach += (layout.shape[dim] - 1) * layout.strides[dim]
    return []


@replaceable
@lru_cache(maxsize=4096)
def permuted(layout: Layout, dims: Shape) -> Layout:
    shape, strides, offset = layout
    return Layout(tuple([shape[dim] for dim in dims]), tuple([strides[dim] for dim in dims]), offset)


@replaceable
def sliced(layout: Layout, dim: int, start: int, stop: int, step: int) -> Layout:
    """Keeps `range(start, stop, step)` of one dimension: start later, and take longer steps."""
    shape, strides = list(layout.shape), list(layout.strides)
    offset = layout.offset + start * strides[dim]
    shape[dim] = len(range(start, stop, step))
    strides[dim] *= step
    return Layout(tuple(shape), tuple(strides), offset)


@lru_cache(maxsize=4096)
def selected(layout: Layout, dim: int, index: int) -> Layout:
    """Keeps one position of a dimension, and drops that dimension."""
    shape, strides, offset = layout
    return Layout(shape[:dim] + shape[dim + 1 :], strides[:dim] + strides[dim + 1 :], offset + index * strides[dim])


def unsqueezed(layout: Layout, dim: int) -> Layout:
    shape, strides, offset = layout
    stride = shape[dim] * strides[dim] if dim < len(shape) else 1
    return Layout(checked_shape((*shape[:dim], 1, *shape[dim:])), (*strides[:dim], stride, *strides[dim:]), offset)


@replaceable
@lru_cache(maxsize=4096)
def windowed(layout: Layout, dim: int, size: int, step: int, dilation: int = 1) -> Layout:
    """Sliding windows: `dim` counts them, and a new last dimension walks through one. They may overlap."""
    starts = sliced(layout, dim, 0, layout.shape[dim] - dilation * (size - 1), step)
    return Layout(
        checked_shape((*starts.shape, size)), (*starts.strides, layout.strides[dim] * dilation), starts.offset
    )


@replaceable
@lru_cache(maxsize=4096)
def expanded(layout: Layout, shape: Shape) -> Layout:
    """Broadcasts to `shape`. A stride of 0 reads the same element again and again."""
    added = len(checked_shape(shape)) - len(layout.shape)
    if added < 0 or any(old not in (1, new) for old, new in zip(layout.shape, shape[added:])):
        raise RuntimeError(
            f"Cannot broadcast {layout.shape} to {shape}. Lined up from the right, each size must match or be 1."
        )
    kept = [stride if old == new else 0 for old, new, stride in zip(layout.shape, shape[added:], layout.strides)]
    return Layout(shape, (0,) * added + tuple(kept), layout.offset)


@lru_cache(maxsize=4096)
def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides that read the same elements in the same order as `new_shape`, or None if only a copy can."""
    if 0 in shape or not shape:
        return packed(new_shape).strides
    sizes, (steps,) = merged(shape, [strides])
    runs = list(zip(sizes, steps))  # Stretches that a single stride walks. A new dimension must fit in one.
    new_strides, left, stride = [], 1, 1
    for size in reversed(checked_shape(new_shape)):
        if left == 1 and size > 1:
            left, stride = runs.pop()
        if left % size:
            return None
        new_strides.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(new_strides))


def merged(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, tuple[Shape, ...]]:
    """The fewest loops that visit several arrays of one shape in the same order.

    Two neighbouring dimensions are one loop if, in every array, a step of the outer is a full run of the inner.
    """
    sizes: list[int] = []
    steps: list[Shape] = []
    for size, *step in zip(shape, *strides):
        if size == 1:
            continue
        if sizes and all(outer == size * inner for outer, inner in zip(steps[-1], step)):
            size *= sizes.pop()
            steps.pop()
        sizes.append(size)
        steps.append(tuple(step))
    return (tuple(sizes), tuple(zip(*steps))) if sizes else ((1,), ((0,),) * len(strides))


def cut(shape: Shape, strides: Shape, counts: Shape) -> tuple[tuple[Shape, Shape], ...]:
    """Groups neighbouring dimensions, so that the groups have `counts` elements. Returns their sizes and strides."""
    sizes, (steps,) = merged(shape, [strides])
    left, groups = list(zip(sizes, steps)), []
    for count in reversed(counts):
        group: list[tuple[int, int]] = []
        while count > 1:
            size, stride = left.pop()
            if size > count:
                left.append((size // count, stride * count))
            group.insert(0, (min(size, count), stride))
            count //= min(size, count)
        groups.append((tuple(size for size, _ in group) or (1,), tuple(stride for _, stride in group) or (0,)))
    return tuple(reversed(groups))


def broadcast(op: str, shapes: Sequence[Shape]) -> Shape:
    """The shape that all of `shapes` stretch to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim in range(-len(shape), 0):
            if result[dim] == 1:
                result[dim] = shape[dim]
            elif shape[dim] not in (1, result[dim]):
                raise RuntimeError(
                    f"{op}: cannot broadcast {' with '.join(str(tuple(shape)) for shape in shapes)}: "
                    f"{result[dim]} != {shape[dim]} at dimension {dim}. "
                    "Lined up from the right, sizes must match or be 1; unsqueeze adds a 1."
                )
    return tuple(result)
