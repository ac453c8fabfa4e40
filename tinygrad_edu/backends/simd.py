"""The CPU backend with our own kernels: a packed, threaded matmul, and loops generated for each op.

Indexing, sorting, running totals and integer matmul are inherited from the NumPy backend.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from tinygrad_edu_kernels.cpu import loops
from tinygrad_edu_kernels.cpu.driver import Kernel, launch
from tinygrad_edu_kernels.cpu.matmul import matmul

from ..core.array import Array
from ..core.dtypes import DType, Kind, Number
from ..core.elementwise import Plan
from ..core.expr import ScalarOp
from ..core.layout import Shape
from .loops import batch_nest, combiner, reduction_nests
from .numpy import NumpyBackend
from .render import INFIX, Language

ELEMENTS_PER_THREAD = 2**15  # With fewer, waking a thread costs more than it saves.

NUMBA = Language(
    statement="{name} = {type}({value})",  # Numba widens int32 + int32 to int64, so each step is cast back.
    call="math.{op}({args})",
    spellings={
        **INFIX,
        **{op: f"np.{op}({{args}})" for op in ("floor", "ceil", "trunc", "rint", "fmod", "log2", "abs")},
        "cast": "{type}({0})",
        "neg": "-{0}",
        "pow": "{0} ** {1}",
        "quotient": "{0} // {1}",
        ("div", Kind.COMPLEX): "np.divide({args})",  # The operator would raise on zero.
        "maximum": "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
        "minimum": "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
        "where": "{1} if {0} else {2}",
        "complex": "complex({args})",
        "real": "{0}.real",
        "imag": "{0}.imag",
    },
    type_name=lambda dtype: "np.bool_" if dtype.kind is Kind.BOOL else f"np.{dtype.name}",
    literal=repr,
)


def address(x: Array) -> int:
    storage = x._storage
    if storage.address is None:
        storage.address = storage.buffer.ctypes.data
    return storage.address + x._layout.offset * x.dtype.itemsize


@lru_cache(maxsize=8192)
def _map_kernel(plan: Plan, is_output: tuple[bool, ...]) -> tuple[Kernel, list[int]]:
    steps = [loops.step_of(strides[-1]) for strides in plan.loop_strides]
    for position, (operand, same) in enumerate(zip(plan.operands, is_output), start=1):
        if same or not operand.device:
            steps[position] = "output" if same else "number"
    types = tuple(map(NUMBA.type_name, (plan.dtype, *plan.program.inputs)))
    kernel = loops.map_kernel(tuple(NUMBA.statements(plan.program)), types, tuple(steps))
    return kernel, loops.nest_words(plan.loop_shape, plan.loop_strides)


@lru_cache(maxsize=4096)
def _reduce_kernel(op: ScalarOp, dtype: DType, shape: Shape, strides: Shape, dims: Shape) -> tuple[Kernel, list[int]]:
    kept, reduced = reduction_nests(shape, strides, dims)
    program, identity = combiner(op, dtype)
    kernel = loops.reduce_kernel(
        tuple(NUMBA.statements(program)),
        NUMBA.type_name(dtype),
        NUMBA.type_name(program.dtype),
        NUMBA.literal(identity),
        *(loops.step_of(nest.strides[0][-1]) for nest in (kept, reduced)),
    )
    first = loops.nest_words(*kept)
    return kernel, [prod(reduced.shape), 4 + len(first), *first, *loops.nest_words(*reduced)]


class SimdBackend(NumpyBackend):
    name = "simd"

    #: Below this many elements NumPy is done before one of our kernels has been launched, let alone compiled.
    smallest = 4096

    def map(self, out: Array, plan: Plan, operands: Sequence[Array | Number]) -> None:
        if plan.count < self.smallest:
            return super().map(out, plan, operands)
        words, is_output = [address(out), 0], []
        for x in operands:
            words += (address(x), 0) if isinstance(x, Array) else loops.number_words(x)
            is_output.append(isinstance(x, Array) and x._storage is out._storage)
        kernel, nest = _map_kernel(plan, tuple(is_output))
        return launch(kernel, words + nest, plan.count, plan.count // ELEMENTS_PER_THREAD)

    def reduce(self, out: Array, x: Array, op: ScalarOp, dims: Shape) -> None:
        shape, strides, _ = x._layout
        if prod(shape) < self.smallest:
            return super().reduce(out, x, op, dims)
        kernel, nests = _reduce_kernel(op, x.dtype, shape, strides, dims)
        words = [address(out), address(x), *nests]
        return launch(kernel, words, prod(out._layout.shape), prod(shape) // ELEMENTS_PER_THREAD)

    def matmul(self, out: Array, a: Array, b: Array) -> None:
        if not out.dtype.is_floating_point:
            return super().matmul(out, a, b)
        shape, a_strides, b_strides = out._layout.shape, a._layout.strides, b._layout.strides
        return matmul(
            out.dtype.numpy,
            (address(out), address(a), address(b)),
            (shape[-2], shape[-1], a._layout.shape[-1]),
            (*a_strides[-2:], *b_strides[-2:]),
            prod(shape[:-2]),
            loops.nest_words(*batch_nest(shape, a_strides, b_strides)),
        )

    def random_bits(self, out: Array, seed: int, offset: int) -> None:
        blocks = out._layout.shape[0]
        if 4 * blocks < self.smallest:
            return super().random_bits(out, seed, offset)
        words = [address(out), seed - 2**64 if seed >= 2**63 else seed, offset]
        return launch(loops.random_kernel(), words, blocks, 4 * blocks // ELEMENTS_PER_THREAD)
