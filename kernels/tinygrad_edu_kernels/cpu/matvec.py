"""A vector, or a few, times a matrix. Its elements are used so seldom that a copy into panels could never pay.

All that counts is to read the matrix in the order in which it lies in memory.
"""

from typing import Any

from numba.extending import register_jitable

from .intrinsics import advance, arithmetic, call_kernel, helper, load, pointer, store
from .nests import locate

ROWS_AT_ONCE = 8  # So many rows are added to the result for one load and store of it.
STRETCH = 2**12  # A longer sum goes on in float64.

KERNEL = """
from tinygrad_edu_kernels.cpu.matvec import multiply

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    multiply(args, start, stop, np.{name})
"""


@arithmetic
def add_rows(y: Any, x: Any, matrix: Any, stride: int, width: int, count: int) -> None:
    """y += x[0] * row 0 + x[1] * row 1 + ..., for at most `ROWS_AT_ONCE` rows."""
    if count == ROWS_AT_ONCE:
        for column in range(width):
            total = y[column]
            for step in range(ROWS_AT_ONCE):
                total += load(x, step) * load(matrix, step * stride + column)
            store(y, column, total)
    else:
        for step in range(count):
            for column in range(width):
                store(y, column, y[column] + load(x, step) * load(matrix, step * stride + column))


@register_jitable(fastmath={"contract", "reassoc"}, _nrt=False)
def dot(x: Any, other: Any, k: int, element: Any) -> Any:
    whole = 0.0
    for first in range(0, k, STRETCH):
        total = element(0)
        for step in range(min(STRETCH, k - first)):
            total += x[first + step] * other[first + step]
        whole += total
    return whole


@helper
def multiply(args: Any, start: int, stop: int, element: Any) -> None:
    """Each piece of work is `part` columns of one result. The first words are as for `matmul.multiply`."""
    n, k, part, along_k, along_n = args[6], args[7], args[8], args[9], args[10]
    vectors, apart, side = args[11], args[12], args[13]  # On side 1, the vector is B.
    for piece in range(start, stop):
        number, left = divmod(piece, -(-n // part))
        left, width = left * part, min(part, n - left * part)
        y = advance(pointer(args[0], element), number * vectors * n + left)
        x = advance(pointer(args[1 + side], element), locate(advance(args, args[14 + 3 * side]), 0, number))
        matrix = advance(pointer(args[2 - side], element), locate(advance(args, args[17 - 3 * side]), 0, number))
        matrix = advance(matrix, left * along_n)
        for column in range(width):
            for i in range(vectors):
                line = advance(matrix, column * along_n)
                y[i * n + column] = dot(advance(x, i * apart), line, k, element) if along_k == 1 else 0
        for first in range(0, 0 if along_k == 1 else k, ROWS_AT_ONCE):
            rows, count = advance(matrix, first * along_k), min(ROWS_AT_ONCE, k - first)
            for i in range(vectors):  # After the first, they find the rows in the cache.
                add_rows(advance(y, i * n), advance(x, i * apart + first), rows, along_k, width, count)
        if args[4]:
            call_kernel(args[4], args[5], left, (vectors - 1) * n + left + width - 1)
