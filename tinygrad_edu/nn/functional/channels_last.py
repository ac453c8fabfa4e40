"""A convolution's three products with the channels last, which is how tensor cores want their 16-bit operands.

They are fed 16 bytes at a time. A window's row is a few pixels long and starts anywhere, but a pixel's channels are
many and aligned. So here the windows are the rows of a matrix whose columns go through each pixel's channels in turn.

Tensors keep the shape (batch, channels, ...) throughout, and only their strides change. Nothing here is recorded.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ..._tensor import Tensor
from ...autograd.inplace import is_recorded
from ...core import layout as layouts
from ...core import primitives, scalar
from ...core.array import allocate, restrided
from ...core.dispatch import backends
from ...core.elementwise import elementwise
from ...core.layout import Layout, Shape, is_contiguous, packed, permuted
from .windows import Windows

VECTOR, LINE = 8, 64  # Channels that a thread moves at once, and that the copy engine does.


def suits(x: Tensor, w: Tensor, groups: int) -> bool:
    is_plain = groups == 1 and x.dtype.is_narrow and x.dtype.itemsize == 2 and x.device is w.device
    is_empty = 0 in x._layout.shape or 0 in w._layout.shape
    return is_plain and not is_empty and backends[x.device].likes_channels_last and not is_recorded(x, w)


def _last(layout: Layout) -> Layout:
    return permuted(layout, (0, *range(2, len(layout.shape)), 1))


def _second(layout: Layout) -> Layout:
    return permuted(layout, (0, len(layout.shape) - 1, *range(1, len(layout.shape) - 1)))


def _pixels(x: Tensor) -> Tensor:
    """(batch, ..., channels), row-major and aligned."""
    view = restrided(x, _last(x._layout))
    is_aligned = not x._storage.borrowed and x._layout.offset % VECTOR == 0
    return view if is_aligned and is_contiguous(view._layout) else primitives.pack(view)


def laid_out(x: Tensor) -> Tensor:
    """The same shape and values, with the channels last in memory."""
    return restrided(pixels := _pixels(x), _second(pixels._layout))


def like(y: Tensor, x: Tensor) -> Tensor:
    """As in PyTorch, a result has its channels last only if the input has."""
    has_them_last = is_contiguous(_last(x._layout)) and not is_contiguous(x._layout)
    return y if has_them_last or is_contiguous(y._layout) else primitives.pack(y)


def _in_zeros(x: Tensor, shape: Shape, place: Layout) -> Tensor:
    """Row-major, with x at `place`."""
    if shape == x._layout.shape:
        return x if is_contiguous(x._layout) else primitives.pack(x)
    whole = primitives.full(shape, 0, x.dtype, x.device)
    elementwise(scalar.copy, x, out=restrided(whole, place))
    return whole


def _widened(x: Tensor, channels: int) -> Tensor:
    """With zeros for further channels, which are the last dimension."""
    shape = (*x._layout.shape[:-1], channels)
    return _in_zeros(x, shape, packed(shape)._replace(shape=x._layout.shape))


@lru_cache(maxsize=1024)
def _padding(images: Layout, windows: Windows) -> tuple[Layout, Shape, Layout, Layout]:
    """The part of the images that is not cropped, their padded shape, its place in there, and the windows."""
    count, *sizes, channels = images.shape
    shape = (count, *windows.padded_sizes(sizes), -(-channels // VECTOR) * VECTOR)
    place, view = layouts.sliced(packed(shape), len(shape) - 1, 0, channels, 1), packed(shape)
    for dim, (size, (before, after)) in enumerate(zip(sizes, windows.borders), 1):
        images = layouts.sliced(images, dim, max(-before, 0), size + min(after, 0), 1)
        place = layouts.sliced(place, dim, max(before, 0), max(before, 0) + images.shape[dim], 1)
    for dim, numbers in enumerate(zip(windows.size, windows.stride, windows.dilation), 1):
        view = layouts.windowed(view, dim, *numbers)
    last = len(shape) - 1
    return images, shape, place, permuted(view, (*range(last), *range(last + 1, 2 * last), last))


def _matrix_of_windows(x: Tensor, windows: Windows) -> Tensor:
    """A view of (batch, ..., a window's pixels, channels)."""
    kept, shape, place, view = _padding(_last(x._layout), windows)
    padded = _in_zeros(restrided(x, kept), shape, place)
    return restrided(padded, view._replace(offset=padded._layout.offset))


def _is_gathered(x: Tensor, windows: Windows) -> bool:
    return len(windows.size) == 2 and backends[x.device].gathers_windows(packed(_last(x._layout).shape), windows)


def _gathered_product(shape: Shape, x: Tensor, other: Tensor, windows: Windows, over_windows: bool) -> Tensor:
    images, out = _pixels(x), allocate(shape, x.dtype, x.device)
    with_every_stride = packed(images._layout.shape)._replace(offset=images._layout.offset)  # Of a size of 1 too.
    backends[x.device].matmul_windows(out, restrided(images, with_every_stride), other, windows, over_windows)
    return out


def _times_filters(x: Tensor, filters: Tensor, count: int, windows: Windows) -> Tensor:
    """(batch, ..., count), for so many `filters` of (..., a window's pixels, channels)."""
    batch, channels, *sizes = x._layout.shape
    counts, is_gathered = windows.counts("convolution", sizes), _is_gathered(x, windows)
    multiple, shape = LINE if is_gathered else VECTOR, (batch * prod(counts), count)
    rows = _widened(filters, -(-channels // multiple) * multiple)
    rows = primitives.pack(rows) if rows._storage.borrowed or rows._layout.offset % VECTOR else rows
    features = prod(rows._layout.shape) // count
    columns = restrided(rows, Layout((features, count), (1, features), rows._layout.offset))
    if is_gathered:
        y = _gathered_product(shape, x, columns, windows, False)
    else:
        y = primitives.matmul_views(_matrix_of_windows(x, windows), columns, shape)
    return restrided(y, packed((batch, *counts, count)))


def correlate(x: Tensor, w: Tensor, windows: Windows) -> Tensor:
    y = _times_filters(x, restrided(w, _last(w._layout)), w._layout.shape[0], windows)
    return restrided(y, _second(y._layout))


def correlate_over_uses(x: Tensor, dy: Tensor, windows: Windows) -> Tensor:
    """The gradient of the weight."""
    pixels, channels = _pixels(dy), x._layout.shape[1]
    count = pixels._layout.shape[-1]
    rows = Layout((prod(pixels._layout.shape[:-1]), count), (count, 1), pixels._layout.offset)
    is_gathered = count % VECTOR == 0 and _is_gathered(x, windows)
    multiple = LINE if is_gathered else VECTOR
    filters = packed((count, *windows.size, -(-channels // multiple) * multiple))
    shape = count, prod(filters.shape[1:])
    if is_gathered:
        dw = _gathered_product(shape, x, restrided(pixels, rows), windows, True)
    else:
        dw = primitives.matmul_views(restrided(pixels, permuted(rows, (1, 0))), _matrix_of_windows(x, windows), shape)
    return restrided(dw, _second(filters._replace(shape=(*filters.shape[:-1], channels))))


class _Phases(NamedTuple):
    """One direction of `spread`."""

    outputs: int  # Of each phase.
    taps: int  # Of each phase's filter.
    border: tuple[int, int]
    shift: int  # Where the weight begins, among zeros that make it `taps` strides long.
    used: range  # The phases that any weight reaches.

    @classmethod
    def of(cls, size: int, dy_size: int, span: int, stride: int, padding: int) -> _Phases:
        first, last, count = -((span - 1 - padding) // stride), (stride - 1 + padding) // stride, -(-size // stride)
        shift = last * stride - padding
        used = range(shift, shift + span) if first == last else range(stride)
        return cls(count, last - first + 1, (-first, count + last - dy_size), shift, used)


def spread(dy: Tensor, w: Tensor, windows: Windows, sizes: Sequence[int]) -> Tensor:
    """The gradient of the input, which collects from dy by a convolution with mirrored filters.

    With a stride of 2, even and odd pixels collect through different weights. Each such phase gets filters of its own,
    all of them run as one convolution, and their results are interleaved.
    """
    (batch, filters, *dy_sizes), channels, ndim = dy._layout.shape, w._layout.shape[1], len(sizes)
    ones, strides = (1,) * ndim, windows.stride
    paddings = [before for before, _ in windows.borders]
    ways = list(map(_Phases.of, sizes, dy_sizes, windows.spans, strides, paddings))
    mirrored = Windows(tuple(way.taps for way in ways), ones, ones, tuple(way.border for way in ways))
    if strides == ones:  # There is one phase, and its filters keep their gaps.
        mirrored = mirrored._replace(size=windows.size, dilation=windows.dilation)
    else:
        shape = (filters, channels, *(way.taps * stride for way, stride in zip(ways, strides)))
        place = packed(shape)
        for dim, (way, span, gap) in enumerate(zip(ways, windows.spans, windows.dilation), 2):
            place = layouts.sliced(place, dim, way.shift, way.shift + span, gap)
        w = _in_zeros(w, shape, place)

    (_, (of_filter, of_channel, *steps), offset), phases = w._layout, tuple(len(way.used) for way in ways)
    backwards = [-step * stride for step, stride in zip(steps, strides)]
    offset += sum(
        way.used.start * step - (taps - 1) * back
        for way, step, taps, back in zip(ways, steps, mirrored.size, backwards)
    )
    by_phase = Layout((*phases, channels, *mirrored.size, filters), (*steps, of_channel, *backwards, of_filter), offset)
    found = _times_filters(dy, restrided(w, by_phase), prod(phases) * channels, mirrored)
    if strides == ones:
        return restrided(found, _second(found._layout))

    whole = packed((batch, *(way.outputs * stride for way, stride in zip(ways, strides)), channels))
    of_image, *steps, _ = whole.strides
    place = Layout(
        (batch, *(way.outputs for way in ways), *phases, channels),
        (of_image, *(step * stride for step, stride in zip(steps, strides)), *steps, 1),
        sum(way.used.start * step for way, step in zip(ways, steps)),
    )
    dx = (
        allocate(whole.shape, dy.dtype, dy.device)
        if phases == strides
        else primitives.full(whole.shape, 0, dy.dtype, dy.device)
    )
    elementwise(scalar.copy, restrided(found, packed(place.shape)), out=restrided(dx, place))
    return restrided(dx, _second(whole._replace(shape=(batch, *sizes, channels))))
