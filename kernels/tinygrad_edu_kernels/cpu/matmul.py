"""Rung 6, the engine's matmul: the SIMD rung on all cores, for any layout.

Threads split the batch or C, never k, so they share nothing that is written and the bits do not depend on their
number. Each of m, n and k may span several strided dimensions, which is all that a convolution needs.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .driver import Kernel, build, keep, launch, scratch
from .intrinsics import advance, call_kernel, helper, pointer
from .machine import ROWS, VECTOR_BYTES, VECTORS
from .microkernel import microkernel
from .nests import list_offsets, locate, nest_words
from .packing import find_runs, pack_columns, pack_rows, panel_size
from .vectors import lanes_of

BLOCK_K = 576  # A strip of A, as high as the register tile and this deep, stays in the level 1 cache,
BLOCK_BYTES = 6144 * VECTOR_BYTES  # and a packed block of B in level 2. CPUs with wider vectors have larger ones.
BLOCK_M = 8 * ROWS  # So many rows of C are still in the cache when an epilogue gets them.
WORK_PER_THREAD = 2**20  # Multiply-adds. With fewer, waking a thread costs more than it saves.
PACKING_ROWS = 8  # Packing B takes about as long as multiplying so many rows of A by it.

Walk = tuple[tuple[int, ...], tuple[int, ...]]  # The sizes and strides of the dimensions that one index spans.


@helper
def multiply_block(sizes: Any, a: Any, a_rows: Any, a_steps: Any, panels: Any, c: Any, n: int, add: bool) -> None:
    """Each strip of A meets every panel of B."""
    height, width, depth = sizes
    across, size = VECTORS * lanes_of(c), panel_size(depth, lanes_of(c))
    for row in range(0, height, ROWS):
        for column in range(0, width, across):
            tile = min(ROWS, height - row), min(across, width - column), depth
            panel, corner = advance(panels, column // across * size), advance(c, row * n + column)
            microkernel(tile, a, advance(a_rows, row), a_steps, panel, corner, n, add)


@helper
def multiply(args: Any, start: int, stop: int, element: Any) -> None:
    """Each piece of work is one part of one matrix of the batch."""
    epilogue, its_words, m, n, k, part_m, part_n = args[4], args[5], args[6], args[7], args[8], args[9], args[10]
    block_n, block_k, transposed, pieces, workers, room = args[11], args[12], args[13], args[14], args[15], args[16]
    a_batch, a_m, a_k = advance(args, args[17]), advance(args, args[18]), advance(args, args[19])
    b_batch, b_k, b_n = advance(args, args[20]), advance(args, args[21]), advance(args, args[22])
    parts_m, parts_n, longest = -(-m // part_m), -(-n // part_n), table_length(block_n, block_k)

    own = args[3] + room * -(-start * workers // pieces)  # Each thread has room for its tables and its panels.
    a_rows, panels = pointer(own, np.int64), pointer(own + 7 * 8 * longest, element)
    a_steps, b_steps = advance(a_rows, longest), advance(a_rows, 2 * longest)
    b_columns, runs = advance(a_rows, 3 * longest), advance(a_rows, 4 * longest)
    lanes, listed, count = lanes_of(panels), (-1, -1), 0

    for piece in range(start, stop):
        matrix, part = divmod(piece, parts_m * parts_n)
        top, left = part // parts_n * part_m, part % parts_n * part_n
        bottom, right = min(top + part_m, m), min(left + part_n, n)
        c = advance(pointer(args[0], element), matrix * m * n)
        a = advance(pointer(args[1], element), locate(a_batch, 0, matrix))
        b = advance(pointer(args[2], element), locate(b_batch, 0, matrix))
        for column in range(left, right, block_n):
            for step in range(0, k, block_k):
                width, depth = min(block_n, right - column), min(block_k, k - step)
                if listed != (column, step):  # The matrices of a batch have the same tables.
                    listed = column, step
                    list_offsets(a_steps, a_k, step, depth)
                    list_offsets(b_steps, b_k, step, depth)
                    list_offsets(b_columns, b_n, column, width)
                    if transposed:
                        count = find_runs(runs, b_steps, depth, lanes, depth, depth)
                    else:
                        count = find_runs(runs, b_columns, width, lanes, VECTORS * lanes, panel_size(depth, lanes))
                if transposed:
                    pack_columns(panels, b, b_columns, width, depth, runs, count)
                else:
                    pack_rows(panels, b, b_steps, depth, runs, count)
                for row in range(top, bottom, BLOCK_M):
                    height, first = min(BLOCK_M, bottom - row), row * n + column
                    list_offsets(a_rows, a_m, row, height)
                    multiply_block((height, width, depth), a, a_rows, a_steps, panels, advance(c, first), n, step > 0)
                    if epilogue and step + depth == k:  # The block is finished, and still in the cache.
                        call_kernel(epilogue, its_words, first, first + (height - 1) * n + width - 1)


@helper
def table_length(block_n: int, block_k: int) -> int:
    return (max(BLOCK_M, block_n, block_k) + VECTOR_BYTES) // 8 * 8


_KERNEL = """
from tinygrad_edu_kernels.cpu.matmul import multiply

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    multiply(args, start, stop, np.{name})
"""


def _share(total: int, parts: int, multiple: int = 1) -> int:
    """The size of equal parts, rounded up to a multiple."""
    return -(-total // (parts * multiple)) * multiple


class Product(NamedTuple):
    """All of a launch but the addresses."""

    kernel: Kernel
    words: list[int]
    pieces: int
    workers: int
    room: int

    def run(self, c: int, a: int, b: int, epilogue: tuple[Kernel, Sequence[int]] | None = None) -> None:
        """`epilogue` is a kernel and its words, to be run on each finished block of a single C."""
        its_words = keep(epilogue[1]) if epilogue else None
        finish = (epilogue[0].address, its_words.buffer_info()[0]) if epilogue and its_words else (0, 0)
        launch(self.kernel, [c, a, b, scratch(self.room), *finish, *self.words], self.pieces, self.workers)


@lru_cache(maxsize=4096)
def plan(
    dtype: np.dtype[Any], a: Sequence[Walk], b: Sequence[Walk], threads: int, blocks: tuple[int, int] | None = None
) -> Product:
    """For a row-major C = A @ B. `a` walks the batch, m and k; `b` the batch, k and n. `blocks` are of n and k."""
    matrices, m, k, n = (prod(sizes) for sizes, _ in (*a, b[2]))
    lanes = VECTOR_BYTES // dtype.itemsize
    across = VECTORS * lanes
    workers = max(1, min(threads, matrices * (m + PACKING_ROWS) * max(n, lanes) * k // WORK_PER_THREAD))
    parts = -(-workers // matrices)
    splits = (m, min(n, _share(n, parts, lanes))), (_share(m, parts, 2), n)
    part_m, part_n = min(splits, key=lambda part: (part[0] + PACKING_ROWS) * _share(part[1], 1, min(across, n)))
    pieces = matrices * -(-m // part_m) * -(-n // part_n)
    workers = min(workers, pieces)

    block_k = _share(k, -(-k // BLOCK_K), lanes)
    widest = max(1, BLOCK_BYTES // (block_k * across * dtype.itemsize)) * across
    block_n, block_k = blocks or (_share(part_n, -(-part_n // widest), across), block_k)
    panels = -(-block_n // across) * panel_size(block_k, lanes) * dtype.itemsize
    room = 7 * 8 * table_length(block_n, block_k) + panels
    transposed = b[1][1][-1] == 1 and b[2][1][-1] != 1

    words = [m, n, k, part_m, part_n, block_n, block_k, transposed, pieces, workers, room]
    nests = [nest_words(sizes, [strides]) for sizes, strides in (*a, *b)]
    words += [23 + sum(map(len, nests[:before])) for before in range(6)]  # Where each nest starts.
    words += [word for nest in nests for word in nest]
    return Product(build(_KERNEL.format(name=dtype.type.__name__)), words, pieces, workers, workers * room)
