"""The arithmetic of strides that lets one kernel's loops run inside another's."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.layout import MAX_DIMS, Layout, merged, reshaped_strides


def fewest_loops(layouts: Sequence[Layout]) -> list[Layout]:
    shape, strides = merged(layouts[0].shape, [layout.strides for layout in layouts])
    return [Layout(shape, steps, layout.offset) for layout, steps in zip(layouts, strides)]


def seen_through(
    read: Layout, written: Layout, others: Sequence[Layout]
) -> tuple[tuple[int, ...], list[Layout]] | None:
    """One kernel fills a buffer by `written`, while it walks `others`. A second reads that buffer by `read`.

    Returns how the second would have to walk the `others` to meet the same elements, and the shape that this takes:
    that of `read`, with some dimensions split. Returns None if strides cannot say it.
    """
    order = sorted(range(len(written.shape)), key=lambda dim: -written.strides[dim])
    sizes, (places, *steps) = merged(
        tuple(written.shape[dim] for dim in order),
        [tuple(layout.strides[dim] for dim in order) for layout in (written, *others)],
    )
    # A place in the buffer is a number whose digits are the writer's indices. Each loop of the reader must move one.
    first = [read.offset // place % size if place else 0 for size, place in zip(sizes, places)]
    last = list(first)
    loops: list[tuple[int, int, int]] = []  # The size of each, its digit, and by how much it moves that.
    for count, stride in zip(reversed(read.shape), reversed(read.strides)):
        while count > 1:
            digit = next((digit for digit, place in enumerate(places) if 0 < place <= stride), 0)
            move, rest = divmod(stride, places[digit] or 1)
            size = count if (count - 1) * move < sizes[digit] else sizes[digit] // move
            last[digit] += (size - 1) * move
            if rest or size < 2 or count % size or last[digit] >= sizes[digit]:
                return None
            loops.insert(0, (size, digit, move))
            count, stride = count // size, stride * size
    if len(loops) > MAX_DIMS:
        return None
    shape = tuple(size for size, _, _ in loops)
    return shape, [
        Layout(
            shape,
            tuple(step[digit] * move for _, digit, move in loops),
            layout.offset + sum(index * stride for index, stride in zip(first, step)),
        )
        for layout, step in zip(others, steps)
    ]


def reshaped(layout: Layout, shape: tuple[int, ...]) -> Layout | None:
    strides = reshaped_strides(layout.shape, layout.strides, shape)
    return None if strides is None else Layout(shape, strides, layout.offset)
