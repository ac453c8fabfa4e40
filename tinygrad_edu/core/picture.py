"""`te.strides`: a tensor's layout and storage, as a record."""

from __future__ import annotations

from ..records.strides import MOST_CELLS, Strides, shown_indices
from .array import Array, restrided
from .layout import Layout
from .primitives import to_host


def strides(tensor: Array) -> Strides:
    """Which place in its storage each element of `tensor` is read from. In a notebook it draws itself."""
    if not isinstance(tensor, Array):
        raise TypeError(f"te.strides takes a tensor, not {type(tensor).__name__}.")
    shape, steps, offset = tensor._layout
    size = tensor._storage.nbytes // tensor.dtype.itemsize
    start = 0 if offset < MOST_CELLS else min(offset, size)
    storage = to_host(restrided(tensor, Layout((min(size - start, MOST_CELLS),), (1,), start)))
    values = to_host(tensor)
    cells = tuple(
        (index, offset + sum(i * step for i, step in zip(index, steps)), values[index].item())
        for index in shown_indices(shape)
    )
    return Strides(shape, steps, offset, size, cells, start, tuple(storage.tolist()))
