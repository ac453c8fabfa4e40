"""What the backends that generate their own loops have in common."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..core import scalar
from ..core.dtypes import DType, Number, extremes
from ..core.expr import Program, ScalarOp, trace
from ..core.layout import Shape, merged


class Nest(NamedTuple):
    """Nested loops over one or more arrays."""

    shape: Shape
    strides: tuple[Shape, ...]


def nest_over(dims: Sequence[int], shape: Shape, *strides: Shape) -> Nest:
    """The fewest loops that walk `dims`, in that order."""
    return Nest(*merged(tuple(shape[dim] for dim in dims), [tuple(each[dim] for dim in dims) for each in strides]))


@lru_cache(maxsize=4096)
def reduction_nests(shape: Shape, strides: Shape, dims: Shape) -> tuple[Nest, Nest]:
    """The loops over the results, and the loops over the elements of one result, in memory order."""
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    return nest_over(kept, shape, strides), nest_over(sorted(dims, key=lambda dim: -strides[dim]), shape, strides)


@lru_cache(maxsize=4096)
def batch_nest(shape: Shape, a_strides: Shape, b_strides: Shape) -> Nest:
    return nest_over(range(len(shape) - 2), shape, a_strides, b_strides)


def combiner(op: ScalarOp, dtype: DType) -> tuple[Program, Number]:
    """The program that adds one more element to a total, and the total of no elements."""
    if op in (scalar.add, scalar.mul):
        dtype, identity = scalar.accumulator(dtype), int(op is scalar.mul)
        return trace(op, (dtype, dtype), dtype), identity
    lowest, highest = extremes(dtype)
    return trace(op, (dtype, dtype), dtype), lowest if op is scalar.maximum else highest
