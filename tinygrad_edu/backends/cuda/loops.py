"""Fits map.cu and reduce.cu to a program and to the strides of its arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tinygrad_edu_kernels.cuda import Launch, source

from ...core.dtypes import DType, widened
from ...core.expr import Program, ScalarOp
from ...core.layout import Shape, packed
from ..loops import Nest, combiner, runs_across
from .language import CUDA_C, element_code, literal

THREADS = 256  # In a block.
BUSY = 1024  # So many threads on each multiprocessor hide the wait for memory.

#: For the result and then each operand, the power of two up to 16 that divides its address. 0 for a number.
Alignments = tuple[int, ...]


def lie_of(dtype: DType, strides: Shape, alignment: int, width: int) -> str | None:
    """How `width` neighbours along the last dimension lie in memory."""
    if not alignment:
        return None
    whole = min(16, width * dtype.itemsize)
    is_aligned = alignment >= whole and not any(stride * dtype.itemsize % whole for stride in strides[:-1])
    return "SAME" if strides[-1] == 0 else "PACKED" if strides[-1] == 1 and is_aligned and width > 1 else "APART"


def _width(program: Program, nest: Nest, alignments: Alignments) -> int:
    dtypes = zip((program.dtype, *program.inputs), nest.strides, alignments)
    widest = max((dtype.itemsize for dtype, strides, _ in dtypes if strides[-1]), default=4)
    return next(width for width in (8, 4, 2, 1) if nest.shape[-1] % width == 0 and (width < 8 or widest <= 2))


def _words(nest: Nest, alignments: Alignments) -> list[int]:
    """The fields of `Loops`."""
    return [*nest.shape, *(stride for each, is_array in zip(nest.strides, alignments) if is_array for stride in each)]


def _source(
    kernel: str, program: Program, nest: Nest, alignments: Alignments, lies: Sequence[str | None], **more: object
) -> str:
    reaches = [sum((size - 1) * abs(stride) for size, stride in zip(nest.shape, each)) for each in nest.strides]
    offset = "int" if max(prod(nest.shape), *reaches) < 2**30 else "long long"
    code = element_code(program, lies)._asdict()
    return source(kernel, "elements.cuh", "loops.cuh", **code, offset=offset, arrays=sum(map(bool, alignments)), **more)


@lru_cache(maxsize=8192)
def map_launch(program: Program, nest: Nest, alignments: Alignments) -> Launch:
    """Its `args` are a job's fields, up to the pointers."""
    width, count = _width(program, nest, alignments), prod(nest.shape)
    lie, *lies = (lie_of(*each, width) for each in zip((program.dtype, *program.inputs), nest.strides, alignments))
    parts = {"type": CUDA_C.type_name(program.dtype), "dims": len(nest.shape), "width": width, "lie": lie}
    code = _source("map", program, nest, alignments, lies, **parts)
    return Launch(code, "map", (-(-count // (width * THREADS)),), (THREADS,), (count, *_words(nest, alignments)))


class Teams(NamedTuple):
    """How threads share the work of a reduction."""

    across: bool
    width: int
    lanes: int  # Threads for one part of one result.
    parts: int
    at_once: int  # Vectors that a thread loads before it waits for the first.


@lru_cache(maxsize=4096)
def teams(program: Program, kept: Nest, reduced: Nest, alignments: Alignments, processors: int) -> Teams:
    count, length, enough = prod(kept.shape), prod(reduced.shape), BUSY * processors
    across = len(kept.strides) > 1 and runs_across(kept, reduced)
    width = 1 if across else _width(program, reduced, alignments)
    steps = length // width
    lanes = 1 if across or steps <= 4 else min(32, 1 << (steps - 1).bit_length())
    most = THREADS // min(8, 1 << (count - 1).bit_length()) if across else THREADS  # 8 results fill a sector.
    while lanes < most and count * lanes < enough and steps > 4 * lanes:
        if across and lanes == 8 and count >= 32 and steps > 32 * most:
            break  # It will be cut into parts in any case, so a warp may as well keep its 32 neighbours.
        lanes *= 2
    at_once = 8 if width == 1 and len(program.instructions) < 24 else 4 if len(program.instructions) < 48 else 1
    parts = min(2 * enough // (count * lanes), steps // (at_once * lanes)) if steps > 2 * at_once * lanes else 1
    each = -(-steps // (lanes * max(parts, 1)))
    return Teams(across, width, lanes, max(parts, 1), -(-each // -(-each // at_once)) if each < 16 else at_once)


@lru_cache(maxsize=4096)
def reduce_launch(
    program: Program, op: ScalarOp, kept: Nest, reduced: Nest, alignments: Alignments, teams: Teams, stored: DType
) -> Launch:
    """With several parts, the result is a packed array of the kept shape, and one more dimension for them."""
    across, width, lanes, parts, at_once = teams
    if parts > 1:
        kept = Nest(kept.shape, (packed((*kept.shape, parts)).strides[:-1], *kept.strides[1:]))
    whole = Nest(kept.shape + reduced.shape, tuple(a + b for a, b in zip(kept.strides, reduced.strides)))
    lies = [lie_of(*each, width) for each in zip(program.inputs, whole.strides[1:], alignments[1:])]
    combine, identity = combiner(op, widened(program.dtype))
    code = _source(
        *("reduce", program, whole, alignments, lies),
        type=CUDA_C.type_name(stored),
        wide=CUDA_C.type_name(combine.dtype),
        identity=literal(identity),
        combine="\n".join(CUDA_C.statements(combine)),
        kept_dims=len(kept.shape),
        dims=len(reduced.shape),
        across=str(across).lower(),
        at_once=at_once,
        width=width,
        lanes=lanes,
    )
    count = prod(kept.shape)
    words = (count, prod(reduced.shape), parts, *_words(kept, alignments), *_words(reduced, alignments))
    return Launch(code, "reduce", (-(-count * lanes // THREADS) * parts,), (THREADS,), words)
