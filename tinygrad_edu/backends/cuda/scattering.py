"""A scatter with no atomics: short rows are walked in order, and long ones are first sorted by their index."""

from __future__ import annotations

from math import prod

from tinygrad_edu_kernels.cuda import Chip, Launch, source, words

from ...core.array import Array, restrided
from ...core.dtypes import DType, widened
from ...core.elementwise import order_dimensions
from ...core.expr import ScalarOp
from ...core.layout import Layout, Shape, packed, span
from ..loops import OVERWRITE, Nest, nest_over
from . import sorting
from .language import CUDA_C
from .loops import BUSY, THREADS, copy, loop_words, offset_type, power_of_two
from .planning import Plan
from .teams import HEADERS, team_code

#: A walk waits for memory at each turn. Beyond so many, sorting is quicker; much sooner if rows share their index.
MOST_TURNS, MOST_TURNS_OF_SHARED = 128, 2
IN_A_THREAD = 16  # Sorted entries.


def scatter(plan: Plan, dim: int, op: ScalarOp, out: Array, index: Array, values: Array) -> None:
    shape, strides = index._layout.shape, (out._layout.strides, index._layout.strides, values._layout.strides)
    if launch := _walk(op, out.dtype, shape, strides, dim, plan.chip):
        return plan.do_job(launch, out, index, values)

    # Each distinct row of the index is sorted once, however many rows of values it is broadcast over.
    distinct = [other for other, size in enumerate(shape) if other != dim and size > 1 and strides[1][other]]
    rows, length, size = prod(shape[other] for other in distinct), shape[dim], out._layout.shape[dim]
    place = sorting.place_dtype(max(length, size))
    unsorted, in_order, order = (plan.scratch((rows, length), place) for _ in range(3))
    dims = [*distinct, dim]
    wanted = Layout(tuple(shape[at] for at in dims), tuple(strides[1][at] for at in dims), index._layout.offset)
    copy(plan, restrided(unsorted, packed(wanted.shape)), restrided(index, wanted))
    sorting.sort(plan, False, order, unsorted, keys=in_order, bits=(size - 1).bit_length())

    row_strides = dict(zip(distinct, packed(wanted.shape).strides))
    in_sorted = tuple(row_strides.get(other, 0) for other in range(len(shape)))
    merged, is_last = 1, False
    while not is_last:
        layouts = out._layout[:2], values._layout[:2], in_sorted
        launch, passed_on = _combine_runs(op, out.dtype, values.dtype, place, *layouts, dim, length, merged)
        if is_last := passed_on is None:
            plan.do_job(launch, out, values, in_order, order, 0)
        else:
            partials = restrided(plan.scratch(passed_on.shape, widened(out.dtype)), passed_on)
            plan.launch(launch._replace(args=((*launch.args, out, values, in_order, order, partials),)), out, partials)
            values, merged = partials, merged * IN_A_THREAD
    return None


def _walk(op: ScalarOp, dtype: DType, shape: Shape, strides: tuple[Shape, ...], dim: int, chip: Chip) -> Launch | None:
    """None if sorting is quicker. `strides` are of the result, the index and the values."""
    nest = nest_over([other for other in order_dimensions(shape, strides) if other != dim], shape, *strides)
    rows, length, enough = prod(nest.shape), shape[dim], BUSY * chip.processors
    across = abs(nest.strides[0][-1]) == 1 and 2 * rows >= enough  # A thread for each row: coalesced, and plenty.
    lanes = 1 if across else min(32, power_of_two(length))
    is_shared = any(size > 1 and not step for size, step in zip(nest.shape, nest.strides[1]))
    most = MOST_TURNS_OF_SHARED if is_shared and not across else MOST_TURNS
    if length > lanes * most and (is_shared or rows * lanes < enough):
        return None
    blanks = team_code(op, dtype, _total(op, dtype), lanes, False)
    code = source("scatter", *HEADERS, **blanks, offset=offset_type(nest), arrays=3, dims=len(nest.shape), width=1)
    job = words(rows, length, *(each[dim] for each in strides), *loop_words(nest))
    return Launch(chip.targeting(code), "scatter", (-(-rows * lanes // THREADS),), (THREADS,), (job,))


def _total(op: ScalarOp, dtype: DType) -> DType:
    return dtype if op is OVERWRITE else widened(dtype)


def _combine_runs(
    op: ScalarOp,
    dtype: DType,
    value_dtype: DType,
    place: DType,
    out: tuple[Shape, Shape],
    values: tuple[Shape, Shape],
    in_sorted: Shape,
    dim: int,
    length: int,
    merged: int,
) -> tuple[Launch, Layout | None]:
    """One launch of scatter_sorted.cu, and the layout of what it passes on. To overwrite, one is enough."""

    def along_dim(each: Shape, number: int) -> Shape:
        return (*each[:dim], number, *each[dim + 1 :])

    entries = values[0][dim]
    shape, is_last = along_dim(values[0], -(-entries // IN_A_THREAD)), entries <= IN_A_THREAD or op is OVERWRITE
    order = order_dimensions(shape, (values[1], out[1]))
    first_entries = along_dim((0,) * len(shape), IN_A_THREAD)
    nest = nest_over(order, shape, along_dim(out[1], 0), along_dim(values[1], 0), in_sorted, first_entries)
    code = source(
        *("scatter_sorted", *HEADERS),
        **team_code(op, dtype, _total(op, dtype), 1, False),
        value=CUDA_C.type_name(value_dtype),
        place=CUDA_C.type_name(place),
        is_first=merged == 1,
        is_last=is_last,
        offset=offset_type(Nest(along_dim(shape, length), (values[1],)), span(Layout(*out))),
        arrays=4,
        dims=len(nest.shape),
        width=IN_A_THREAD,
    )
    job = words(prod(shape), length, entries, merged, out[1][dim], values[1][dim], *loop_words(nest))
    launch = Launch(code, "scatter_sorted", (-(-prod(shape) // THREADS),), (THREADS,), (job,))
    return launch, None if is_last else packed(shape, order)
