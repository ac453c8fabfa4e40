"""Pooling: a reduction over each window."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ... import ops
from ..._tensor import Tensor
from ...autograd.function import BuiltIn, Context
from ...core import dtypes, primitives, scalar
from ...core import layout as layouts
from ...core.array import restrided
from ...core.dispatch import backends
from ...core.layout import Layout, as_int
from ...core.limits import MOST_BINS, checked_count
from ...ops.calling import op
from ...ops.conversion import check_floating
from ...ops.creation import positions
from ...ops.gathering import picked_by, selected_by
from ...ops.pointwise import formula
from ...ops.reductions import PLACE_IF_BEST
from ...ops.views import put_back
from .padding import padded
from .windows import Windows, check_channels

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool1d", "max_pool2d", "max_pool3d",
]  # fmt: skip


def _windows(
    op: str, x: Tensor, ndim: int, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Windows, Windows]:
    """The windows as given, and with as much more padding at the end as `ceil_mode` needs."""
    check_channels(op, x, ndim)
    if not x.shape[-ndim - 1]:
        raise RuntimeError(f"{op} needs at least one channel, and shape {tuple(x.shape)} has none.")
    windows = Windows.of(op, ndim, size, size if stride in (None, (), []) else stride, padding, dilation)
    borders = []
    for n, span, step, (width, _) in zip(x.shape[-ndim:], windows.spans, windows.stride, windows.borders):
        if width > span // 2:
            raise RuntimeError(f"{op}: a padding of {width} is more than half of the window, {span}.")
        last_start = -(-(n + 2 * width - span) // step) * step
        reaches_input = 0 <= last_start < n + width
        borders.append((width, last_start + span - n - width if ceil_mode and reaches_input else width))
    extended = windows._replace(borders=tuple(borders))
    extended.counts(op, x.shape)
    return windows, extended


def _window_sums(x: Tensor, windows: Windows) -> Tensor:
    ndim, view = len(windows.size), windows.over(x)
    if backends[x.device].is_launch_bound:
        return view.sum(tuple(range(-2 * ndim, -ndim)))
    stacked = view.movedim(range(-2 * ndim, -ndim), range(ndim))  # A CPU is quicker at adding whole images.
    return stacked.reshape(prod(windows.size), *stacked.shape[ndim:]).sum(0)


def _pixel_numbers(x: Tensor, ndim: int) -> Tensor:
    return ops.arange(prod(x.shape[-ndim:]), device=x.device).view(*[1] * (x.ndim - ndim), *x.shape[-ndim:])


_TO_WINNER = formula("to_winner", lambda do, winner, place, dy: do.where(winner == place, dy, 0), conditions=2)


def _max_along(x: Tensor, dim: int, size: int, step: int, dilation: int, which: bool) -> tuple[Tensor, Any, Any]:
    """The largest of each window along one dimension. With `which`, also which won, and what sends a gradient there."""
    shape, order = x.shape, (*range(dim + 1), x.ndim, *range(dim + 1, x.ndim))

    def pick(layout: Layout) -> Layout:  # `dim` counts the windows, and the next dimension walks through one.
        return layouts.permuted(layouts.windowed(layout, dim, size, step, dilation), order)

    def send_back(dy: Tensor, winners: Tensor, places: Tensor) -> Tensor:
        dwindows = _TO_WINNER(winners, places, dy.unsqueeze(dim + 1))
        are_tiles = size == step and dilation == 1 and shape[dim] % size == 0
        return dwindows.reshape(shape) if are_tiles else put_back(dwindows, pick, shape)

    windows = restrided(x, pick(x._layout))
    y = primitives.reduce(scalar.maximum, windows, (dim + 1,), True)
    if not which:
        return y.squeeze(dim + 1), (None, None), None
    places = positions(windows, dim + 1).to(dtypes.uint8 if size < 256 else dtypes.int64)
    winners = primitives.reduce_results(scalar.minimum, PLACE_IF_BEST, (windows, y, places, size), (dim + 1,))
    return y.squeeze(dim + 1), (winners, places), send_back


class WindowMax(BuiltIn):
    """y is the largest element of each window, so dy goes to that one; of equals, to the first."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, windows: Windows, with_indices: bool) -> Any:
        y, ndim = padded(x, windows.borders, dtypes.extremes(x.dtype)[0].real), len(windows.size)
        pixels = padded(_pixel_numbers(x, ndim), windows.borders).expand(y.shape) if with_indices else None
        saved, ctx.senders, ctx.borders = list[Any](), [], windows.borders
        numbers = list(enumerate(zip(windows.size, windows.stride, windows.dilation), y.ndim - ndim))
        for dim, (size, step, gap) in reversed(numbers):  # A window's largest is the largest of its rows' largest.
            y, (winners, places), send_back = _max_along(
                y, dim, size, step, gap, with_indices or ctx.needs_input_grad[0]
            )
            saved += winners, places
            ctx.senders.append(send_back)
            if pixels is not None:
                pixels = pixels.gather(dim, positions(y, dim) * step + winners.squeeze(dim + 1).long() * gap)
        ctx.save_for_backward(*saved)  # A byte for each result, and x can be freed.
        ctx.set_materialize_grads(False)
        return y.detach() if pixels is None else (y.detach(), pixels)

    @staticmethod
    def backward(ctx: Context, dy: Tensor, *unused: None) -> Tensor:
        winners, places = ctx.saved_tensors[::2], ctx.saved_tensors[1::2]
        for at, send_back in reversed(list(enumerate(ctx.senders))):
            dy = send_back(dy, winners[at], places[at])
        return padded(dy, [(-before, -after) for before, after in ctx.borders])


class WindowMean(BuiltIn):
    """y is the mean of each window, so its elements share dy equally."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, windows: Windows, divisor: Tensor | int) -> Tensor:
        ctx.save_for_backward(divisor)
        ctx.windows, ctx.sizes = windows, x.shape[-len(windows.size) :]
        return _window_sums(x, windows) / divisor

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (divisor,), size = ctx.saved_tensors, ctx.windows.size
        batch, counts = dy.shape[: -len(size)], dy.shape[-len(size) :]
        shares = (dy / divisor).reshape(*batch, *[1] * len(size), *counts)
        return ctx.windows.add_up(shares.expand(*batch, *size, *counts), ctx.sizes)


def _max_pool(
    ndim: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    op = f"max_pool{ndim}d"
    _, windows = _windows(op, input, ndim, kernel_size, stride, padding, dilation, ceil_mode)
    return WindowMax.apply(input, windows, return_indices)


@op
def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """y is the largest element of each window, so dy goes to that one; of equals, to the first.

    It shrinks each channel of (batch, channels, length). The windows lie side by side, unless `stride` is given.
    """
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@op
def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """y is the largest element of each window, so dy goes to that one; of equals, to the first.

    It shrinks each channel of (batch, channels, height, width). The windows lie side by side, unless `stride` is given.
    """
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@op
def max_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """y is the largest element of each window, so dy goes to that one; of equals, to the first.

    It shrinks each channel of (batch, channels, depth, height, width). The windows lie side by side, unless `stride` is
    given.
    """
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def _avg_pool(
    ndim: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    op = f"avg_pool{ndim}d"
    if divisor_override is not None and not as_int(divisor_override):
        raise ValueError(f"{op} cannot divide by a divisor_override of 0. Leave it out, for the mean.")
    given, windows = _windows(op, input, ndim, kernel_size, stride, padding, 1, ceil_mode)
    divisor: Any = divisor_override or prod(windows.size)
    if not divisor_override and (windows != given or (not count_include_pad and any(map(any, given.borders)))):
        counted = padded(input.new_ones(input.shape[-ndim:]), given.borders, int(count_include_pad))
        overhang = tuple((0, after - before) for before, after in windows.borders)  # It never counts.
        divisor = _window_sums(counted, windows._replace(borders=overhang))
    return WindowMean.apply(input, windows, divisor)


@op
def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """y is the mean of each window, so its elements share dy equally.

    It shrinks each channel of (batch, channels, length). The windows lie side by side, unless `stride` is given.
    """
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@op
def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """y is the mean of each window, so its elements share dy equally.

    It shrinks each channel of (batch, channels, height, width). The windows lie side by side, unless `stride` is given.
    """
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@op
def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """y is the mean of each window, so its elements share dy equally.

    It shrinks each channel of (batch, channels, depth, height, width). The windows lie side by side, unless `stride` is
    given.
    """
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def _bins(op: str, x: Tensor, ndim: int, output_size: Any) -> list[tuple[int, list[tuple[int, int]]]]:
    """For each dimension, last first, the start and the length of what each output covers. They may overlap."""
    check_channels(op, x, ndim)
    counts = [output_size] * ndim if isinstance(output_size, int) else list(output_size)
    counts *= ndim if len(counts) == 1 else 1
    if len(counts) != ndim or any(count is not None and count < 1 for count in counts):
        raise RuntimeError(f"{op}: output_size must be one positive number or {ndim}, not {output_size}.")
    found = []
    for dim in range(-1, -ndim - 1, -1):
        n, count = x.shape[dim], counts[dim] or x.shape[dim]
        checked_count(f"{op}: the number of results along a dimension", count, 0, MOST_BINS)
        found.append((dim, [(i * n // count, -(-(i + 1) * n // count) - i * n // count) for i in range(count)]))
    return found


def _in_bins(x: Tensor, dim: int, bins: list[tuple[int, int]]) -> tuple[Tensor, Any]:
    """`dim` becomes two: the bins, and the elements of each. Returns which of those count too, unless all do.

    A bin that is shorter than the others repeats its last element.
    """
    (starts, lengths), longest = np.array(bins).T[:, :, None], max(length for _, length in bins)
    if longest * len(bins) == x.shape[dim]:
        return x.unflatten(dim, (len(bins), longest)), None
    places = primitives.from_host((starts + np.minimum(np.arange(longest), lengths - 1)).ravel(), x.device)
    counts = (np.arange(longest) < lengths).reshape(len(bins), longest, *[1] * (-1 - dim))
    return selected_by(x, dim, places).unflatten(dim, (len(bins), longest)), counts


def _adaptive_avg_pool(ndim: int, input: Tensor, output_size: Any) -> Tensor:
    op = f"adaptive_avg_pool{ndim}d"
    dims = _bins(op, input, ndim, output_size)
    if all(len(bins) == 1 for _, bins in dims):  # Global average pooling, with which most classifiers end.
        return input.mean([dim for dim, _ in dims], True)
    for dim, bins in dims:
        binned, counts = _in_bins(input, dim, bins)
        if counts is None:
            input = binned.mean(dim)
        else:
            check_floating(op, input)
            total = binned.where(primitives.from_host(counts, input.device), 0).sum(dim)
            input = total / input.new_tensor(counts.sum(1))
    return input


@op
def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Averages each channel over windows that are sized to give `output_size`, whatever the size of the input.

    It takes (batch, channels, length). An `output_size` of 1 is global average pooling.
    """
    return _adaptive_avg_pool(1, input, output_size)


@op
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Averages each channel over windows that are sized to give `output_size`, whatever the size of the input.

    It takes (batch, channels, height, width). An `output_size` of 1 is global average pooling.
    """
    return _adaptive_avg_pool(2, input, output_size)


@op
def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """Averages each channel over windows that are sized to give `output_size`, whatever the size of the input.

    It takes (batch, channels, depth, height, width). An `output_size` of 1 is global average pooling.
    """
    return _adaptive_avg_pool(3, input, output_size)


def _adaptive_max_pool(ndim: int, input: Tensor, output_size: Any, return_indices: bool) -> Any:
    op = f"adaptive_max_pool{ndim}d"
    y, pixels = input, _pixel_numbers(input, ndim).expand(input.shape) if return_indices else None
    for dim, bins in _bins(op, input, ndim, output_size):
        starts = np.array([start for start, _ in bins]).reshape(-1, *[1] * (-1 - dim))
        winners = _in_bins(y.detach(), dim, bins)[0].argmax(dim) + primitives.from_host(starts, y.device)
        y, pixels = picked_by(y, dim, winners), None if pixels is None else picked_by(pixels, dim, winners)
    return (y, pixels) if return_indices else y


@op
def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Takes the maxima of windows that are sized to give `output_size`, whatever the size of the input.

    It takes (batch, channels, length), and treats each channel alone.
    """
    return _adaptive_max_pool(1, input, output_size, return_indices)


@op
def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Takes the maxima of windows that are sized to give `output_size`, whatever the size of the input.

    It takes (batch, channels, height, width), and treats each channel alone.
    """
    return _adaptive_max_pool(2, input, output_size, return_indices)
