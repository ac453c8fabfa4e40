"""The innermost loop of matmul.

A small tile of C stays in registers. Each step loads one row of B as vectors, and adds it, times each element of
one column of A, to the tile. That is `rows * vectors` multiply-adds for `rows + vectors` loads.

B comes from a packed panel. A is read one element at a time, and so can stay where it is, in any layout: element
(i, k) is at `a[a_rows[i] + a_steps[k]]`.
"""

from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .machine import ROWS, VECTORS
from .vectors import WORD, Vectors


def write_tile(simd: Vectors, rows: int, vectors: int, args: Any) -> None:
    """Python's loops here run while compiling, and leave straight-line code. Only `for_range` is a loop at run time."""
    height, width, depth, a, a_rows, a_steps, b, c, c_stride, accumulate = args
    builder, at = simd.builder, simd.at
    places = list(product(range(rows), range(vectors)))
    tile = {place: cgutils.alloca_once_value(builder, simd.zero) for place in places}  # Each becomes a register.
    numbers = [builder.select(builder.icmp_signed("<", WORD(i), height), WORD(i), WORD(0)) for i in range(rows)]
    a_starts = [at(a, builder.load(at(a_rows, i))) for i in numbers]  # A row past the edge repeats the first.

    with cgutils.for_range(builder, depth) as loop:
        step, panel = builder.load(at(a_steps, loop.index)), at(b, builder.mul(loop.index, WORD(VECTORS * simd.lanes)))
        b_row = [simd.load(at(panel, j * simd.lanes)) for j in range(vectors)]
        for i in range(rows):
            a_element = simd.broadcast(builder.load(at(a_starts[i], step)))
            for j in range(vectors):
                builder.store(simd.multiply_add(a_element, b_row[j], builder.load(tile[i, j])), tile[i, j])

    targets = {(i, j): at(at(c, builder.mul(numbers[i], c_stride)), j * simd.lanes) for i, j in places}
    for edge in simd.masks(width, vectors * simd.lanes):
        masks = {(i, j): edge if j == vectors - 1 else None for i, j in places}
        with builder.if_then(accumulate):
            for place, total in tile.items():
                builder.store(builder.fadd(builder.load(total), simd.load(targets[place], masks[place])), total)
        for place, total in tile.items():
            simd.store(builder.load(total), targets[place], masks[place])


@intrinsic
def microkernel(
    typing_context: Any, sizes: Any, a: Any, a_rows: Any, a_steps: Any, b: Any, c: Any, c_stride: Any, accumulate: Any
) -> Any:
    """C = A @ B, or C += A @ B, for `sizes` (height, width, depth). At an edge of C it uses a smaller tile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        simd, done = Vectors(builder, c.dtype.bitwidth), builder.append_basic_block()
        height, width, depth = cgutils.unpack_tuple(builder, args[0])
        for vectors, rows in product(range(VECTORS, 0, -1), range(ROWS, 0, -2)):
            wide = builder.icmp_signed(">", width, WORD((vectors - 1) * simd.lanes))
            with builder.if_then(builder.and_(wide, builder.icmp_signed(">", height, WORD(rows - 2)))):
                write_tile(simd, rows, vectors, (height, width, depth, *args[1:]))
                builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(types.UniTuple(types.int64, 3), a, a_rows, a_steps, b, c, types.int64, types.boolean), generate
