"""A vector, or a few, times a matrix. Its elements are used so seldom that a copy into panels could never pay.

All that counts is to read the matrix in the order in which it lies in memory.
"""

from typing import Any, NamedTuple

from numba.extending import register_jitable

from .intrinsics import advance, arithmetic, call_kernel, helper, load, pointer, read_words, store
from .nests import locate
from .product_words import SIZES_START, Launch

ROWS_AT_ONCE = 8  # So many rows are added to the result for one load and store of it.
STRETCH = 2**12  # A longer sum goes on in float64.

KERNEL = """
from tinygrad_edu_kernels.cpu.matvec import multiply

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    multiply(args, start, stop, np.{name})
"""


class Sizes(NamedTuple):
    """This kernel's own words."""

    n: int  # The length of a result.
    k: int
    part: int
    along_k: int  # The matrix's two strides.
    along_n: int
    vectors: int
    apart: int  # The stride from one vector to the next.
    vector_is_b: int


@arithmetic
def add_rows(y: Any, x: Any, matrix: Any, stride: int, width: int, count: int) -> None:
    """y += x[0] * row 0 + x[1] * row 1 + ..., for at most `ROWS_AT_ONCE` rows."""
    if count == ROWS_AT_ONCE:
        for column in range(width):
            accumulator = y[column]
            for step in range(ROWS_AT_ONCE):
                accumulator += load(x, step) * load(matrix, step * stride + column)
            store(y, column, accumulator)
    else:
        for step in range(count):
            for column in range(width):
                store(y, column, y[column] + load(x, step) * load(matrix, step * stride + column))


@register_jitable(fastmath={"contract", "reassoc"}, _nrt=False)
def dot(x: Any, other: Any, k: int, element: Any) -> Any:
    whole = 0.0
    for first in range(0, k, STRETCH):
        accumulator = element(0)
        for step in range(min(STRETCH, k - first)):
            accumulator += x[first + step] * other[first + step]
        whole += accumulator
    return whole


@helper
def multiply(args: Any, start: int, stop: int, element: Any) -> None:
    """Each piece of work is `part` columns of one result."""
    launch = read_words(args, 0, Launch)
    n, k, part, along_k, along_n, vectors, apart, vector_is_b = read_words(args, SIZES_START, Sizes)
    x_start, x_batch = (launch.b, launch.b_batch) if vector_is_b else (launch.a, launch.a_batch)
    matrix_start, matrix_batch = (launch.a, launch.a_batch) if vector_is_b else (launch.b, launch.b_batch)
    for piece in range(start, stop):
        number, left = divmod(piece, -(-n // part))
        left, width = left * part, min(part, n - left * part)
        y = advance(pointer(launch.c, element), number * vectors * n + left)
        x = advance(pointer(x_start, element), locate(advance(args, x_batch), 0, number))
        matrix = advance(pointer(matrix_start, element), locate(advance(args, matrix_batch), 0, number))
        matrix = advance(matrix, left * along_n)
        for column in range(width):
            for i in range(vectors):
                line = advance(matrix, column * along_n)
                y[i * n + column] = dot(advance(x, i * apart), line, k, element) if along_k == 1 else 0
        for first in range(0, 0 if along_k == 1 else k, ROWS_AT_ONCE):
            rows, count = advance(matrix, first * along_k), min(ROWS_AT_ONCE, k - first)
            for i in range(vectors):  # After the first, they find the rows in the cache.
                add_rows(advance(y, i * n), advance(x, i * apart + first), rows, along_k, width, count)
        if launch.epilogue:
            call_kernel(launch.epilogue, launch.epilogue_args, left, (vectors - 1) * n + left + width - 1)
