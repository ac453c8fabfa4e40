"""The microkernel on a B that stays where it is.

Packing pays when many rows of A use each panel. A convolution has few filters, and attention small matrices, so
there each vector is loaded straight from a run of neighbours in B. For a convolution, a run is one row of the image:
the windows are never copied at all. A run's last vector has a mask, or else overlaps the one before it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .intrinsics import advance, call_kernel, helper, pointer, prefetch, read_words
from .machine import HAS_MASKS, ROWS, VECTORS
from .microkernel import fitting_tiles, multiply_tile
from .nests import list_offsets, locate
from .packing import find_runs
from .product_words import SIZES_START, Launch
from .vectors import Vectors, lanes_of

KERNEL = """
from tinygrad_edu_kernels.cpu.unpacked import multiply

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    multiply(args, start, stop, np.{name})
"""


class Sizes(NamedTuple):
    """This kernel's own words."""

    m: int
    n: int
    k: int
    part: int
    pieces: int
    workers: int
    room: int  # The bytes of scratch memory for each worker.


def _write_tile(simd: Vectors, rows: int, vectors: int, sizes: Any, args: Any) -> None:
    (*a, b, b_steps, runs, c, c_stride), builder, at = args, simd.builder, simd.at
    sources, places, counts = ([builder.load(at(runs, 3 * j + word)) for j in range(vectors)] for word in range(3))
    starts = [at(b, source) for source in sources]
    masks = [simd.first_lanes(count) if HAS_MASKS else None for count in counts]

    def load_b_row(step: Any) -> Any:
        offset = builder.load(at(b_steps, step))
        return [simd.load(at(start, offset), mask) for start, mask in zip(starts, masks)]

    tile, numbers = multiply_tile(simd, rows, vectors, sizes, a, load_b_row)
    for (i, j), accumulator in tile.items():
        simd.store(builder.load(accumulator), at(at(c, builder.mul(numbers[i], c_stride)), places[j]), masks[j])


@intrinsic
def multiply_runs(
    typing_context: Any, sizes: Any, a: Any, a_rows: Any, a_steps: Any, b: Any, b_steps: Any, runs: Any, c: Any, n: Any
) -> Any:
    """One tile of C = A @ B. Its width, in `sizes`, is a number of runs."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        simd, (height, width, depth) = Vectors(builder, c.dtype.bitwidth), cgutils.unpack_tuple(builder, args[0])
        for rows, vectors in fitting_tiles(builder, height, width, 1):
            _write_tile(simd, rows, vectors, (height, width, depth), args[1:])
        return context.get_dummy_value()

    return types.void(types.UniTuple(types.int64, 3), a, a_rows, a_steps, b, b_steps, runs, c, types.int64), generate


def room_needed(m: int, n: int, k: int) -> int:
    """In bytes, for one thread's tables."""
    return 8 * (m + 2 * k + 4 * n + 8)


@helper
def multiply(args: Any, start: int, stop: int, element: Any) -> None:
    """Each piece of work is `part` rows of one C."""
    launch = read_words(args, 0, Launch)
    m, n, k, part, pieces, workers, room = read_words(args, SIZES_START, Sizes)
    a_batch, b_batch = advance(args, launch.a_batch), advance(args, launch.b_batch)
    a_rows = pointer(launch.scratch + room * -(-start * workers // pieces), np.int64)
    a_steps, b_steps, b_columns = advance(a_rows, m), advance(a_rows, m + k), advance(a_rows, m + 2 * k)
    runs = advance(b_columns, n)
    list_offsets(a_rows, advance(args, launch.a_m), 0, m)
    list_offsets(a_steps, advance(args, launch.a_k), 0, k)
    list_offsets(b_steps, advance(args, launch.b_k), 0, k)
    list_offsets(b_columns, advance(args, launch.b_n), 0, n)
    lanes = lanes_of(pointer(launch.c, element))
    count = find_runs(runs, b_columns, n, lanes, n, n)
    for run in range(0 if HAS_MASKS else count):  # A short one starts earlier, and computes some elements again.
        runs[3 * run] -= lanes - runs[3 * run + 2]
        runs[3 * run + 1] -= lanes - runs[3 * run + 2]

    for piece in range(start, stop):
        matrix, top = divmod(piece, -(-m // part))
        top, bottom = top * part, min(m, (top + 1) * part)
        c = advance(pointer(launch.c, element), matrix * m * n)
        a = advance(pointer(launch.a, element), locate(a_batch, 0, matrix))
        b = advance(pointer(launch.b, element), locate(b_batch, 0, matrix))
        ahead = locate(b_batch, 0, matrix + 1) - locate(b_batch, 0, matrix)
        for run in range(0, count, VECTORS):
            for row in range(top, bottom, ROWS):
                sizes, its_runs = (min(ROWS, bottom - row), min(VECTORS, count - run), k), advance(runs, 3 * run)
                if ahead and piece + 1 < stop:  # Each tile fetches its share of the next B, whose order no CPU guesses.
                    for step in range((row - top) * k // (bottom - top), (row - top + sizes[0]) * k // (bottom - top)):
                        for j in range(sizes[1]):
                            prefetch(b, ahead + b_steps[step] + its_runs[3 * j])
                multiply_runs(sizes, a, advance(a_rows, row), a_steps, b, b_steps, its_runs, advance(c, row * n), n)
        if launch.epilogue:
            call_kernel(launch.epilogue, launch.epilogue_args, top * n, bottom * n - 1)
