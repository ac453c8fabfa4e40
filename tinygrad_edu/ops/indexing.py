"""`x[key]` and `x[key] = value`.

Integers, slices, None and `...` only change the layout, so they give a view. Tensors, lists and masks pick elements
one by one, so they give a copy. A key that has both is applied in those two steps.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import is_recorded, write
from ..core import dtypes, primitives, scalar
from ..core import layout as layouts
from ..core.array import Array, restrided
from ..core.device import CPU, same_device
from ..core.elementwise import as_operand
from ..core.layout import Layout, Shape
from .calling import op
from .conversion import check_same_dtype
from .creation import tensor
from .gathering import from_the_front, picked_by
from .piecewise import check_mask
from .views import broadcast_tensors, checked_index, picked

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["index_put", "masked_scatter", "masked_select"]


def _rows(x: Tensor, indices: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Turns indices into the leading dimensions of `x` into one index, for the gather and scatter primitives.

    Those dimensions become a single one of stride 1, along which an index is the sum of each index times its stride.
    """
    (shape, strides, offset), count = x._layout, len(indices)
    places, rows = indices[0], x
    if count > 1:
        places = sum((index * stride for index, stride in zip(indices[1:], strides[1:])), places * strides[0])
        length = layouts.span(Layout(shape[:count], strides[:count]))
        rows = restrided(x, Layout((length, *shape[count:]), (1, *strides[count:]), offset))
    return rows, places.reshape(places.numel(), *[1] * (len(shape) - count)).expand(-1, *shape[count:])


def _put(x: Tensor, values: Tensor, accumulate: bool, indices: Sequence[Tensor]) -> Tensor:
    rows, places = _rows(x, indices)
    primitives.scatter(rows, 0, places, values.reshape(places.shape), scalar.add if accumulate else None, trusted=True)
    return x


class Index(BuiltIn):
    """y = x[indices], so dx[indices] += dy: an element that was picked twice collects twice."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, *indices: Tensor) -> Tensor:
        ctx.save_for_backward(*indices)
        ctx.shape = x._layout.shape
        rows, places = _rows(x, indices)
        y = primitives.gather(rows, 0, places, trusted=True)  # `_parse` has checked the indices.
        return restrided(y, layouts.packed((*indices[0].shape, *ctx.shape[len(indices) :])))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return IndexPut.apply(dy.new_zeros(()).expand(ctx.shape), dy, True, *ctx.saved_tensors)


class IndexPut(BuiltIn):
    """y is x with values put at, or added to, y[indices]. So dvalues = dy[indices]."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, values: Tensor, accumulate: bool, *indices: Tensor) -> Tensor:
        ctx.save_for_backward(*indices)
        ctx.accumulate = accumulate
        return _put(primitives.pack(x), values, accumulate, indices)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        dvalues = Index.apply(dy, *ctx.saved_tensors)
        if not ctx.accumulate:  # What was overwritten had no effect.
            dy = IndexPut.apply(dy, dy.new_zeros(dvalues.shape), False, *ctx.saved_tensors)
        return dy, dvalues


def _normalised(x: Tensor, part: Any) -> Any:
    """One part of a key, as None, `...`, a slice, an int, a mask or a tensor of int64."""
    if part is None or part is ... or type(part) in (int, slice):
        return part
    if not isinstance(part, (Array, list, tuple, range, np.ndarray, bool, np.bool_)):
        if hasattr(part, "__index__"):
            return operator.index(part)
        raise IndexError(f"An index is an integer, a slice, None, `...`, a list or a tensor, not {part!r:.40}.")
    if not isinstance(part, Array.result_class):
        part = tensor(part, device=x.device)
        part = part if part.numel() or part.dtype is dtypes.bool_ else part.long()
    if part.device is not CPU:  # As in PyTorch, indices may come from the host.
        same_device("index", (x.device, part.device))
    if part.dtype in (dtypes.bool_, dtypes.uint8):
        return part.to(x.device, dtypes.bool_)
    if part.dtype.kind is not dtypes.Kind.INTEGER:
        raise IndexError(f"A tensor of {part.dtype} cannot be an index. Convert it with .long().")
    return part.to(x.device, dtypes.int64) if part.ndim else int(part)


def _dims_taken(part: Any) -> int:
    if isinstance(part, Array.result_class) and part.dtype is dtypes.bool_:
        return part.ndim
    return int(part is not None and part is not ...)


def _in_range(index: Tensor, size: int, dim: int) -> Tensor:
    primitives.check_range(index, -size, size, f"Index {{}} is out of range for size {size} (dimension {dim}).")
    return from_the_front(index, size)


def _flattened(layout: Layout, first: int, count: int) -> Layout | None:
    """With so many dimensions as one, if a stride can walk them."""
    shape = (*layout.shape[:first], prod(layout.shape[first : first + count]), *layout.shape[first + count :])
    strides = layouts.reshaped_strides(layout.shape, layout.strides, shape)
    return None if strides is None else Layout(shape, strides, layout.offset)


def _parse(x: Tensor, key: Any) -> tuple[Callable[[Layout], Layout], dict[int, Tensor]]:
    """How to get the view, and the index tensors for those of its dimensions that have one."""
    shape = x._layout.shape
    if isinstance(key, list) and len(key) < 32 and any(isinstance(k, (list, tuple, slice, Array)) for k in key):
        key = key if all(getattr(k, "ndim", 1) == 0 for k in key) else tuple(key)  # PyTorch reads it as a tuple.
    parts = [_normalised(x, part) for part in (key if isinstance(key, tuple) else (key,))]
    spare = len(shape) - sum(map(_dims_taken, parts))
    if spare < 0:
        raise IndexError(f"Too many indices for shape {shape}: {len(shape) - spare} dimensions were indexed.")

    steps: list[Callable[[Layout], Layout]] = []

    def pick(layout: Layout) -> Layout:
        for step in steps:
            layout = step(layout)
        return layout

    indices: dict[int, Tensor] = {}
    old = new = 0  # The next dimension of x, and of the view.
    for part in parts:
        if part is ...:
            old, new, spare = old + spare, new + spare, 0
            continue
        if type(part) is int:
            steps.append(partial(layouts.selected, dim=new, index=checked_index(part, shape[old], old)))
        elif type(part) is slice:
            start, stop, step = part.indices(shape[old])
            if step < 0:
                raise ValueError("A slice's step must be positive. To reverse a dimension, use .flip(dim).")
            steps.append(lambda layout, args=(new, start, stop, step): layouts.sliced(layout, *args))  # type: ignore[misc]
        elif part is None or not part.ndim:
            steps.append(partial(layouts.unsqueezed, dim=new))
            if part is not None:
                indices[new] = part.nonzero(as_tuple=True)[0]
        elif part.dtype is dtypes.int64:
            indices[new] = _in_range(part, shape[old], old)
        elif part.shape == shape[old : old + part.ndim]:
            if _flattened(pick(x._layout), new, part.ndim):  # One index is less work than one for each dimension.
                steps.append(partial(_flattened, first=new, count=part.ndim))  # type: ignore[arg-type]
                old, part = old + part.ndim - 1, part.flatten()
            indices.update(enumerate(part.nonzero(as_tuple=True), new))
        else:
            raise IndexError(f"A mask of shape {tuple(part.shape)} does not match shape {shape} at dimension {old}.")
        old += _dims_taken(part)
        new += 0 if type(part) is int else max(_dims_taken(part), 1)
    return pick, indices


def _to_the_front(view: Tensor, indices: dict[int, Tensor]) -> tuple[Tensor, tuple[Tensor, ...], Shape]:
    """Moves the indexed dimensions first. Also says where their result belongs: in their place if they were
    neighbours, and otherwise in front."""
    dims = list(indices)
    try:
        together = broadcast_tensors(*indices.values())
    except RuntimeError:
        shapes = ", ".join(str(tuple(index.shape)) for index in indices.values())
        raise IndexError(f"Index tensors of shapes {shapes} cannot be broadcast together.") from None
    first = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    return view.movedim(dims, range(len(dims))), together, tuple(range(first, first + together[0].ndim))


@op
def index(input: Tensor, key: Any) -> Tensor:
    if type(key) is int and (shape := input._layout.shape):  # The commonest key needs no parsing.
        row = checked_index(key, shape[0], 0)
        return picked(input, lambda layout: layouts.selected(layout, 0, row))
    pick, indices = _parse(input, key)
    if not indices:
        return picked(input, pick)
    view = input if pick(input._layout) == input._layout else picked(input, pick)
    view, together, places = _to_the_front(view, indices)
    y = Index.apply(view, *together)
    return y.movedim(range(len(places)), places).contiguous() if places[0] else y


def _fitted(value: Any, target: Tensor, shape: Sequence[int]) -> Tensor:
    if isinstance(value, Array.result_class):
        value = value.to(target.device, target.dtype)
    else:
        value = target.new_tensor(value if isinstance(value, (list, tuple)) else as_operand("Assignment", value))
    extra = value.ndim - len(shape)
    return (value.reshape(value.shape[extra:]) if extra > 0 and prod(value.shape[:extra]) == 1 else value).expand(shape)


def _assign(x: Tensor, key: Any, value: Any, accumulate: bool) -> None:
    pick, indices = _parse(x, key)
    view = picked(x, pick)
    if not indices:
        value = _fitted(value, x, view.shape)
        write("an assignment", view, view + value if accumulate else value)
        return
    view, together, places = _to_the_front(view, indices)
    rest = view.shape[len(together) :]
    value = _fitted(value, x, (*rest[: places[0]], *together[0].shape, *rest[places[0] :]))
    value = value.movedim(places, range(len(places)))
    if is_recorded(view, value) or layouts.tangled_dims(view._layout):
        together = tuple(index.clone() for index in together)
        write("an assignment", view, IndexPut.apply(view, value, accumulate, *together))
    else:
        _put(view, value, accumulate, together)


@op
def assign(input: Tensor, key: Any, value: Any) -> None:
    _assign(input, key, value, False)


@op
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """Returns a copy y after `y[indices] = values`. With `accumulate` the values are added, once for each repeat."""
    y = input.clone()
    _assign(y, tuple(indices), values, accumulate)
    return y


@op
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Copies the elements where `mask` is True into a vector, row by row."""
    check_mask("masked_select", mask)
    x, mask = broadcast_tensors(input, mask)
    return x[mask]


@op
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy of `input` with the first elements of `source`, in order, where `mask` holds."""
    check_mask("masked_scatter", mask)
    x, mask = broadcast_tensors(input, mask)
    check_same_dtype("masked_scatter", source, input)
    ranks = mask.flatten().cumsum(0)  # Which element of the source each place gets, counted from 1.
    count = int(ranks[-1]) if len(ranks) else 0
    if source.numel() < count:
        raise RuntimeError(f"masked_scatter: the mask has {count} places, and the source {source.numel()} elements.")
    if not count:
        return index_put(x, (mask,), source.flatten()[:0])
    return picked_by(source.flatten(), 0, (ranks - 1).clamp(min=0)).view(x.shape).where(mask, x)
