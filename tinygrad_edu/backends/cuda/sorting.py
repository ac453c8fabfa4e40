"""Sorts rows: short ones in shared memory, long ones digit by digit, and for the top few by a tournament."""

from __future__ import annotations

from typing import Any

from tinygrad_edu_kernels.cuda import Launch, source

from ...core import scalar
from ...core.array import Array, restrided
from ...core.dtypes import DType, int32, int64
from .language import CUDA_C
from .loops import THREADS, copy, for_each, power_of_two
from .planning import Plan
from .teams import scan

TILE_BYTES = 2**15  # Of the keys and places that a block sorts in shared memory.
SMALLEST_TILE = 2048  # Items. Shorter rows share a block.
SMALLEST_HEAT, THINNING = (
    256,
    8,
)  # A tournament's runs are so long, and at least so many times as long as what they keep.
DIGIT_BITS = 8


def place_dtype(length: int) -> DType:
    return int32 if length < 2**31 else int64


def _source(kernel: str, values: DType, are_keys: bool, place: DType, out: DType, **blanks: int) -> str:
    key = "unsigned long long" if values.itemsize == 8 else "unsigned"
    types = {"type": key if are_keys else CUDA_C.type_name(values), "place": CUDA_C.type_name(place), "key": key}
    headers = ["elements.cuh", "keys.cuh", *(["radix.cuh"] if kernel.startswith("radix") else [])]
    return source(kernel, *headers, **types, out=CUDA_C.type_name(out), **blanks)


def sort(
    plan: Plan, descending: bool, out: Array, x: Array, keys: Array | None = None, bits: int | None = None
) -> None:
    """`out` gets the first places of the stable order of each row of `x`, as many as it has room for.

    With `bits`, x holds whole numbers below 2**bits, and `keys` gets them in their order. All are row-major.
    """
    length, kept = x._layout.shape[1], out._layout.shape[1]
    flipped = (-1 if x.dtype.itemsize == 8 else 2 ** (8 * x.dtype.itemsize) - 1) * descending
    longest_run = TILE_BYTES // (16 if x.dtype.itemsize == 8 else 8)
    heat = max(SMALLEST_HEAT, THINNING * power_of_two(kept))
    if length <= longest_run or (heat <= longest_run and length < 2**31):
        _by_tournament(plan, out, x, flipped, keys, bits is not None, heat)
    elif kept == length:
        _by_digits(plan, out, x, flipped, keys, bits)
    else:
        _by_digits(plan, order := plan.scratch(x._layout.shape, out.dtype), x, flipped, None, bits)
        copy(plan, out, restrided(order, order._layout._replace(shape=out._layout.shape)))


def _key_dtype(x: Array) -> DType:
    return int64 if x.dtype.itemsize == 8 else int32


def _by_tournament(
    plan: Plan, out: Array, x: Array, flipped: int, keys: Array | None, are_keys: bool, heat: int
) -> None:
    """A row that is no longer than a `heat` takes one round."""
    kept, places = out._layout.shape[1], None
    while True:
        rows, length = x._layout.shape
        run = min(power_of_two(length), heat)
        runs, tile = -(-length // run), max(run, SMALLEST_TILE)
        shape = rows, runs * kept
        to = (keys, out) if runs == 1 else (plan.scratch(shape, _key_dtype(x)), plan.scratch(shape, int32))
        code = _source("bitonic_sort", x.dtype, are_keys, int32, to[1].dtype, run_bits=run.bit_length() - 1, tile=tile)
        args = (rows, length, flipped, x, places), to, runs, kept
        plan.launch(Launch(code, "bitonic_sort", (-(-rows * runs * run // tile),), (tile // 8,), args), *_present(to))
        if runs == 1 or to[0] is None:
            return
        (x, places), flipped, are_keys = (to[0], to[1]), 0, True


def _by_digits(plan: Plan, out: Array, x: Array, flipped: int, keys: Array | None, bits: int | None) -> None:
    (rows, length), are_keys, places = x._layout.shape, bits is not None, None
    place, key = place_dtype(length), _key_dtype(x)
    tile = TILE_BYTES // (8 if key is place is int32 else 16)
    tiles, shifts = -(-length // tile), range(0, max(8 * x.dtype.itemsize if bits is None else bits, 1), DIGIT_BITS)
    counts, ends = (plan.scratch((rows, tiles << DIGIT_BITS), place) for _ in range(2))
    spares = [(plan.scratch((rows, length), key), plan.scratch((rows, length), place)) for _ in shifts[1:3]]
    grid, block = (rows * tiles,), (THREADS,)
    for number, shift in enumerate(shifts):
        unsorted = (rows, length, flipped, x, places)
        to: Any = (keys, out) if shift == shifts[-1] else spares[number % 2]
        code = _source("radix_count", x.dtype, are_keys, place, place, tile=tile)
        plan.launch(Launch(code, "radix_count", grid, block, (unsorted, counts, shift)), counts)
        scan(plan, scalar.add, 1, ends, counts)
        code = _source("radix_move", x.dtype, are_keys, place, to[1].dtype, tile=tile)
        plan.launch(Launch(code, "radix_move", grid, block, (unsorted, to, ends, shift)), *_present(to))
        (x, places), flipped, are_keys = to, 0, True


def search(plan: Plan, after_equals: bool, out: Array, rows: Array, values: Array) -> None:
    code = source("search", type=CUDA_C.type_name(rows.dtype), after_equals=after_equals)
    (count, in_a_row), length = out._layout.shape, rows._layout.shape[1]
    plan.launch(for_each(code, "search", count * in_a_row, in_a_row, length, out, rows, values), out)


def _present(arrays: tuple[Array | None, ...]) -> list[Array]:
    return [x for x in arrays if x is not None]
