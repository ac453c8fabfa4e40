"""SIMD in LLVM's words. A vector type names no instruction set, so one source gives AVX-512, AVX2 and NEON."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .intrinsics import NOT_UNROLLED, advise
from .machine import VECTOR_BYTES

WORD, LANE = ir.IntType(64), ir.IntType(32)


class Vectors:
    """Writes instructions on whole registers of float32 or float64."""

    def __init__(self, builder: Any, bits: int) -> None:
        self.builder, self.size, self.lanes = builder, bits // 8, 8 * VECTOR_BYTES // bits
        self.type = ir.VectorType(ir.FloatType() if bits == 32 else ir.DoubleType(), self.lanes)
        self.zero, self._suffix = self.type(None), f"v{self.lanes}f{bits}"

    def _call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def at(self, start: Any, offset: Any) -> Any:
        return self.builder.gep(start, [WORD(offset) if isinstance(offset, int) else offset])

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(LANE, self.lanes)(lanes))

    def broadcast(self, value: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, self.lanes)(ir.Undefined), value, LANE(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self._call(f"llvm.fmuladd.{self._suffix}", self.type, a, b, c)

    def first_lanes(self, count: Any) -> Any:
        """A mask. Lanes outside it touch no memory, so a vector may hang over the end of an array."""
        places = ir.VectorType(LANE, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed("<", places, self.broadcast(self.builder.trunc(count, LANE)))

    def load(self, address: Any, mask: Any = None) -> Any:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            return self.builder.load(address, align=self.size)
        return self._call(f"llvm.masked.load.{self._suffix}.p0", self.type, address, LANE(self.size), mask, self.zero)

    def store(self, value: Any, address: Any, mask: Any = None) -> None:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            self.builder.store(value, address, align=self.size)
        else:
            self._call(f"llvm.masked.store.{self._suffix}.p0", ir.VoidType(), value, address, LANE(self.size), mask)

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """At least one turn. It is not unrolled: LLVM would load for two turns at once, and run out of registers."""
        builder, before, body = self.builder, self.builder.block, self.builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(WORD)
        yield index
        following, after = builder.add(index, WORD(1)), builder.append_basic_block()
        index.add_incoming(WORD(0), before)
        index.add_incoming(following, builder.block)
        advise(builder.cbranch(builder.icmp_signed("<", following, count), body, after), NOT_UNROLLED)
        builder.position_at_end(after)

    def finish(self, values: list[Any]) -> None:
        """No instruction, but later loads wait until these are computed. Early ones can take too many registers."""
        if self.lanes * self.size == 64:  # "v" is x86's name for any of the 32.
            signature = ir.FunctionType(ir.VoidType(), [self.type] * len(values))
            self.builder.asm(signature, "", ",".join("v" * len(values)), values, side_effect=True)

    def masks(self, count: Any, whole: int) -> Any:
        """Writes the body of a `for` twice: with no mask, which is faster, for a `count` of `whole`, and with one."""
        with self.builder.if_else(self.builder.icmp_signed("==", count, WORD(whole))) as (full, partial):
            with full:
                yield None
            with partial:
                yield self.first_lanes(self.builder.sub(count, WORD(whole - self.lanes)))


@intrinsic
def lanes_of(typing_context: Any, start: Any) -> Any:
    """How many of the elements that `start` points to fit in a register."""
    return types.int64(start), lambda *_: WORD(8 * VECTOR_BYTES // start.dtype.bitwidth)


@intrinsic
def copy_vector(typing_context: Any, target: Any, source: Any, count: Any) -> Any:
    """Writes one whole vector: `count` elements of `source`, and then zeros."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(builder, target.dtype.bitwidth)
        for mask in vectors.masks(args[2], vectors.lanes):
            vectors.store(vectors.load(args[1], mask), args[0])
        return context.get_dummy_value()

    return types.void(target, source, types.int64), generate


@intrinsic
def transpose_square(typing_context: Any, target: Any, stride: Any, source: Any, offsets: Any, count: Any) -> Any:
    """target[i * stride + j] = source[offsets[j] + i], for a vector's worth of i and j. From i = `count` on it is 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(builder, signature.args[0].dtype.bitwidth)
        (target, stride, source, offsets, count), lanes, half = args, vectors.lanes, vectors.lanes // 2
        zips = [[first + i // 2 + i % 2 * lanes for i in range(lanes)] for first in (0, half)]
        for mask in vectors.masks(count, lanes):
            rows = [vectors.load(vectors.at(source, builder.load(vectors.at(offsets, j))), mask) for j in range(lanes)]
            for _ in range(lanes.bit_length() - 1):  # So many perfect shuffles of a deck turn its rows into columns.
                rows = [vectors.shuffle(rows[j], rows[j + half], order) for j in range(half) for order in zips]
            for i, row in enumerate(rows):
                vectors.store(row, vectors.at(target, builder.mul(stride, WORD(i))))
        return context.get_dummy_value()

    return types.void(target, types.int64, source, offsets, types.int64), generate
