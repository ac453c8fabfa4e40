"""Maps that walk the same elements become one launch of maps.cu: an optimizer's, and those of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import prod
from typing import Any

from tinygrad_edu_kernels.cuda import Launch, source, words

from ...core.array import Array, restrided
from ...core.dispatch import Map
from ...core.dtypes import DType
from ...core.layout import Layout, Shape, expanded, reshaped_strides
from ..loops import split_nest, strides_of
from .graph import Bytes
from .language import CUDA_C, number_field
from .loops import for_vectors, lie_of, loop_words, offset_type, vector_width
from .planning import Plan, extent, fields

WORTH_SHARING = 2**16  # Elements.
MOST_OPERANDS = 24


def maps(plan: Plan, steps: Sequence[Map], new: Sequence[tuple[Shape, DType]], *operands: Any) -> None:
    everything = [*operands, *(plan.scratch(*each) for each in new)]
    for shape, alike in groupby(steps, lambda step: everything[step.out]._layout.shape):
        stretched = {}
        for step in (together := list(alike)):
            for at in (step.out, *step.operands):
                x = everything[at]
                stretched[at] = restrided(x, expanded(x._layout, shape)) if isinstance(x, Array) else x
        if prod(shape):
            _launch(plan, shape, together, stretched)


def _launch(plan: Plan, shape: Shape, steps: list[Map], operands: dict[int, Any]) -> None:
    """The first of the `operands` is a result, whose order the loops follow."""
    arrays = {at: x for at, x in operands.items() if isinstance(x, Array)}
    nest, _ = split_nest(shape, strides_of(shape, list(arrays.values())))
    width = vector_width([x.dtype for x in arrays.values()], nest.strides, nest.shape[-1])
    declared, loads, stores = [], [], []
    for number, ((at, x), strides) in enumerate(zip(arrays.items(), nest.strides)):
        name, lie = CUDA_C.type_name(x.dtype), lie_of(x.dtype, strides, plan.alignments(x)[0], width)
        place, apart = f"job.x{at} + at[{number}]", f"loops.step({number})"
        is_read = at in next(step for step in steps if at in (step.out, *step.operands)).operands
        declared.append(f"{name}* x{at};")
        loads.append(
            f"auto x{at} = load<WIDTH, {lie}>({place}, {apart});" if is_read else f"Vector<{name}, WIDTH> x{at};"
        )
        if any(step.out == at for step in steps):
            stores.append(f"store<{lie}>({place}, x{at}, {apart});")
    statements, numbers = [], dict[int, str]()
    for program, out, inputs in steps:
        lines = []
        for position, (at, dtype) in enumerate(zip(inputs, program.inputs)):
            numbers |= {} if at in arrays else {at: f"{number_field(dtype)} x{at};"}
            lines.append(f"{CUDA_C.type_name(dtype)} v{position} = {f'x{at}.at[i]' if at in arrays else f'job.x{at}'};")
        statements.append("\n    ".join(["{", *lines, *CUDA_C.statements(program), f"x{out}.at[i] = result;"]) + "\n}")
    code = source(
        *("maps", "elements.cuh", "loops.cuh"),
        fields=" ".join([*declared, *numbers.values()]),
        loads="\n".join(loads),
        statements="\n".join(statements),
        stores="\n".join(stores),
        offset=offset_type(nest),
        arrays=len(arrays),
        dims=len(nest.shape),
        width=width,
    )
    job = words(prod(shape), *loop_words(nest)), *arrays.values(), *fields(operands[at] for at in numbers)
    plan.launch(Launch(code, "maps", *for_vectors(prod(shape), width), (job,)), *(arrays[step.out] for step in steps))


@dataclass
class _Call:
    """One call of a primitive, or several maps that have been joined. Each map is its result, program and operands."""

    run: Callable[[], None]
    reads: list[Bytes]
    writes: list[Bytes]
    maps: list[tuple[Any, ...]]


def _overlap(ours: Sequence[Bytes], theirs: Sequence[Bytes]) -> bool:
    return any(a < d and c < b for a, b in ours for c, d in theirs)


def joined(backend: Any, calls: Sequence[Any]) -> list[Callable[[], None]]:
    """A map is put off until a later one that uses the same large array, if nothing in between is in its way."""

    def span_of(x: Array) -> Bytes:
        first, end = extent(x)
        return backend._address(x) + first, backend._address(x) + end

    done: list[_Call | None] = []
    last_map_on: dict[Bytes, int] = {}
    for run in calls:
        if not isinstance(run, partial):
            return list(calls)
        out, *args = run.args
        is_map = run.func == backend.fused and args[1] is None and prod(out._layout.shape) >= WORTH_SHARING
        reads = [span_of(x) for x in args if isinstance(x, Array)]
        call = _Call(run, reads, [span_of(out)], [(out, args[0], *args[2:])] if is_map else [])
        for at in sorted({last_map_on[span] for span in reads if is_map and span in last_map_on}, reverse=True):
            earlier = done[at]
            if earlier is None or any(
                _overlap(earlier.writes, other.reads + other.writes) or _overlap(earlier.reads, other.writes)
                for other in filter(None, done[at + 1 :])
            ):
                continue
            if both := _as_one(backend, earlier.maps + call.maps, span_of):
                done[at], call = (
                    None,
                    _Call(both, earlier.reads + call.reads, earlier.writes + call.writes, earlier.maps + call.maps),
                )
        large = [span for span in call.reads + call.writes if span[1] - span[0] >= WORTH_SHARING]
        last_map_on |= dict.fromkeys(large if is_map else (), len(done))
        done.append(call)
    return [call.run for call in done if call]


def _as_one(backend: Any, several: list[tuple[Any, ...]], span_of: Callable[[Array], Bytes]) -> Any:
    """None unless one set of loops fits them all, and each thread then touches only its own elements of any result."""
    shape = max((out._layout.shape for out, *_ in several), key=len)
    places: dict[Any, int] = {}
    operands, steps, written = list[Any](), [], []
    for out, program, *inputs in several:
        found = []
        for x in (out, *inputs):
            key: Any = object()
            if isinstance(x, Array):
                strides = reshaped_strides(*x._layout[:2], shape) if prod(x._layout.shape) == prod(shape) else None
                if strides is None or (all(strides) and abs(strides[-1]) != 1):  # map.cu is better at transposing.
                    return None
                x, key = restrided(x, Layout(shape, strides, x._layout.offset)), (backend._address(x), strides, x.dtype)
            if key not in places:
                places[key] = len(operands)
                operands.append(x)
            found.append(places[key])
        steps.append(Map(program, found[0], tuple(found[1:])))
        written.append(found[0])
    spans = {at: span_of(x) for at, x in enumerate(operands) if isinstance(x, Array)}
    is_tangled = any(at != other and _overlap([spans[at]], [spans[other]]) for at in written for other in spans)
    return None if is_tangled or len(operands) > MOST_OPERANDS else partial(backend.maps, tuple(steps), (), *operands)
