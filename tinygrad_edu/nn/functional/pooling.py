"""Pooling: a reduction over each window."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from ... import ops
from ..._tensor import Tensor
from ...autograd.function import Context, Op
from ...core import dtypes, primitives, scalar
from ...core import layout as layouts
from ...core.array import restrided
from ...core.expr import ScalarOp
from ...core.layout import Layout, as_int
from ...core.limits import MOST_BINS, checked_count
from ...ops.calling import composite, renamed
from ...ops.creation import positions
from ...ops.pointwise import formula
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


def _stacked(x: Tensor, windows: Windows, fill: Any = 0) -> Tensor:
    """Along dimension 0 lie the elements of one window, so that reducing it works on whole images at a time."""
    ndim = len(windows.size)
    view = windows.over(x, fill).movedim(range(-2 * ndim, -ndim), range(ndim))
    return view.reshape(prod(windows.size), *view.shape[ndim:])


def _pixel_numbers(x: Tensor, ndim: int) -> Tensor:
    return ops.arange(prod(x.shape[-ndim:]), device=x.device).view(*[1] * (x.ndim - ndim), *x.shape[-ndim:])


_PLACE_IF_BEST = ScalarOp(
    "place_if_best", lambda x, best, place, none: scalar.where((x == best) | (x != x), place, none), conditions=2
)
_TO_WINNER = formula("to_winner", lambda do, winner, place, dy: do.where(winner == place, dy, 0), conditions=2)


class WindowMax(Op):
    """y is the largest element of each window along one dimension, so dy goes to that one; of equals, to the first."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int, size: int, step: int, dilation: int) -> tuple[Tensor, Tensor]:
        def pick(layout: Layout) -> Layout:  # `dim` counts the windows, and the next dimension walks through one.
            order = (*range(dim + 1), x_ndim, *range(dim + 1, x_ndim))
            return layouts.permuted(layouts.windowed(layout, dim, size, step, dilation), order)

        x_ndim = x.ndim
        windows = restrided(x, pick(x._layout))
        y = primitives.reduce(scalar.maximum, windows, (dim + 1,), True)
        ctx.places = positions(windows, dim + 1).to(dtypes.uint8 if size < 256 else dtypes.int64)
        winners = primitives.reduce_results(scalar.minimum, _PLACE_IF_BEST, (windows, y, ctx.places, size), (dim + 1,))
        ctx.save_for_backward(winners)  # A byte for each result, and x can be freed.
        ctx.set_materialize_grads(False)
        ctx.dim, ctx.pick, ctx.shape = dim, pick, x.shape
        ctx.tiles = size == step and dilation == 1 and x.shape[dim] % size == 0
        return y.squeeze(dim + 1).detach(), winners.squeeze(dim + 1)

    @staticmethod
    def backward(ctx: Context, dy: Tensor, _: None) -> Tensor:
        (winners,) = ctx.saved_tensors
        dwindows = _TO_WINNER(winners, ctx.places, dy.unsqueeze(ctx.dim + 1))
        return dwindows.reshape(ctx.shape) if ctx.tiles else put_back(dwindows, ctx.pick, ctx.shape)


def _max_pool(ndim: int) -> Callable[..., Any]:
    name = f"max_pool{ndim}d"

    def function(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """y is the largest element of each window, so dy goes to that one; of equals, to the first."""
        _, windows = _windows(name, input, ndim, kernel_size, stride, padding, dilation, ceil_mode)
        y = padded(input, windows.borders, dtypes.extremes(input.dtype)[0].real)
        pixels = padded(_pixel_numbers(input, ndim), windows.borders).expand(y.shape) if return_indices else None
        numbers = list(enumerate(zip(windows.size, windows.stride, windows.dilation), y.ndim - ndim))
        for dim, (size, step, gap) in reversed(numbers):  # The largest in a window is the largest of its rows' largest.
            y, winners = WindowMax.apply(y, dim, size, step, gap)
            if pixels is not None:
                pixels = pixels.gather(dim, positions(y, dim) * step + winners.long() * gap)
        return y if pixels is None else (y, pixels)

    return composite(renamed(function, name))


def _avg_pool(ndim: int) -> Callable[..., Tensor]:
    name = f"avg_pool{ndim}d"

    def function(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """y is the mean of each window, so its elements share dy equally."""
        if divisor_override is not None and not as_int(divisor_override):
            raise ValueError(f"{name} cannot divide by a divisor_override of 0. Leave it out, for the mean.")
        given, windows = _windows(name, input, ndim, kernel_size, stride, padding, 1, ceil_mode)
        counted = padded(input.new_ones(input.shape[-ndim:]), given.borders, int(count_include_pad))
        overhang = tuple((0, after - before) for before, after in windows.borders)  # It never counts.
        divisor = divisor_override or _stacked(counted, windows._replace(borders=overhang)).sum(0)
        return _stacked(input, windows).sum(0) / divisor

    return composite(renamed(function, name))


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


def _adaptive_avg_pool(ndim: int) -> Callable[..., Tensor]:
    name = f"adaptive_avg_pool{ndim}d"

    def function(input: Tensor, output_size: Any) -> Tensor:
        for dim, bins in _bins(name, input, ndim, output_size):
            input = ops.cat([input.narrow(dim, *each).mean(dim, True) for each in bins], dim)
        return input

    return composite(renamed(function, name))


def _adaptive_max_pool(ndim: int) -> Callable[..., Any]:
    name = f"adaptive_max_pool{ndim}d"

    def function(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        y, pixels = input, _pixel_numbers(input, ndim).expand(input.shape)
        for dim, bins in _bins(name, input, ndim, output_size):
            winners = ops.cat([y.narrow(dim, start, length).argmax(dim, True) + start for start, length in bins], dim)
            y, pixels = y.gather(dim, winners), pixels.gather(dim, winners)
        return (y, pixels) if return_indices else y

    return composite(renamed(function, name))


max_pool1d, max_pool2d, max_pool3d = _max_pool(1), _max_pool(2), _max_pool(3)
avg_pool1d, avg_pool2d, avg_pool3d = _avg_pool(1), _avg_pool(2), _avg_pool(3)
adaptive_avg_pool1d, adaptive_avg_pool2d = _adaptive_avg_pool(1), _adaptive_avg_pool(2)
adaptive_avg_pool3d = _adaptive_avg_pool(3)
adaptive_max_pool1d, adaptive_max_pool2d = _adaptive_max_pool(1), _adaptive_max_pool(2)
