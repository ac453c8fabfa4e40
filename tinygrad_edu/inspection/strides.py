"""`te.strides`: a tensor's layout and storage, as a record."""

from __future__ import annotations

from ..core.array import Array
from ..core.primitives import to_host, whole_storage
from ..records import plugged
from ..records.strides import MOST_PLACES, Strides, shown_indices


def strides(tensor: Array) -> Strides:
    """Which place in its storage each element of `tensor` is read from. In a notebook it draws itself."""
    if not isinstance(tensor, Array):
        raise TypeError(f"te.strides takes a tensor, not {type(tensor).__name__}.")
    shape, steps, offset = tensor._layout
    storage = to_host(whole_storage(tensor))
    places = {index: offset + sum(i * step for i, step in zip(index, steps)) for index in shown_indices(shape)}
    cells = tuple((index, place, storage[place].item()) for index, place in places.items())
    shown = range(len(storage)) if len(storage) <= MOST_PLACES else sorted(set(places.values()))
    values = tuple((place, storage[place].item()) for place in shown)
    return Strides(shape, steps, offset, len(storage), cells, values, plugged.caption())
