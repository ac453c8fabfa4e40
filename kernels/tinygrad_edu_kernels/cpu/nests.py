"""Nested loops, as words that a kernel can read: the number of dimensions, their sizes, then each array's strides."""

from collections.abc import Sequence
from typing import Any

from .intrinsics import helper


def nest_words(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[int]:
    return [len(shape), *shape, *(stride for each in strides for stride in each)]


@helper
def locate(nest: Any, array: int, position: int) -> int:
    """The offset in one array of the element that the nest reaches at `position`."""
    ndim, offset = nest[0], 0
    for dim in range(ndim - 1, 0, -1):
        position, index = divmod(position, nest[1 + dim])
        offset += index * nest[1 + (array + 1) * ndim + dim]
    return offset + position * nest[1 + (array + 1) * ndim]


@helper
def inner_size(nest: Any) -> int:
    return nest[nest[0]]


@helper
def inner_stride(nest: Any, array: int) -> int:
    return nest[(array + 2) * nest[0]]


@helper
def list_offsets(table: Any, nest: Any, first: int, count: int) -> None:
    """Writes down where a nest over one array is at each of `count` positions."""
    size, stride, done = inner_size(nest), inner_stride(nest, 0), 0
    while done < count:
        start, run = locate(nest, 0, first + done), min(count - done, size - (first + done) % size)
        for i in range(run):
            table[done + i] = start + i * stride
        done += run
