"""Fits reduce.cu and scan.cu to their rows: how many threads share one, and into how many parts it is cut."""

from __future__ import annotations

from math import prod
from typing import Any

from tinygrad_edu_kernels.cuda import Launch, source, words

from ...core.array import Array, restrided
from ...core.dtypes import DType, widened
from ...core.expr import Program, ScalarOp, trace
from ...core.layout import Layout, Shape, packed, spread_over
from ..loops import Nest, combiner, copying, nest_over, split_nest, strides_of
from .language import CUDA_C, element_code, literal
from .loops import BUSY, THREADS, lie_of, loop_words, map_over, offset_type, power_of_two, vector_width
from .planning import Plan

HEADERS = "elements.cuh", "loops.cuh", "teams.cuh"


def team_code(op: ScalarOp, dtype: DType, wide: DType, lanes: int, across: bool) -> dict[str, Any]:
    """The blanks of teams.cuh."""
    (combine,) = CUDA_C.values(trace(op, (wide, wide), wide)).values()
    names = {"type": CUDA_C.type_name(dtype), "wide": CUDA_C.type_name(wide)}
    return {**names, "combine": combine, "lanes": lanes, "across": across}


def _lanes(rows: int, steps: int, across: bool, enough: int) -> int:
    """For rows that take a thread so many `steps`, if `enough` threads keep the GPU busy."""
    lanes = 1 if across or steps <= 4 else min(32, power_of_two(steps))
    most = THREADS // min(8, power_of_two(rows)) if across else THREADS  # 8 neighbouring rows fill a sector.
    while lanes < most and rows * lanes < enough and steps > 4 * lanes:
        if across and lanes == 8 and rows >= 32 and steps > 32 * most:
            break  # It will be cut into parts in any case, so a warp may as well keep its 32 neighbours.
        lanes *= 2
    return lanes


def _runs_across(kept: Nest, reduced: Nest) -> bool:
    """Whether the operand that moves the most bytes has its neighbours in different rows."""
    pairs = zip(kept.strides[1:], reduced.strides[1:])
    along_kept, _ = min(pairs, key=lambda pair: (pair[0] + pair[1]).count(0))
    return abs(along_kept[-1]) == 1


def reduce(plan: Plan, op: ScalarOp, dims: Shape, out: Array, x: Array) -> None:
    shape = x._layout.shape
    fused(plan, copying(x.dtype), op, restrided(out, Layout(shape, spread_over(shape, dims), out._layout.offset)), x)


def fused(plan: Plan, program: Program, op: ScalarOp | None, out: Array, *operands: Any) -> None:
    """As the primitive, but that a reduction's `out` may have any dtype."""
    shape, alignments = out._layout.shape, plan.alignments(out, *operands)
    kept, reduced = split_nest(shape, strides_of(shape, (out, *operands)))
    if op is None:
        return map_over(plan, program, kept, out, *operands)
    count, length, enough = prod(kept.shape), prod(reduced.shape), BUSY * plan.chip.processors
    across = bool(operands) and _runs_across(kept, reduced)
    outer, inner = (reduced, kept) if across else (kept, reduced)
    whole = Nest(outer.shape + inner.shape, tuple(a + b for a, b in zip(outer.strides, inner.strides)))
    moving = [tuple(step for step, size in zip(each, whole.shape) if size > 1) for each in whole.strides[1:]]
    width = vector_width(program.inputs, moving, inner.shape[-1])
    rows, steps = (count // width, length) if across else (count, length // width)
    lanes = _lanes(rows, steps, across, enough)

    size = len(program.instructions)  # A long program needs its registers for itself.
    at_once = 8 if width == 1 and size < 24 else 4 if size < 48 else 2 if size < 96 else 1
    parts = max(1, min(enough // (rows * lanes), steps // (at_once * lanes))) if steps > 2 * at_once * lanes else 1
    if (each := -(-steps // (lanes * parts))) < 16:
        at_once = -(-each // -(-each // at_once))

    combine, identity = combiner(op, widened(program.dtype))
    lies = [lie_of(*each, width) for each in zip(program.inputs, whole.strides[1:], alignments[1:])]
    is_narrow = any(dtype.is_narrow for dtype in program.inputs)
    arrays = [steps for steps, is_array in zip(reduced.strides, alignments) if is_array]
    code = source(
        "reduce",
        *HEADERS,
        **team_code(op, combine.dtype if parts > 1 else out.dtype, combine.dtype, lanes, across),
        **element_code(program, lies)._asdict(),
        subtotal=CUDA_C.type_name(widened(program.dtype) if is_narrow else combine.dtype),
        identity=literal(identity),
        offset=offset_type(whole),
        arrays=len(arrays),
        kept_dims=len(kept.shape),
        dims=len(reduced.shape),
        moving=sum(any(steps) << at for at, steps in enumerate(arrays)),
        vectors_along="kept" if across else "reduced",
        at_once=at_once,
        width=width,
    )
    written = Nest(kept.shape, (packed((*kept.shape, parts)).strides[:-1], *kept.strides[1:])) if parts > 1 else kept
    job = words(count, length, parts, *loop_words(written, alignments), *loop_words(reduced, alignments))
    launch = Launch(code, "reduce", (-(-rows * lanes // THREADS) * parts,), (THREADS,), (job,))
    if parts == 1:
        return plan.do_job(launch, out, *operands)
    plan.do_job(launch, partials := plan.scratch((*kept.shape, parts), combine.dtype), *operands)
    whole_out = restrided(out, Layout(partials._layout.shape, (*kept.strides[0], 0), out._layout.offset))
    return fused(plan, copying(combine.dtype), op, whole_out, partials)


def scan(plan: Plan, op: ScalarOp, dim: int, out: Array, x: Array) -> None:
    shape, strides, dtype = x._layout.shape, (out._layout.strides, x._layout.strides), x.dtype
    nest = nest_over([other for other in range(len(shape)) if other != dim], shape, *strides)
    rows, length, enough, width = prod(nest.shape), shape[dim], BUSY * plan.chip.processors, 4
    across, steps = strides[0][dim] != 1, -(-length // width)
    lanes = _lanes(rows, steps, across, enough)
    parts = max(1, min(2 * enough // (rows * lanes), steps // (4 * lanes), 16 * lanes))
    part_length = -(-steps // (parts * lanes)) * lanes * width
    parts = -(-length // part_length)

    along = [(*outer, each[dim]) for outer, each in zip(nest.strides, strides)]
    is_packed = length % width == 0 and all(
        lie_of(dtype, *each, width) == "PACKED" for each in zip(along, plan.alignments(out, x))
    )
    combine, identity = combiner(op, dtype)
    blanks = team_code(op, dtype, combine.dtype, lanes, across) | {"identity": literal(identity), "packed": is_packed}
    blanks |= {"offset": offset_type(Nest(shape, strides)), "arrays": 2, "dims": len(nest.shape), "width": width}
    job = words(rows, length, parts, part_length, strides[0][dim], strides[1][dim], *loop_words(nest))
    grid = (-(-rows * lanes // THREADS) * parts,)
    partials: Any = plan.scratch((rows, parts), combine.dtype) if parts > 1 else 0
    for only_totals in [True, False] if parts > 1 else [False]:
        code, args = source("scan", *HEADERS, **blanks, only_totals=only_totals), (job, out, x, partials)
        plan.launch(Launch(code, "scan", grid, (THREADS,), (args,)), partials if only_totals else out)
