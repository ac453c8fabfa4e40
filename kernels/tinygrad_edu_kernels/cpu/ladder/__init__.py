"""The matmul ladder. Each rung is a file here that changes one idea, but for the last: that is `../matmul.py`."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import matmul
from ..driver import build
from ..intrinsics import advance, call_kernel, helper, pointer, read_words
from ..machine import VECTOR_BYTES, VECTORS
from ..matmul import Product
from ..matrices import Matrix
from ..nests import list_offsets, locate
from ..product_words import SIZES_START, Launch, Walk, product_words

RUNGS = ("naive", "loop_order", "blocked", "packed", "registers", "threads")
BEST = RUNGS[-1]

_KERNEL = """
from tinygrad_edu_kernels.cpu.ladder import finish, operands, sizes_of
from tinygrad_edu_kernels.cpu.ladder.{rung} import multiply

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    sizes = sizes_of(args)
    for matrix in range(start, stop):
        c, a, b, panel = operands(args, matrix, np.{name})
        multiply(c, a, b, sizes.m, sizes.n, sizes.k, panel, sizes.tile_n, sizes.tile_k)
        finish(args)
"""


class Sizes(NamedTuple):
    """A lower rung's own words."""

    m: int
    n: int
    k: int
    tile_n: int
    tile_k: int
    table_start: int  # In bytes from the start of the scratch memory.


@helper
def sizes_of(args: Any) -> Any:
    return read_words(args, SIZES_START, Sizes)


@helper
def row_major(start: Any, walks: Any, rows: int, columns: int, table: Any, room: Any) -> Any:
    """The lower rungs know only one layout, so any other is copied into `room`."""
    down, across = walks
    if down[0] == across[0] == across[2] == 1:
        return Matrix(start, down[2])
    list_offsets(table, across, 0, columns)
    for left in range(0, columns, 8):  # Of a transposed matrix, so many lines stay in the cache from row to row.
        for row in range(rows):
            source = advance(start, locate(down, 0, row))
            for column in range(left, min(left + 8, columns)):
                room[row * columns + column] = source[table[column]]
    return Matrix(room, columns)


@helper
def operands(args: Any, matrix: int, element: Any) -> Any:
    """C, cleared, with A, B and a panel."""
    launch = read_words(args, 0, Launch)
    m, n, k, tile_n, tile_k, table_start = sizes_of(args)
    a_batch, a_m, a_k = advance(args, launch.a_batch), advance(args, launch.a_m), advance(args, launch.a_k)
    b_batch, b_k, b_n = advance(args, launch.b_batch), advance(args, launch.b_k), advance(args, launch.b_n)
    c, a, b = pointer(launch.c, element), pointer(launch.a, element), pointer(launch.b, element)
    panel, table = pointer(launch.scratch, element), pointer(launch.scratch + table_start, np.int64)
    c, room = advance(c, matrix * m * n), advance(panel, tile_k * tile_n)
    for i in range(m * n):
        c[i] = 0
    for i in range(tile_k * tile_n):  # The microkernel reads past a narrow panel, and stray bits can be slow.
        panel[i] = 0
    left = row_major(advance(a, locate(a_batch, 0, matrix)), (a_m, a_k), m, k, table, advance(room, k * n))
    right = row_major(advance(b, locate(b_batch, 0, matrix)), (b_k, b_n), k, n, table, room)
    return Matrix(c, n), left, right, Matrix(panel, tile_n)


@helper
def finish(args: Any) -> None:
    launch, sizes = read_words(args, 0, Launch), sizes_of(args)
    if launch.epilogue:
        call_kernel(launch.epilogue, launch.epilogue_args, 0, sizes.m * sizes.n - 1)


def source_of(rung: str) -> Any:
    """The module that has the rung's `multiply`."""
    return matmul if rung == BEST else import_module(f".{rung}", __name__)


def tile_sizes(rung: str, itemsize: int, **given: int) -> tuple[int, int]:
    """`tile_n` and `tile_k` of a lower rung. Unless it says otherwise, its panel is as wide as the register tile."""
    sizes = {"tile_n": VECTORS * VECTOR_BYTES // itemsize, "tile_k": 1} | source_of(rung).TILES | given
    return sizes["tile_n"], sizes["tile_k"]


@lru_cache(maxsize=1024)
def plan(rung: str, dtype: np.dtype[Any], a: Sequence[Walk], b: Sequence[Walk], threads: int, **tiles: int) -> Product:
    """As `matmul.plan`, by any rung."""
    if rung == BEST:
        return (matmul.plan_packed if tiles else matmul.plan)(dtype, a, b, threads, **tiles)
    matrices, m, k, n = (prod(sizes) for sizes, _ in (*a, b[2]))
    tile_n, tile_k = tile_sizes(rung, dtype.itemsize, **tiles)
    table = -(-(tile_n * tile_k + (m + n) * k) * dtype.itemsize // 8) * 8  # Where it starts, after panel and copies.
    words = product_words(Sizes(m, n, k, tile_n, tile_k, table), a, b)
    kernel = build(_KERNEL.format(rung=rung, name=dtype.type.__name__))
    return Product(kernel, words, matrices, 1, table + 8 * max(n, k))
