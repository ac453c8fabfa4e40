"""Matrix multiplication: blocks that fit the caches, packed into panels that feed the microkernel.

Packing copies a block into the exact order in which the microkernel reads it. It takes any strides, so a transposed
or sliced matrix needs no copy of its own, and it pads the edges with zeros, so the microkernel sees only whole tiles.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .driver import Kernel, build, keep, launch, scratch, threads
from .intrinsics import advance, call_kernel, pointer
from .microkernel import ROWS, VECTOR_BYTES, VECTORS, microkernel
from .nests import locate

BLOCK_K = 256  # A panel of B this deep stays in the level 1 cache,
BLOCK_M = 20 * ROWS  # a block of A in level 2,
BLOCK_N = 2048  # and a block of B in level 3.
WORK_PER_THREAD = 2**19  # Multiply-adds. With fewer, waking a thread costs more than it saves.


@njit(inline="always")
def pack(panels: Any, x: Any, extent: int, stride: int, depth: int, k_stride: int, width: int) -> None:
    """Cuts `extent` rows of A, or columns of B, into panels of `width`, each stored one step of k after another."""
    for first in range(0, extent, width):
        panel, source, filled = (advance(panels, first * depth), advance(x, first * stride), min(width, extent - first))
        if filled < width:
            for i in range(depth * width):
                panel[i] = 0
        if stride == 1 and filled == width:
            for k in range(depth):
                for i in range(width):
                    panel[k * width + i] = source[k * k_stride + i]
        else:
            for i in range(filled):
                for k in range(depth):
                    panel[k * width + i] = source[k * k_stride + i * stride]


@njit(inline="always")
def multiply_block(
    c: Any, c_stride: int, a: Any, b: Any, edge: Any, sizes: Any, columns: int, accumulate: bool
) -> None:
    """Runs the microkernel on every pair of panels. A tile that hangs over the edge of C goes by way of `edge`."""
    m, n, depth = sizes
    for column in range(0, n, columns):
        for row in range(0, m, ROWS):
            a_panel, b_panel = advance(a, row * depth), advance(b, column * depth)
            tile = advance(c, row * c_stride + column)
            if row + ROWS <= m and column + columns <= n:
                microkernel(depth, a_panel, b_panel, tile, c_stride, accumulate)
                continue
            microkernel(depth, a_panel, b_panel, edge, columns, False)
            for i in range(min(ROWS, m - row)):
                for j in range(min(columns, n - column)):
                    before = tile[i * c_stride + j] if accumulate else 0
                    tile[i * c_stride + j] = before + edge[i * columns + j]


@register_jitable
def panel_room(k: int, m: int, n: int, columns: int) -> tuple[int, int]:
    """The most elements that a block of B, and one of A, take up once packed."""
    return min(k, BLOCK_K) * (min(n, BLOCK_N) + columns), min(k, BLOCK_K) * (min(m, BLOCK_M) + ROWS)


@njit(error_model="numpy", inline="always")
def multiply(args: Any, start: int, stop: int, element: Any, size: int) -> None:
    """Each piece of work is one part of one matrix of the batch."""
    m, n, k, part_m, part_n = args[3], args[4], args[5], args[6], args[7]
    a_row, a_k, b_k, b_column = args[8], args[9], args[10], args[11]
    epilogue, its_words, room, each_room, pieces, workers = args[12], args[13], args[14], args[15], args[16], args[17]
    batch = advance(args, 18)
    columns = VECTORS * VECTOR_BYTES // size
    parts_m, parts_n = -(-m // part_m), -(-n // part_n)

    b_room, a_room = panel_room(k, part_m, part_n, columns)
    b_panels = pointer(room + each_room * -(-start * workers // pieces), element)  # Each thread has its own.
    a_panels, edge = advance(b_panels, b_room), advance(b_panels, b_room + a_room)

    for piece in range(start, stop):
        matrix, part = divmod(piece, parts_m * parts_n)
        top, left = part // parts_n * part_m, part % parts_n * part_n
        bottom, right = min(top + part_m, m), min(left + part_n, n)
        c = advance(pointer(args[0], element), matrix * m * n)
        a = advance(pointer(args[1], element), locate(batch, 0, matrix))
        b = advance(pointer(args[2], element), locate(batch, 1, matrix))
        for column in range(left, right, BLOCK_N):
            width = min(BLOCK_N, right - column)
            for step in range(0, k, BLOCK_K):
                depth = min(BLOCK_K, k - step)
                pack(b_panels, advance(b, step * b_k + column * b_column), width, b_column, depth, b_k, columns)
                for row in range(top, bottom, BLOCK_M):
                    height = min(BLOCK_M, bottom - row)
                    pack(a_panels, advance(a, row * a_row + step * a_k), height, a_row, depth, a_k, ROWS)
                    block = advance(c, row * n + column)
                    multiply_block(block, n, a_panels, b_panels, edge, (height, width, depth), columns, step > 0)
                    if epilogue and step + depth == k:  # The block is finished, and still in the cache.
                        call_kernel(epilogue, its_words, row * n + column, (row + height - 1) * n + column + width - 1)


_KERNEL = """
from tinygrad_edu_kernels.cpu.matmul import multiply

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    multiply(args, start, stop, np.{name}, {size})
"""


def matmul(
    dtype: np.dtype[Any],
    addresses: Sequence[int],
    sizes: tuple[int, int, int],
    strides: Sequence[int],
    matrices: int,
    batch: Sequence[int],
    epilogue: tuple[Kernel, Sequence[int]] | None = None,
) -> None:
    """C = A @ B for `matrices` pairs, which the nest `batch` walks.

    `addresses` are of C, A and B; `sizes` are m, n and k; `strides` are the two of A, then the two of B.
    `epilogue` is a kernel and its words, to be run on each finished block of a single C.
    Threads split the batch or C, never k, so that the bits do not depend on their number.
    """
    m, n, k = sizes
    workers = max(1, min(threads(), matrices * m * n * k // WORK_PER_THREAD))
    parts = -(-workers // matrices)
    columns = VECTORS * VECTOR_BYTES // dtype.itemsize
    part_m, part_n = (-(-m // (parts * ROWS)) * ROWS, n) if m >= n else (m, -(-n // (parts * columns)) * columns)
    pieces = matrices * -(-m // part_m) * -(-n // part_n)
    kernel = build(_KERNEL.format(name=dtype.type.__name__, size=dtype.itemsize))
    workers = min(workers, pieces)
    each_room = -(-(sum(panel_room(k, part_m, part_n, columns)) + ROWS * columns) * dtype.itemsize // 64) * 64
    its_words = keep(epilogue[1] if epilogue else ())
    finish = epilogue[0].address if epilogue else 0, its_words.buffer_info()[0]
    rooms = scratch(workers * each_room), each_room, pieces, workers
    launch(kernel, [*addresses, *sizes, part_m, part_n, *strides, *finish, *rooms, *batch], pieces, workers)
