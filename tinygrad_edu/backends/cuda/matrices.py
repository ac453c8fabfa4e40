"""From the tensors of a product to the launch of a rung."""

from __future__ import annotations

from math import prod
from typing import Any

from tinygrad_edu_kernels import tuned
from tinygrad_edu_kernels.cuda import Chip, products
from tinygrad_edu_kernels.cuda.products import Axis, Choice, Operand, Recipe

from ...core.dtypes import DType, widened
from ...core.expr import Program
from ...core.layout import Shape, cut, merged
from .language import CUDA_C, element_code
from .loops import lie_of

Signature = tuple[Shape, Shape, DType, Any]
ONE: Axis = ((1,), (0,))


def _joined(outer: Axis, inner: Axis) -> Axis:
    sizes, (strides,) = merged(outer[0] + inner[0], [outer[1] + inner[1]])
    return sizes, strides


def operands(out: Signature, a: Signature, b: Signature, alignments: Shape) -> tuple[Operand, Operand, Operand]:
    *batch, m, n = out[0]
    count = prod(batch)
    k = prod(a[0]) // (count * m)
    c, left, right = (
        Operand(CUDA_C.type_name(dtype), dtype.itemsize, *cut(shape, strides, (count, *sizes)), alignment)  # type: ignore[call-arg,arg-type]
        for (shape, strides, dtype, _), sizes, alignment in zip((out, a, b), ((m, n), (m, k), (k, n)), alignments)
    )
    right = right._replace(rows=right.depth, depth=right.rows)
    if count > 1 and not any(
        left.batch[1]
    ):  # Every image meets the same filters. As one wide product they fill more tiles.
        right = right._replace(batch=ONE, rows=_joined(right.batch, right.rows))
        left, c = left._replace(batch=ONE), c._replace(batch=ONE, depth=_joined(c.batch, c.depth))
    return left, right, c


@tuned.cached
def plan(
    signatures: tuple[Signature, Signature, Signature],
    alignments: Shape,
    setting: tuple[Chip, bool, str | None],
    epilogue: Program | None,
    strides: tuple[Shape, ...],
) -> tuple[Choice, Recipe, bool]:
    """`alignments` are of the result, A, B and the epilogue's operands, whose `strides` follow.

    With several parts, the result is their totals, one after another. The last value says whether the launch
    runs the epilogue.
    """
    a, b, c = operands(*signatures, alignments[:3])
    choice, chip = products.choose(a, b, *setting), setting[0]
    if choice.parts > 1:
        total = widened(signatures[1][2])
        c = c._replace(type=CUDA_C.type_name(total), itemsize=total.itemsize, alignment=16)
    # The few threads of that rung would wait for each load in turn. A launch of its own reads a whole matrix sooner.
    reads_a_matrix = choice.rung == "warp_groups" and any(all(each) for each in strides)
    if choice.parts > 1 or epilogue is None or reads_a_matrix:
        return choice, products.recipe(choice, a, b, c, chip), False
    width = 4 if c.has_vectors(True, 4) else 1
    lies = [lie_of(*each, width) for each in zip(epilogue.inputs[1:], strides, alignments[3:])]
    of_tensors = tuple(each for each, lie in zip(strides, lies) if lie)
    return choice, products.recipe(choice, a, b, c, chip, element_code(epilogue, lies, first=1), of_tensors), True
