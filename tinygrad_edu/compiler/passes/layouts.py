"""Part of pass 1, on a GPU: store each temporary in the order in which it is used, so that transposing copies vanish.

A convolution works with the channels last, and hands its result back with them first, as the program expects. But only
kernels see a temporary, and generated ones follow any strides. So the norm and the activation between two convolutions
can keep the channels last as well, and the copies on either side of them are then no longer needed.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from math import prod
from typing import Any

from ...core.elementwise import order_dimensions
from ...core.layout import Layout, packed
from ..ir import SMALL, Buffer, Kernel, Step, View
from .loops import reshaped, seen_through
from .programs import is_copy


def choose_layouts(step: Step) -> Step:
    kernels, settled = list(step.kernels), {value.buffer for value in step.kept}
    users: dict[Buffer, set[int]] = defaultdict(set)
    for at, kernel in enumerate(kernels):
        for view in filter(None, (kernel.out, *kernel.views)):
            users[view.value.buffer].add(at)

    def is_free(buffer: Buffer) -> bool:
        is_generated = all(kernels[at].primitive == "fused" for at in users[buffer])
        return buffer.kind == "temporary" and buffer.nbytes > SMALL and buffer not in settled and is_generated

    def move(old: View, new: Layout) -> None:
        buffer = old.value.buffer
        changed: dict[int, Any] = {at: _following(kernels[at], old, new) for at in users[buffer]}
        if all(changed.values()):
            settled.add(buffer)
            for at, kernel in changed.items():
                kernels[at] = kernel

    for at in range(len(kernels)):  # What is copied into a layout that is fixed may as well be made in that layout.
        kernel = kernels[at]
        if kernel.out and kernel.is_map and is_copy(kernel.args[0]) and kernel.views:
            (source,) = kernel.views
            if source.is_whole and is_free(source.value.buffer) and not is_free(kernel.out.value.buffer):
                shape, strides, _ = kernel.out.layout
                move(source, packed(shape, order_dimensions(shape, [strides])))
    for at in range(len(kernels)):  # Any other result takes the order of its largest operands.
        kernel = kernels[at]
        if kernel.out and kernel.is_plain and is_free(kernel.out.value.buffer):
            shape, strides, _ = kernel.out.layout
            kept = [dim for dim, stride in enumerate(strides) if stride]  # A reduction has none along the rest.
            sizes = tuple(shape[dim] for dim in kept)
            by_size = sorted(kernel.views, key=_spread, reverse=True)
            large = [x.layout.strides for x in by_size if _spread(x) >= prod(sizes)]
            old = kernel.out._replace(layout=Layout(sizes, tuple(strides[dim] for dim in kept)))
            new = packed(sizes, order_dimensions(sizes, [tuple(each[dim] for dim in kept) for each in large]))
            if large and old.is_whole and new != old.layout:
                move(old, new)
    return Step(kernels, step.results)


def _spread(view: View) -> int:
    """Its elements, without those that it repeats."""
    return prod(size for size, stride in zip(*view.layout[:2]) if stride)


def _following(kernel: Kernel, old: View, new: Layout) -> Kernel | None:
    """The kernel, once each element of a buffer has moved from its place in `old` to that in `new`."""
    everything: list[Any] = [kernel.out, *kernel.args]
    views = [at for at, x in enumerate(everything) if isinstance(x, View)]
    for at in (at for at in views if everything[at].value.buffer is old.value.buffer):
        found = seen_through(everything[at].layout, old.layout, [new])
        if found is None or everything[at].dtype.itemsize != old.dtype.itemsize:
            return None
        shape, (layout,) = found
        for other in views:
            if (split := layout if other == at else reshaped(everything[other].layout, shape)) is None:
                return None
            everything[other] = everything[other]._replace(layout=split)
    return replace(kernel, out=everything[0], args=tuple(everything[1:]))
