"""A row-major matrix for kernels. `matrix[row, column]` is one multiplication, one addition and one access.

An index into a NumPy array may be negative, and the check for that would keep a loop from being vectorised.
"""

import operator
from typing import Any, NamedTuple

from numba.extending import overload

from .intrinsics import advance, helper


class Matrix(NamedTuple):
    elements: Any  # A pointer.
    stride: int  # From one row to the next.


def _is_element(matrix: Any, place: Any) -> bool:
    return getattr(matrix, "instance_class", None) is Matrix and getattr(place, "count", None) == 2


@overload(operator.getitem, jit_options={"forceinline": True})
def _read(matrix: Any, place: Any) -> Any:
    def read(matrix: Any, place: Any) -> Any:
        return matrix.elements[place[0] * matrix.stride + place[1]]

    return read if _is_element(matrix, place) else None


@overload(operator.setitem, jit_options={"forceinline": True})
def _write(matrix: Any, place: Any, value: Any) -> Any:
    def write(matrix: Any, place: Any, value: Any) -> None:
        matrix.elements[place[0] * matrix.stride + place[1]] = value

    return write if _is_element(matrix, place) else None


@helper
def corner(matrix: Any, row: int, column: int) -> Any:
    """A pointer to one element."""
    return advance(matrix.elements, row * matrix.stride + column)
