"""A vector times a matrix. Each element of the matrix is used once, so a copy into panels could never pay.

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
def add_rows(y: Any, x: Any, matrix: Any, stride: int, width: int, k: int) -> None:
    """y = x[0] * row 0 + x[1] * row 1 + ..."""
    for column in range(width):
        y[column] = 0
    for first in range(0, k - ROWS_AT_ONCE + 1, ROWS_AT_ONCE):
        for column in range(width):
            total = y[column]
            for step in range(ROWS_AT_ONCE):
                total += load(x, first + step) * load(matrix, (first + step) * stride + column)
            store(y, column, total)
    for step in range(k - k % ROWS_AT_ONCE, k):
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
    """Each piece of work is `part` elements of one result. The first words are as for `matmul.multiply`."""
    n, k, part, along_k, along_n, vector = args[6], args[7], args[8], args[9], args[10], args[11]
    for piece in range(start, stop):
        number, left = divmod(piece, -(-n // part))
        left, width = left * part, min(part, n - left * part)
        y = advance(pointer(args[0], element), number * n + left)
        x = advance(pointer(args[1 + vector], element), locate(advance(args, args[12 + 3 * vector]), 0, number))
        matrix = advance(pointer(args[2 - vector], element), locate(advance(args, args[15 - 3 * vector]), 0, number))
        if along_k == 1:
            for column in range(width):
                y[column] = dot(x, advance(matrix, (left + column) * along_n), k, element)
        else:
            add_rows(y, x, advance(matrix, left), along_k, width, k)
        if args[4]:
            call_kernel(args[4], args[5], left, left + width - 1)
