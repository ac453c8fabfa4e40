"""What the backends that generate their own loops have in common."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..core import scalar
from ..core.array import Array
from ..core.dtypes import DType, Number, extremes
from ..core.elementwise import order_dimensions
from ..core.expr import Program, ScalarOp, trace
from ..core.layout import Shape, merged

OVERWRITE = ScalarOp("overwrite", lambda old, new: new)


class Nest(NamedTuple):
    """Nested loops over one or more arrays."""

    shape: Shape
    strides: tuple[Shape, ...]


def nest_over(dims: Sequence[int], shape: Shape, *strides: Shape) -> Nest:
    """The fewest loops that walk `dims`, in that order."""
    return Nest(*merged(tuple(shape[dim] for dim in dims), [tuple(each[dim] for dim in dims) for each in strides]))


def strides_of(shape: Shape, operands: Sequence[Array | Number]) -> tuple[Shape, ...]:
    """A number stands still."""
    return tuple([x._layout.strides if isinstance(x, Array) else (0,) * len(shape) for x in operands])


@lru_cache(maxsize=4096)
def split_nest(shape: Shape, strides: tuple[Shape, ...]) -> tuple[Nest, Nest]:
    """The loops over the results, and those over what is combined into one: where the first array has stride 0."""
    out, *inputs = strides
    widest = sorted(inputs, key=lambda each: each.count(0))  # They move the most bytes, so their order counts most.
    combined = [dim for dim, size in enumerate(shape) if size > 1 and not out[dim]]
    order = order_dimensions(shape, widest if combined else [out, *widest])
    kept, reduced = ([dim for dim in order if (dim in combined) == wanted] for wanted in (False, True))
    return nest_over(kept, shape, *strides), nest_over(reduced, shape, *strides)


def runs_across(kept: Nest, reduced: Nest) -> bool:
    """Whether neighbouring results of a reduction come from neighbouring elements."""
    pairs = zip(kept.strides[1:], reduced.strides[1:])
    along_kept, along_reduced = min(pairs, key=lambda pair: (pair[0] + pair[1]).count(0))
    return along_kept[-1] == 1 and along_reduced[-1] != 1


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


def copying(dtype: DType) -> Program:
    return trace(scalar.copy, (dtype,), dtype)
