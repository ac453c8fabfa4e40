"""From the tensors of a product to the launch of a rung."""

from __future__ import annotations

from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import Any

from tinygrad_edu_kernels.cuda import ladder, products
from tinygrad_edu_kernels.cuda.hopper import LINE, Windows
from tinygrad_edu_kernels.cuda.products import Axis, Choice, Operand

from ...core import scalar
from ...core.array import Array, restrided
from ...core.dtypes import DType, widened
from ...core.expr import Program, trace
from ...core.layout import MAX_DIMS, Layout, Shape, cut, merged, reshaped_strides
from ..loops import Nest, batch_nest, copying, strides_of
from .language import CUDA_C, element_code
from .loops import lie_of
from .planning import Plan, fields
from .teams import fused

Signature = tuple[Shape, Shape, DType, Any]
ONE: Axis = ((1,), (0,))
WORTH_A_REDUCTION = 2**16  # Multiply-adds. Fewer take no longer than their launch, and a product can have an epilogue.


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


def matmul(plan: Plan, epilogue: Program | None, out: Array, a: Array, b: Array, *more: Any) -> None:
    if plan.rung in ladder.RUNGS and not a.dtype.is_narrow:
        _on_lower_rung(plan, plan.rung, out, a, b)
    elif multiply(plan, epilogue, out, a, b, *more):
        return
    if epilogue:
        fused(plan, epilogue, None, out, out, *more)


def _on_lower_rung(plan: Plan, rung: str, out: Array, a: Array, b: Array) -> None:
    shape, a_strides, b_strides = out._layout.shape, a._layout.strides, b._layout.strides
    (m, n), k, strides = shape[-2:], a._layout.shape[-1], a_strides[-2:] + b_strides[-2:]
    nest, name = batch_nest(shape, a_strides, b_strides), CUDA_C.type_name(a.dtype)
    padding = (0,) * (MAX_DIMS - len(nest.shape))
    batch = (len(nest.shape), *(n for row in (nest.shape, *nest.strides) for n in (*row, *padding)))  # A `Nest` in C.
    plan.launch(ladder.matmul(rung, (a, b, out), m, n, k, strides, prod(shape[:-2]), batch, name), out)


def multiply(plan: Plan, epilogue: Program | None, out: Array, a: Array, b: Array, *more: Any) -> bool:
    """On an upper rung. Returns whether it has run the epilogue too."""
    signatures, shape = (out._signature, a._signature, b._signature), out._layout.shape
    if 1 in shape[-2:] and not plan.rung and (thin := as_sum_of_products(*signatures)):
        views = (restrided(x, Layout(thin.shape, each, x._layout.offset)) for x, each in zip((out, a, b), thin.strides))
        fused(plan, trace(scalar.mul, (a.dtype, b.dtype), widened(a.dtype)), scalar.add, *views)
        return False
    three, strides = operands(*signatures, plan.alignments(out, a, b)), strides_of(shape, more)
    choice = products.choose(*three[:2], plan.chip, plan.tf32, plan.rung)
    # The few threads of that rung would wait for each load in turn. A launch of its own reads a whole matrix sooner.
    reads_a_matrix = choice.rung == "warp_groups" and any(all(each) for each in strides)
    if choice.parts > 1 or epilogue is None or reads_a_matrix:
        _without_epilogue(plan, choice, three, out, a, b)
        return False
    width = 4 if three[2].has_vectors(True, 4) else 1
    lies = [lie_of(*each, width) for each in zip(epilogue.inputs[1:], strides, plan.alignments(*more))]
    code, of_tensors = element_code(epilogue, lies, first=1), tuple(each for each, lie in zip(strides, lies) if lie)
    plan.launch(products.recipe(choice, *three, plan.chip, code, of_tensors).launch(a, b, out, *fields(more)), out)
    return True


def _without_epilogue(plan: Plan, choice: Choice, three: tuple[Operand, ...], out: Array, a: Array, b: Array) -> None:
    """With several parts of k, each has partial sums of its own, which a second launch adds up."""
    left, right, c = three
    if choice.parts == 1:
        return plan.launch(products.recipe(choice, left, right, c, plan.chip).launch(a, b, out), out)
    shape, wide = (choice.parts, prod(out._layout.shape)), widened(a.dtype)
    partials, c = (
        plan.scratch(shape, wide),
        c._replace(type=CUDA_C.type_name(wide), itemsize=wide.itemsize, alignment=16),
    )
    plan.launch(products.recipe(choice, left, right, c, plan.chip).launch(a, b, partials), partials)
    return fused(plan, copying(wide), scalar.add, restrided(out, Layout(shape, (0, 1), out._layout.offset)), partials)


def as_sum_of_products(out: Signature, a: Signature, b: Signature) -> Nest | None:
    """Loops over the result, A and B, for a product with one row or column: a dot, or a depthwise convolution.

    A tile would be nearly all padding. None if the product is tiny, or if no loops walk both operands.
    """
    *batch, m, n = out[0]
    count = prod(batch)
    k = prod(a[0]) // (count * m)
    if count * m * n * k < WORTH_A_REDUCTION or a[2].itemsize == 1:
        return None
    sizes = {"b": count, "m": m, "n": n, "k": k}
    axes = [
        dict(zip(names, cut(x[0], x[1], tuple(sizes[name] for name in names))))
        for x, names in ((out, "bmn"), (a, "bmk"), (b, "bkn"))
    ]
    shape: Shape = ()
    strides: list[Shape] = [(), (), ()]
    for name in sizes:  # Each index is cut into digits wherever any of the three cuts it.
        places = sorted({1, *(place for x in axes if name in x for place in accumulate(x[name][0][::-1], mul))})
        digits = tuple(larger // smaller for smaller, larger in pairwise(places))[::-1]
        if prod(digits) != sizes[name]:
            return None
        steps: Any = [reshaped_strides(*x[name], digits) if name in x else (0,) * len(digits) for x in axes]
        shape, strides = shape + digits, [before + more for before, more in zip(strides, steps)]
    return Nest(*merged(shape, strides))


def can_gather(images: Layout, windows: Any) -> bool:
    """With few channels, most of each line that the copy engine brings would be zeros."""
    gathered = Windows(*images[:2], *windows)
    count = images.shape[0] * prod(gathered.counts)
    return images.shape[3] >= LINE // 2 and images.offset % 8 == 0 and count < 2**30 and gathered.suits_the_copy_engine


def multiply_windows(plan: Plan, windows: Any, over_windows: bool, out: Array, images: Array, other: Array) -> None:
    name, shape, (sizes, strides, _) = CUDA_C.type_name(out.dtype), out._layout.shape, other._layout
    gathered = products.packed(name, shape[over_windows], sizes[0], along_k=not over_windows)
    pairs = [
        (gathered._replace(windows=Windows(*images._layout[:2], *windows)), images),
        (Operand(name, 2, ONE, (sizes[1:], strides[1:]), (sizes[:1], strides[:1])), other),
    ]
    (left, a), (right, b) = pairs[::-1] if over_windows else pairs
    _without_epilogue(
        plan,
        products.choose(left, right, plan.chip),
        (left, right, products.packed(name, shape[0], shape[1])),
        out,
        a,
        b,
    )
