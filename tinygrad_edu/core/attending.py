"""The settings of the `attention` primitive, and where its several results lie in its one output."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, NamedTuple

from .array import Array, restrided, wrap
from .dtypes import float32
from .layout import Layout, Shape, packed, permuted

if TYPE_CHECKING:
    from .._tensor import Tensor


def _room(x: Array) -> int:
    """Whatever comes after it is aligned too."""
    return -(-prod(x._layout.shape) // 8) * 8


def _heads_side_by_side(flat: Array, shape: Shape, start: int) -> Tensor:
    """Then joining the heads again, for the next layer, needs no copy."""
    outer, heads, rows, width = shape
    layout = permuted(packed((outer, rows, heads, width)), (0, 2, 1, 3))
    return restrided(flat, layout._replace(offset=flat._layout.offset + start))


class Attending(NamedTuple):
    causal: bool
    scale: float
    dropout: float
    first_counter: int  # Of dropout's random bits.

    @staticmethod
    def size_of_results(query: Array) -> int:
        return _room(query) + prod(query._layout.shape[:3]) * 4 // query.dtype.itemsize

    @staticmethod
    def results_in(flat: Array, query: Array) -> tuple[Tensor, ...]:
        """y, and for each query the logarithm of its softmax's total."""
        shape, start = query._layout.shape, (flat._layout.offset + _room(query)) * flat.dtype.itemsize // 4
        return _heads_side_by_side(flat, shape, 0), wrap(
            flat._storage, Layout((prod(shape[:3]),), (1,), start), float32
        )

    @staticmethod
    def size_of_gradients(query: Array, key: Array) -> int:
        return _room(query) + 2 * _room(key)

    @staticmethod
    def gradients_in(flat: Array, query: Array, key: Array) -> tuple[Tensor, ...]:
        starts = (query, 0), (key, _room(query)), (key, _room(query) + _room(key))
        return tuple(_heads_side_by_side(flat, x._layout.shape, start) for x, start in starts)
