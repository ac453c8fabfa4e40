"""The layout of sliding windows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import layout as layouts
from ...core.layout import Layout
from ..exercise import Socket, Wrong
from ._comparing import random_shape

HINTS = (
    "Inside a window, a step goes to the next element along `dim`. So the new last stride is the old one of `dim`.",
    "From one window to the next is `step` elements along `dim`. Append to the lists before you change that stride.",
    "The first window starts at 0, and none may start after `shape[dim] - size`. Count both ends.",
)


def solution(shape: list[int], strides: list[int], dim: int, size: int, step: int) -> Any:
    shape.append(size)
    strides.append(strides[dim])
    shape[dim] = (shape[dim] - size) // step + 1
    strides[dim] *= step
    return shape, strides


def _layout(part: Callable[..., Any], layout: Layout, *window: int) -> Layout:
    answer = part(list(layout.shape), list(layout.strides), *window)
    if not (isinstance(answer, (tuple, list)) and len(answer) == 2):
        raise Wrong(f"Return two things, `shape, strides`, not {answer!r}.")
    return Layout(tuple(answer[0]), tuple(answer[1]), layout.offset)


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    shape = tuple(size + 4 for size in random_shape(random, int(random.integers(1, 4))))
    given = layouts.packed(shape, tuple(random.permutation(len(shape)).tolist()))
    dim, size, step = random.integers((0, 2, 1), (len(shape), 6, 4)).tolist()
    found, wanted = _layout(part, given, dim, size, step), layouts.windowed(given, dim, size, step)
    for name, got, right in zip(Layout._fields, found, wanted):
        if got != right or np.asarray(got).dtype.kind != "i":
            raise Wrong(
                f"With shape {given.shape} and strides {given.strides}, windows of {size}, {step} apart, along "
                f"dimension {dim} must give the {name} {right}, and yours gives {got}."
            )


def sockets(part: Callable[..., Any]) -> list[Socket]:
    own = layouts.windowed

    def windowed(layout: Layout, dim: int, size: int, step: int, dilation: int = 1) -> Layout:
        if dilation != 1:
            return own(layout, dim, size, step, dilation)
        found = _layout(part, layout, dim, size, step)
        # Kernels trust a layout, so even a wrong one must stay inside.
        if 0 not in found.shape and (
            min(*found.shape, *found.strides) < 0 or layouts.span(found) > layouts.span(layout)
        ):
            raise IndexError(f"Your windows, {found}, reach outside the storage.")
        return found

    return [(layouts, "windowed", windowed)]
