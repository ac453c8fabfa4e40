"""Fits map.cu and gather.cu to the strides of their arrays, and has what all kernels on loops.cuh share."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tinygrad_edu_kernels.cuda import Launch, inverse, source, words

from ...core import scalar
from ...core.array import Array
from ...core.dtypes import DType, int64
from ...core.expr import Program, trace
from ...core.layout import Shape
from ..loops import Nest, nest_over, split_nest
from .language import CUDA_C, element_code
from .planning import Plan

THREADS = 256  # In a block.
BUSY = 1024  # So many threads on each multiprocessor hide the wait for memory.

#: For the result and then each operand, the power of two up to 16 that divides its address. 0 for a number.
Alignments = tuple[int, ...]


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def lie_of(dtype: DType, strides: Shape, alignment: int, width: int) -> str | None:
    """How `width` neighbours along the last dimension lie in memory."""
    if not alignment:
        return None
    whole = min(16, width * dtype.itemsize)
    is_aligned = alignment >= whole and not any(stride * dtype.itemsize % whole for stride in strides[:-1])
    return "SAME" if strides[-1] == 0 else "PACKED" if strides[-1] == 1 and is_aligned and width > 1 else "APART"


def vector_width(dtypes: Sequence[DType], strides: Sequence[Shape], length: int) -> int:
    """16 bytes of the arrays that come from memory. One that is broadcast comes from the cache, and has no say."""
    widest = max((dtype.itemsize for dtype, steps in zip(dtypes, strides) if all(steps)), default=4)
    return next(width for width in (8, 4, 2, 1) if length % width == 0 and (width < 8 or widest <= 2))


def loop_words(nest: Nest, alignments: Alignments | None = None) -> list[int]:
    """The fields of `Loops`."""
    inverses = (magic | shift << 32 for magic, shift in map(inverse, nest.shape))
    arrays = [strides for at, strides in enumerate(nest.strides) if alignments is None or alignments[at]]
    return [*nest.shape, *inverses, *(stride for strides in arrays for stride in strides)]


def offset_type(nest: Nest, *more: int) -> str:
    """For all positions and offsets in `nest`, and `more` that a kernel has to count up to."""
    reaches = [sum((size - 1) * abs(stride) for size, stride in zip(nest.shape, each)) for each in nest.strides]
    return "int" if max(prod(nest.shape), *reaches, *more) < 2**30 else "long long"


def in_tiles(nest: Nest, dtypes: Sequence[DType], width: int) -> Nest:
    """If an operand lies transposed to the result, a warp must cover a tile, or one of the two wastes most of each
    sector. So the last loop, and the one along which that operand lies, are each cut into an outer and an inner one."""
    transposed = (each for each in nest.strides[1:] if all(each) and abs(each[-1]) > 1 and 1 in each)
    if (operand := next(transposed, None)) is None:
        return nest
    down, across = operand.index(1), len(nest.shape) - 1

    def largest_divisor(dim: int, most: int, step: int = 1) -> int:
        return next(n for n in range(max(most, step), 0, -1) if nest.shape[dim] % n == 0 and n % step == 0)

    inner = {down: largest_divisor(down, 64), across: largest_divisor(across, 64 // dtypes[0].itemsize, width)}
    outer = [dim for dim in range(across) if dim != down] + [down, across]
    shape = (*(nest.shape[dim] // inner.get(dim, 1) for dim in outer), *inner.values())
    strides = [(*(each[dim] * inner.get(dim, 1) for dim in outer), each[down], each[across]) for each in nest.strides]
    return nest_over(range(len(shape)), shape, *strides)


def for_vectors(count: int, width: int) -> tuple[Shape, Shape]:
    return (-(-count // (width * THREADS)),), (THREADS,)


def map_over(plan: Plan, program: Program, nest: Nest, out: Array, *operands: Any) -> None:
    """`nest` walks the result, and then each operand."""
    dtypes, count, alignments = (program.dtype, *program.inputs), prod(nest.shape), plan.alignments(out, *operands)
    width = vector_width(dtypes, nest.strides, nest.shape[-1])
    nest = in_tiles(nest, dtypes, width)
    lie, *lies = (lie_of(*each, width) for each in zip(dtypes, nest.strides, alignments))
    code = source(
        *("map", "elements.cuh", "loops.cuh"),
        **element_code(program, lies)._asdict(),
        type=CUDA_C.type_name(program.dtype),
        offset=offset_type(nest),
        arrays=sum(map(bool, alignments)),
        dims=len(nest.shape),
        width=width,
        lie=lie,
    )
    job = words(count, *loop_words(nest, alignments))
    plan.do_job(Launch(code, "map", *for_vectors(count, width), (job,)), out, *operands)


def elementwise(plan: Plan, stages: Any, out: Array, *operands: Any) -> None:
    """`stages` are the results of the core's pipeline."""
    map_over(plan, stages.program, Nest(stages.loop_shape, stages.loop_strides), out, *operands)


def copy(plan: Plan, out: Array, x: Array) -> None:
    """Of one shape. It converts to the dtype of `out`."""
    nest, _ = split_nest(out._layout.shape, (out._layout.strides, x._layout.strides))
    map_over(plan, trace(scalar.copy, (x.dtype,), out.dtype), nest, out, x)


def gather(plan: Plan, dim: int, out: Array, index: Array, x: Array) -> None:
    shape, in_x, dtype = out._layout.shape, x._layout.strides, x.dtype
    nest = nest_over(
        range(len(shape)), shape, out._layout.strides, index._layout.strides, (*in_x[:dim], 0, *in_x[dim + 1 :])
    )
    width, count = vector_width([dtype], nest.strides, nest.shape[-1]), prod(shape)
    strides = *nest.strides[:2], (in_x[dim], *nest.strides[2])
    lie, index_lie, x_lie = map(lie_of, (dtype, int64, dtype), strides, plan.alignments(out, index, x), [width] * 3)
    code = source(
        *("gather", "elements.cuh", "loops.cuh"),
        type=CUDA_C.type_name(dtype),
        offset=offset_type(nest),
        arrays=3,
        dims=len(nest.shape),
        width=width,
        lie=lie,
        index_lie=index_lie,
        whole_vectors=(index_lie, x_lie) == ("SAME", "PACKED"),
    )
    job = words(count, in_x[dim], *loop_words(nest))
    plan.do_job(Launch(code, "gather", *for_vectors(count, width), (job,)), out, index, x)


def for_each(code: str, name: str, count: int, *args: Any) -> Launch:
    """For a kernel that uses FOR_EACH."""
    return Launch(code, name, (min(-(-count // THREADS), 2**20),), (THREADS,), (count, *args))


def random_bits(plan: Plan, out: Array, key: Array, offset: Any) -> None:
    plan.launch(for_each(source("philox", "philox.cuh"), "philox", out._layout.shape[0], out, key, offset), out)
