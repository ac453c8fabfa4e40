"""Part of pass 1: where tensors are joined only to be converted, convert each piece on its way into the whole.

A rotary embedding ends in `cat([a, b], -1).to(bfloat16)`. Fusion cannot merge the pieces into the conversion, since
each writes only a part of what that reads. Without this, the whole would be stored in float32 first.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..ir import Buffer, Kernel, Step, Value, View
from .programs import is_conversion, is_copy


def convert_pieces(step: Step) -> Step:
    kernels, kept = dict(enumerate(step.kernels)), {value.buffer for value in step.kept}
    writers: dict[Buffer, list[int]] = defaultdict(list)
    readers: dict[Buffer, list[int]] = defaultdict(list)
    for at, kernel in kernels.items():
        for view in kernel.views:
            readers[view.value.buffer].append(at)
        if kernel.out:
            writers[kernel.out.value.buffer].append(at)

    for at, kernel in enumerate(step.kernels):
        if not (kernel.out and kernel.is_plain and kernel.is_map and kernel.views and is_conversion(kernel.args[0])):
            continue
        (whole,), result = kernel.views, kernel.out
        buffer = whole.value.buffer
        places = writers[buffer]
        is_private = buffer.kind == "temporary" and buffer not in kept and readers[buffer] == [at]
        if not (is_private and whole.is_whole and whole.layout == result.layout and len(places) > 1):
            continue
        if places[-1] < at and all(_copies_into(kernels.get(place), whole) for place in places):
            before: Value | None = None
            for place in places:
                piece = kernels[place]
                value = result.value if place == places[-1] else Value(result.value.buffer)
                out = View(value, piece.out.layout, result.dtype)  # type: ignore[union-attr]
                kernels[place] = replace(piece, out=out, args=(kernel.args[0], *piece.args[1:]), replaces=before)
                before = value
            del kernels[at]
    return Step(list(kernels.values()), step.results)


def _copies_into(piece: Kernel | None, whole: View) -> bool:
    if not (piece and piece.out and piece.is_map and piece.views):
        return False
    return is_copy(piece.args[0]) and piece.out.dtype is whole.dtype and piece.out.value.buffer is whole.value.buffer
