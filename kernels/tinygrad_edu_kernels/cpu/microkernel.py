"""The innermost loop of matmul, written in LLVM's vector types.

A small tile of C stays in registers. Each step loads one row of B as vectors, and adds it, times each element of
one column of A, to the tile. That is `rows * vectors` multiply-adds for `rows + vectors` loads.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .machine import register_tile

VECTOR_BYTES, ROWS, VECTORS = register_tile()


@intrinsic
def microkernel(typing_context: Any, depth: Any, a: Any, b: Any, c: Any, c_stride: Any, accumulate: Any) -> Any:
    """C = A @ B, or C += A @ B, for one tile. A and B are packed panels: one step's elements lie side by side."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        depth, a, b, c, c_stride, accumulate = args
        element = signature.args[1].dtype
        size = element.bitwidth // 8
        lanes = VECTOR_BYTES // size
        vector = ir.VectorType(context.get_value_type(element), lanes)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f{element.bitwidth}"
        )

        def at(start: Any, row: Any, stride: Any, column: int) -> Any:
            row, stride = (ir.IntType(64)(n) if isinstance(n, int) else n for n in (row, stride))
            return builder.gep(start, [builder.add(builder.mul(row, stride), ir.IntType(64)(column))])

        def as_vector(address: Any) -> Any:
            return builder.bitcast(address, vector.as_pointer())

        def broadcast(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        # These look like memory, but LLVM turns each into a register.
        tile = {(i, j): cgutils.alloca_once_value(builder, vector(None)) for i in range(ROWS) for j in range(VECTORS)}

        with cgutils.for_range(builder, depth) as loop:
            k = loop.index
            b_row = [builder.load(as_vector(at(b, k, VECTORS * lanes, j * lanes)), align=size) for j in range(VECTORS)]
            for i in range(ROWS):
                a_element = broadcast(builder.load(at(a, k, ROWS, i)))
                for j in range(VECTORS):
                    total = builder.call(multiply_add, [a_element, b_row[j], builder.load(tile[i, j])])
                    builder.store(total, tile[i, j])

        targets = {(i, j): as_vector(at(c, i, c_stride, j * lanes)) for i, j in tile}
        with builder.if_then(accumulate):
            for place, total in tile.items():
                builder.store(builder.fadd(builder.load(total), builder.load(targets[place], align=size)), total)
        for place, total in tile.items():
            builder.store(builder.load(total), targets[place], align=size)
        return context.get_dummy_value()

    return types.void(types.int64, a, b, c, types.int64, types.boolean), generate
