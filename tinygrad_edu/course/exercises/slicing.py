"""The layout of a slice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import layout as layouts
from ...core.layout import Layout
from ..exercise import Socket, Wrong
from ._comparing import random_shape

HINTS = (
    "Three things change: one size, one stride and the offset. `len(range(start, stop, step))` is one of them.",
    "The slice's first element is `start` steps along `dim`. How far into the storage is one such step?",
    "Move the offset before you change the stride: `start` counts the old steps, not the new ones.",
)


def solution(shape: list[int], strides: list[int], offset: int, dim: int, start: int, stop: int, step: int) -> Any:
    offset += start * strides[dim]
    shape[dim] = len(range(start, stop, step))
    strides[dim] *= step
    return shape, strides, offset


def _layout(part: Callable[..., Any], layout: Layout, *piece: int) -> Layout:
    answer = part(list(layout.shape), list(layout.strides), layout.offset, *piece)
    if not (isinstance(answer, (tuple, list)) and len(answer) == 3):
        raise Wrong(f"Return three things, `shape, strides, offset`, not {answer!r}.")
    return Layout(tuple(answer[0]), tuple(answer[1]), answer[2])


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    shape = tuple(size + 4 for size in random_shape(random, int(random.integers(1, 4))))
    given = layouts.packed(shape, tuple(random.permutation(len(shape)).tolist()))._replace(
        offset=int(random.integers(9))
    )
    dim = int(random.integers(len(shape)))
    start, stop = sorted(random.integers(0, shape[dim] + 1, 2).tolist())
    step = int(random.integers(1, 4))
    found, wanted = _layout(part, given, dim, start, stop, step), layouts.sliced(given, dim, start, stop, step)
    for name, got, right in zip(Layout._fields, found, wanted):
        if got != right or np.asarray(got).dtype.kind != "i":
            raise Wrong(
                f"With shape {given.shape}, strides {given.strides} and offset {given.offset}, slicing "
                f"{start}:{stop}:{step} of dimension {dim} must give the {name} {right}, and yours gives {got}."
            )


def sockets(part: Callable[..., Any]) -> list[Socket]:
    def sliced(layout: Layout, *piece: int) -> Layout:
        found = _layout(part, layout, *piece)
        end = layout.offset + layouts.span(layout)  # Kernels trust a layout, so even a wrong one must stay inside.
        if 0 not in found.shape and (min(found.offset, *found.strides) < 0 or found.offset + layouts.span(found) > end):
            raise IndexError(f"Your slice, {found}, reaches outside the storage.")
        return found

    return [(layouts, "sliced", sliced)]
