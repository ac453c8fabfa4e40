"""A kernel is given only layouts. This finds the indexing, transposing or reshaping that leads from one to another.

The code that it writes is about elements and not addresses, so it holds however the tensor lies in memory next time.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ...core.layout import Layout, Shape, packed, reshaped_strides
from .terms import Term, listed


def _view(term: Term, words: str, shape: Sequence[int], kind: str = "view") -> Term:
    return Term("{0}" + words, (term,), tuple(shape), kind)


def reshaped(term: Term, shape: Shape) -> Term:
    return term if term.shape == shape else _view(term, f".reshape({listed(shape)})", shape)


def expanded(term: Term, shape: Shape) -> Term:
    return term if term.shape == shape else _view(term, f".expand({listed(shape)})", shape, "repeat")


def unexpanded(term: Term) -> Term:
    """For an operand that will be broadcast anyway."""
    return term.args[0] if term.template.startswith("{0}.expand") and term.args else term


def _permuted(term: Term, order: Sequence[int]) -> Term:
    moved, last = [dim for at, dim in enumerate(order) if at != dim], len(order) - 1
    words = f".transpose({listed(moved[::-1])})" if len(moved) == 2 else f".permute({listed(order)})"
    words = (".T" if last == 1 else ".mT") if moved == [last, last - 1] else words
    return _view(term, words, [term.shape[dim] for dim in order]) if moved else term


def _in_order(layout: Layout, order: Sequence[int]) -> Layout:
    return Layout(tuple(layout.shape[dim] for dim in order), tuple(layout.strides[dim] for dim in order), layout.offset)


def _by_stride(layout: Layout) -> list[int]:
    return sorted(range(len(layout.shape)), key=lambda dim: -layout.strides[dim])


def _dims(layout: Layout) -> list[tuple[int, int]]:
    """The stride of a dimension of size 1 means nothing."""
    return [(size, stride if size > 1 else 0) for size, stride in zip(layout.shape, layout.strides)]


def is_dense(layout: Layout) -> bool:
    """It has no gaps and no repeats."""
    return is_row_major(_in_order(layout, _by_stride(layout)))


def is_row_major(layout: Layout) -> bool:
    return _dims(layout) == _dims(packed(layout.shape))


def _rearranged(term: Term, have: Layout, want: Layout) -> Term | None:
    """The same elements, each as often."""
    if have.offset != want.offset or prod(have.shape) != prod(want.shape):
        return None
    if sorted(ours := _dims(have)) == sorted(theirs := _dims(want)):
        order: list[int] = []
        for dim in theirs:
            order.append(next(at for at, each in enumerate(ours) if each == dim and at not in order))
        return _permuted(term, order)
    for first in (range(len(have.shape)), _by_stride(have)):
        for last in (range(len(want.shape)), _by_stride(want)):
            before, after = _in_order(have, first), _in_order(want, last)
            strides = reshaped_strides(before.shape, before.strides, after.shape)
            if strides is not None and _dims(Layout(after.shape, strides)) == _dims(after):
                back = sorted(range(len(last)), key=last.__getitem__)
                return _permuted(reshaped(_permuted(term, first), after.shape), back)
    return None


def _sliced(term: Term, have: Layout, want: Layout) -> Term | None:
    starts, rest = [0] * len(have.shape), want.offset - have.offset
    moving = [dim for dim in _by_stride(have) if have.shape[dim] > 1 and have.strides[dim] > 0]
    for dim in moving:
        starts[dim], rest = divmod(rest, have.strides[dim])
    taken: dict[int, tuple[int, int]] = {}  # By dimension: how many, and with what step.
    for size, stride in (dim for dim in _dims(want) if dim[0] > 1):
        along = next((dim for dim in moving if stride % have.strides[dim] == 0), None)
        if along is None or along in taken:
            return None
        taken[along] = size, stride // have.strides[along]
    index = []
    for dim, (start, room) in enumerate(zip(starts, have.shape)):
        size, step = taken.get(dim, (1, 1))
        end = start + (size - 1) * step + 1
        if rest or start < 0 or end > room:
            return None
        whole = f"{start or ''}:{'' if end + step > room else end}{f':{step}' if step > 1 else ''}"
        index.append(whole if dim in taken or len(have.shape) == len(want.shape) else str(start))
    kept = [dim for dim, words in enumerate(index) if ":" in words]
    sizes, steps = ([taken.get(dim, (1, 1))[at] for dim in kept] for at in (0, 1))
    part = Layout(tuple(sizes), tuple(step * have.strides[dim] for dim, step in zip(kept, steps)), want.offset)
    while index and index[-1] == ":":
        index.pop()
    return _rearranged(_view(term, f"[{', '.join(index)}]", sizes) if index else term, part, want)


def around(want: Layout, count: int) -> Layout:
    """A row-major layout of `count` elements, of which `want` may be a slice."""
    strides = sorted({stride for size, stride in _dims(want) if stride > 0} | {1}, reverse=True)
    sides = list(zip([count, *strides], strides))
    fits = all(outer % inner == 0 for outer, inner in sides)
    return packed(tuple(outer // inner for outer, inner in sides) if fits else (count,))


def seen_as(term: Term, have: Layout, want: Layout) -> Term | None:
    """`term` has the layout `have`. Gives the term for the layout `want` in the same storage."""
    if 0 in have.shape or 0 in want.shape:
        return None
    if found := _rearranged(term, have, want):
        return found
    if flipped := [dim for dim, (_, stride) in enumerate(_dims(want)) if stride < 0]:
        offset = want.offset + sum((want.shape[dim] - 1) * want.strides[dim] for dim in flipped)
        found = seen_as(term, have, Layout(want.shape, tuple(map(abs, want.strides)), offset))
        return found and _view(found, f".flip({listed(flipped)})", want.shape, "new")
    if (once := tuple(size if stride else 1 for size, stride in _dims(want))) != want.shape:
        lead = next((dim for dim, size in enumerate(once) if size > 1), len(once))
        lead = len(once) - len(have.shape) if have.shape == once[len(once) - len(have.shape) :] else lead
        found = seen_as(term, have, Layout(once[lead:], want.strides[lead:], want.offset))
        return found and expanded(found, want.shape)
    if (found := _sliced(term, have, want)) or not is_dense(have):
        return found

    count, start = prod(have.shape), want.offset - have.offset
    if start < 0 or start + sum((size - 1) * stride for size, stride in _dims(want)) >= count:
        return None
    whole, outer = (
        _permuted(term, range(len(have.shape)) if is_row_major(have) else _by_stride(have)),
        around(want, count),
    )
    if found := _sliced(reshaped(whole, outer.shape), outer._replace(offset=have.offset), want):
        return found
    own = ".contiguous()" if term.kind in ("new", "write") else ".flatten().clone()"  # So that it starts its storage.
    return _view(whole, f"{own}.as_strided({want.shape}, {want.strides}, {start})", want.shape, "repeat")
