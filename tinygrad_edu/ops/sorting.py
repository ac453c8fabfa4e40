"""Sorting and searching. Sorted values are gathered from the input, which is how they get their gradient."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from ..core import dtypes, primitives, scalar
from ..core.array import allocate, restrided
from ..core.elementwise import elementwise
from ..core.expr import ScalarOp
from ..core.layout import as_int, axis, selected
from .calling import op
from .conversion import result_type
from .creation import as_tensor
from .gathering import Scatter, picked_by, selected_by
from .joining import cat
from .reductions import ValuesAndIndices

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "argsort", "argwhere", "bucketize", "kthvalue", "msort", "nonzero", "searchsorted", "sort", "topk", "unique",
    "unique_consecutive",
]  # fmt: skip


def _order(x: Tensor, dim: int, descending: bool, count: int | None = None) -> Tensor:
    """The first `count` places of the order along `dim`, or all."""
    if x.dtype.is_complex:
        raise RuntimeError("Complex numbers have no order. Sort by their .abs() or .real instead.")
    rows = x.detach().transpose(dim, -1)
    if not x.ndim:
        return primitives.argsort(rows)
    return (
        primitives.top_k(rows, rows.shape[-1] if count is None else count, descending).transpose(dim, -1).contiguous()
    )


@op
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """Gives the indices that would sort along `dim`. Equal elements keep their order, and NaN counts as the largest."""
    return _order(input, dim, bool(descending))


@op
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> ValuesAndIndices:
    """Sorts along `dim`, and returns the values with the indices that they came from.

    Equal elements keep their order.
    """
    indices = argsort(input, dim, descending)
    return ValuesAndIndices(picked_by(input, dim, indices), indices)


@op
def msort(input: Tensor) -> Tensor:
    """Sorts along dimension 0, and returns only the values."""
    return sort(input, 0).values


def _ranked(op: str, x: Tensor, dim: int, descending: bool, start: int, stop: int) -> ValuesAndIndices:
    size = x.shape[axis(dim, x.ndim)] if x.ndim else 1
    if not 0 <= start <= stop <= size:
        raise RuntimeError(f"{op}: k is {stop}, and dimension {dim} has {size} elements.")
    indices = _order(x, dim, bool(descending), as_int(stop))
    indices = indices.narrow(dim, start, stop - start).contiguous() if x.ndim else indices
    return ValuesAndIndices(picked_by(x, dim, indices), indices)


@op
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """Finds the k largest elements along `dim`, or the smallest, and their indices. The results are always in order."""
    return _ranked("topk", input, dim, largest, 0, k)


@op
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """Finds the kth smallest element along `dim`, counting from 1, and its index."""
    found = _ranked("kthvalue", input, dim, False, k - 1, k)
    return found if keepdim else ValuesAndIndices(*(each.squeeze(dim) for each in found))


@op
def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Finds the index at which each value would be inserted to keep the sequence sorted.

    It goes before any equal elements, or with `right` after them.
    """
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
    found = primitives.search(sequence.to(values.dtype), values, bool(right) or side == "right")
    return found.reshape(given.shape).to(dtypes.int32 if out_int32 else dtypes.int64)


@op
def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """Finds each value's bucket among sorted `boundaries`, as the number of them that are below it.

    With `right`, a boundary that equals it counts too.
    """
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


_DIGIT = ScalarOp(
    "digit", lambda place, step, size: scalar.fmod(scalar.quotient(place - scalar.fmod(place, step), step), size)
)


@op
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: a row for each, or with `as_tuple` a vector for each dimension."""
    places = primitives.true_places((input if input.dtype is dtypes.bool_ else input != 0).detach().flatten())
    if input.ndim == 1:
        return (places,) if as_tuple else places.unsqueeze(1)
    if not input.ndim:
        return (places,) if as_tuple else places.new_zeros(len(places), 0)
    indices = allocate((len(places), input.ndim), dtypes.int64, input.device)
    for dim, size in enumerate(input.shape if len(places) else ()):
        column = restrided(indices, selected(indices._layout, 1, dim))
        elementwise(_DIGIT, places, prod(input.shape[dim + 1 :]), size, out=column)
    return indices.unbind(1) if as_tuple else indices


@op
def argwhere(input: Tensor) -> Tensor:
    """Lists the indices of the elements that are not 0, with a row for each: the result is (count, ndim)."""
    return nonzero(input)


def _runs(x: Tensor, dim: int | None, sort: bool, return_inverse: bool, return_counts: bool) -> Any:
    """Keeps the first of each run of equal elements or, with `dim`, of equal slices."""
    items = x.detach().flatten() if dim is None else x.detach().movedim(dim, 0)
    rows, order = items.reshape(len(items), prod(items.shape[1:])), None
    for column in reversed(rows.unbind(1) if sort else ()):  # Stable sorts, last column first, order whole rows.
        order = argsort(column) if order is None else picked_by(order, 0, argsort(picked_by(column, 0, order)))
    rows = rows if order is None else selected_by(rows, 0, order)
    differs = rows[1:] != rows[:-1]
    starts = cat(
        [x.new_ones(min(len(rows), 1), dtype=dtypes.bool_), differs[:, 0] if rows.shape[1] == 1 else differs.any(1)]
    )
    firsts, extras = primitives.true_places(starts), []
    kept = selected_by(rows, 0, firsts).view(len(firsts), *items.shape[1:]).movedim(0, dim or 0)
    if return_inverse:
        run = starts.cumsum(0) - 1
        run = run if order is None else Scatter.apply(run, run, 0, order, None, True)
        extras.append(run.reshape(x.shape if dim is None else run.shape))
    if return_counts:
        extras.append(cat([firsts[1:], firsts.new_full((min(len(rows), 1),), len(rows))]) - firsts)
    return (kept, *extras) if extras else kept


@op
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, always in order."""
    return _runs(input, dim, True, return_inverse, return_counts)


@op
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Shrinks each run of equal neighbours to one element, so 1, 1, 2, 1 gives 1, 2, 1."""
    return _runs(input, dim, False, return_inverse, return_counts)
