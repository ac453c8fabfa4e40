"""Sorting and searching. Sorted values are gathered from the input, which is how they get their gradient."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from ..core import dtypes, primitives
from ..core.layout import axis
from .calling import composite
from .conversion import result_type
from .creation import arange, as_tensor, zeros
from .reductions import ValuesAndIndices

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "argsort", "argwhere", "bucketize", "kthvalue", "msort", "nonzero", "searchsorted", "sort", "topk", "unique",
    "unique_consecutive",
]  # fmt: skip


@composite
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """Always stable: equal elements keep their order. NaN counts as the largest."""
    if input.dtype.is_complex:
        raise RuntimeError("Complex numbers have no order. Sort by their .abs() or .real instead.")
    rows = input.detach().transpose(dim, -1)
    if descending and input.ndim:
        order = rows.shape[-1] - 1 - primitives.argsort(rows.flip(-1)).flip(-1)
    else:
        order = primitives.argsort(rows)
    return order.transpose(dim, -1).contiguous()


@composite
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> ValuesAndIndices:
    indices = argsort(input, dim, descending)
    return ValuesAndIndices(input.gather(dim, indices), indices)


@composite
def msort(input: Tensor) -> Tensor:
    return sort(input, 0).values


def _ranked(op: str, x: Tensor, dim: int, descending: bool, start: int, stop: int) -> ValuesAndIndices:
    size = x.shape[axis(dim, x.ndim)] if x.ndim else 1
    if not 0 <= start <= stop <= size:
        raise RuntimeError(f"{op}: k is {stop}, and dimension {dim} has {size} elements.")
    indices = argsort(x, dim, descending)
    indices = indices.narrow(dim, start, stop - start).contiguous() if x.ndim else indices
    return ValuesAndIndices(x.gather(dim, indices), indices)


@composite
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The results are always in order."""
    return _ranked("topk", input, dim, largest, 0, k)


@composite
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    found = _ranked("kthvalue", input, dim, False, k - 1, k)
    return found if keepdim else ValuesAndIndices(*(each.squeeze(dim) for each in found))


@composite
def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would be inserted. All values are searched for at once, one bit of the answer at a time."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f'searchsorted: side must be "left" or "right", and agree with right={right}.')
    if sorter is not None and sorter.shape != sorted_sequence.shape:
        raise RuntimeError(f"searchsorted: sorter needs shape {tuple(sorted_sequence.shape)}, as argsort gives it.")
    sequence = sorted_sequence.detach() if sorter is None else sorted_sequence.detach().gather(-1, sorter)
    given = as_tensor(input, result_type(sequence, input), sequence.device).detach()
    values = given.flatten() if sequence.ndim == 1 else given
    if values.shape[:-1] != sequence.shape[:-1]:
        raise RuntimeError(
            f"searchsorted: shapes {tuple(sequence.shape)} and {tuple(given.shape)} may differ only at the end."
        )
    size, found = sequence.shape[-1], zeros(values.shape, dtype=dtypes.int64, device=values.device)
    for bit in reversed(range(size.bit_length())):
        tried = (found + 2**bit).clamp(max=size)
        last_skipped = sequence.gather(-1, tried - 1)
        too_far = last_skipped > values if right or side == "right" else last_skipped >= values
        found = found.where(too_far, tried)
    return found.reshape(given.shape).to(dtypes.int32 if out_int32 else dtypes.int64)


@composite
def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@composite
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: a row for each, or with `as_tuple` a vector for each dimension."""
    is_zero = (input == 0).flatten()
    places = primitives.argsort(is_zero)[: len(is_zero) - int(is_zero.sum())]
    indices = zeros(len(places), input.ndim or int(as_tuple), dtype=dtypes.int64, device=input.device)
    for dim in reversed(range(input.ndim if len(places) else 0)):
        indices[:, dim], places = places % input.shape[dim], places // input.shape[dim]
    return indices.unbind(1) if as_tuple else indices


@composite
def argwhere(input: Tensor) -> Tensor:
    return nonzero(input)


def _runs(x: Tensor, dim: int | None, sort: bool, return_inverse: bool, return_counts: bool) -> Any:
    """Keeps the first of each run of equal elements or, with `dim`, of equal slices."""
    items = x.detach().flatten() if dim is None else x.detach().movedim(dim, 0)
    rows, order = items.reshape(len(items), prod(items.shape[1:])), arange(len(items), device=x.device)
    for column in reversed(rows.unbind(1) if sort else ()):  # Stable sorts, last column first, order whole rows.
        order = order[argsort(column[order])]
    starts = (rows[order] != rows[order.roll(1)]).any(1)
    starts[:1] = True
    run, kept = starts.cumsum(0) - 1, items[order[starts]].movedim(0, dim or 0)
    inverse = run.scatter(0, order, run).reshape(x.shape if dim is None else run.shape)
    extras = [inverse] * return_inverse + [run.bincount()] * return_counts
    return (kept, *extras) if extras else kept


@composite
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, always in order."""
    return _runs(input, dim, True, return_inverse, return_counts)


@composite
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    return _runs(input, dim, False, return_inverse, return_counts)
