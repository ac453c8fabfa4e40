"""The innermost loop of matmul.

A small tile of C stays in registers. Each step loads one row of B as vectors, and adds it, times each element of
one column of A, to the tile. That is `rows * vectors` multiply-adds for `rows + vectors` loads.

B comes from a packed panel. A is read one element at a time, and so can stay where it is, in any layout: element
(i, k) is at `a[a_rows[i] + a_steps[k]]`. In place of either table of offsets, a plain stride will do.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .machine import ROWS, VECTORS
from .vectors import WORD, Vectors


def _offset(simd: Vectors, offsets: Any, index: Any) -> Any:
    return simd.builder.mul(index, offsets) if offsets.type == WORD else simd.builder.load(simd.at(offsets, index))


def multiply_tile(simd: Vectors, rows: int, vectors: int, sizes: Any, a: Any, load_b_row: Callable[[Any], Any]) -> Any:
    """Python's loops here run while compiling, and leave straight-line code. Only `simd.loop` is a loop at run time.

    Returns the registers of the tile, and the number of the row that each of its rows is.
    """
    builder, (height, _, depth), (a, a_rows, a_steps) = simd.builder, sizes, a
    tile = {place: cgutils.alloca_once_value(builder, simd.zero) for place in product(range(rows), range(vectors))}
    numbers = [builder.select(builder.icmp_signed("<", WORD(i), height), WORD(i), WORD(0)) for i in range(rows)]
    a_starts = [simd.at(a, _offset(simd, a_rows, i)) for i in numbers]  # A row past the edge repeats the first.

    with simd.loop(depth) as k:
        step, b_row = _offset(simd, a_steps, k), load_b_row(k)
        for i in range(rows):
            a_element = simd.broadcast(builder.load(simd.at(a_starts[i], step)))
            for j in range(vectors):
                builder.store(simd.multiply_add(a_element, b_row[j], builder.load(tile[i, j])), tile[i, j])
            simd.finish([builder.load(tile[i, j]) for j in range(vectors)])
    return tile, numbers


def fitting_tiles(builder: Any, height: Any, width: Any, unit: int) -> Iterator[tuple[int, int]]:
    """Writes the body of a `for` once for each size of tile. The one that runs is the smallest to cover C's edge."""
    done = builder.append_basic_block()
    for vectors, rows in product(range(VECTORS, 0, -1), range(ROWS, 0, -2)):
        wide = builder.icmp_signed(">", width, WORD((vectors - 1) * unit))
        with builder.if_then(builder.and_(wide, builder.icmp_signed(">", height, WORD(rows - 2)))):
            yield rows, vectors
            builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)


def write_tile(simd: Vectors, rows: int, vectors: int, sizes: Any, args: Any) -> None:
    (*a, b, c, c_stride, accumulate), builder, at = args, simd.builder, simd.at

    def load_b_row(step: Any) -> Any:
        panel = at(b, builder.mul(step, WORD(VECTORS * simd.lanes)))
        return [simd.load(at(panel, j * simd.lanes)) for j in range(vectors)]

    tile, numbers = multiply_tile(simd, rows, vectors, sizes, a, load_b_row)
    targets = {(i, j): at(at(c, builder.mul(numbers[i], c_stride)), j * simd.lanes) for i, j in tile}
    for edge in simd.masks(sizes[1], vectors * simd.lanes):
        masks = {(i, j): edge if j == vectors - 1 else None for i, j in tile}
        with builder.if_then(accumulate):
            for place, accumulator in tile.items():
                builder.store(
                    builder.fadd(builder.load(accumulator), simd.load(targets[place], masks[place])), accumulator
                )
        for place, accumulator in tile.items():
            simd.store(builder.load(accumulator), targets[place], masks[place])


@intrinsic
def microkernel(
    typing_context: Any, sizes: Any, a: Any, a_rows: Any, a_steps: Any, b: Any, c: Any, c_stride: Any, accumulate: Any
) -> Any:
    """C = A @ B, or C += A @ B, for `sizes` (height, width, depth)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        simd, (height, width, depth) = Vectors(builder, c.dtype.bitwidth), cgutils.unpack_tuple(builder, args[0])
        for rows, vectors in fitting_tiles(builder, height, width, simd.lanes):
            write_tile(simd, rows, vectors, (height, width, depth), args[1:])
        return context.get_dummy_value()

    a_rows, a_steps = types.unliteral(a_rows), types.unliteral(a_steps)
    return types.void(types.UniTuple(types.int64, 3), a, a_rows, a_steps, b, c, types.int64, types.boolean), generate
