"""The CPU backend with our own kernels: a packed, threaded matmul, and loops generated for each op.

Sorting, running totals and integer matmul are inherited from the NumPy backend.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

from tinygrad_edu_kernels.cpu import driver, elementary, indexing, matmul, random
from tinygrad_edu_kernels.cpu.driver import build, launch
from tinygrad_edu_kernels.cpu.loops import Loops, Reduction, loop_source, loop_words, number_words
from tinygrad_edu_kernels.cpu.nests import nest_words

from ..core.array import Array
from ..core.dtypes import DType, Kind, Number, float32
from ..core.elementwise import Plan
from ..core.expr import Program, ScalarOp, trace
from ..core.layout import Shape, cut, spread_over
from .loops import OVERWRITE, Nest, combiner, copying, nest_over, runs_across, split_nest, strides_of
from .numpy import NumpyBackend
from .render import INFIX, Language

ELEMENTS_PER_THREAD = 2**15  # With fewer, waking a thread costs more than it saves.

NUMBA = Language(
    statement="{name} = {type}({value})",  # Numba widens int32 + int32 to int64, so each step is cast back.
    call="math.{op}({args})",
    spellings={
        **INFIX,
        **{op: f"np.{op}({{args}})" for op in ("floor", "ceil", "trunc", "rint", "fmod", "log2", "abs")},
        **{(op, float32): f"elementary.{op}({{0}})" for op in elementary.ERROR_IN_ULP},
        "cast": "{type}({0})",
        "neg": "-{0}",
        "pow": "{0} ** {1}",
        "quotient": "{0} // {1}",
        ("div", Kind.COMPLEX): "np.divide({args})",  # The operator would raise on zero.
        "maximum": "choose(({0} > {1}) | ({0} != {0}), {0}, {1})",
        "minimum": "choose(({0} < {1}) | ({0} != {0}), {0}, {1})",
        "where": "choose({args})",
        "complex": "complex({args})",
        "real": "{0}.real",
        "imag": "{0}.imag",
    },
    type_name=lambda dtype: "np.bool_" if dtype.kind is Kind.BOOL else f"np.{dtype.name}",
    literal=repr,
)
_EXTREMES = {("maximum", Kind.FLOAT): "larger({args})", ("minimum", Kind.FLOAT): "smaller({args})"}
COMBINING = replace(NUMBA, spellings={**NUMBA.spellings, **_EXTREMES})


def address(x: Array) -> int:
    storage = x._storage
    if storage.address is None:
        storage.address = storage.buffer.ctypes.data
    return storage.address + x._layout.offset * x.dtype.itemsize


class _Loop(NamedTuple):
    """A generated kernel, and all of its launch but the operands."""

    source: str
    words: list[int]
    pieces: int
    threads: int

    def run(self, *arrays: Array | Number) -> None:
        launch(build(self.source), _operand_words(arrays) + self.words, self.pieces, self.threads)


def _operand_words(arrays: Sequence[Array | Number]) -> list[int]:
    return [word for x in arrays for word in ((address(x), 0) if isinstance(x, Array) else number_words(x))]


def _loop(
    program: Program, nest: Nest, numbers: Sequence[bool], exact: bool, reduction: Reduction | None = None, **more: Any
) -> _Loop:
    """An `exact` kernel serves these sizes and strides alone. Another serves all whose innermost strides are alike."""
    shape, strides = nest
    if exact:
        sizes: Any = (None, *shape[1:]) if reduction is None else shape
        known: Any = strides
    else:
        sizes = (None,) * len(shape)
        known = [(*sizes[1:], each[-1] if each[-1] in (0, 1) else None) for each in strides]
        if reduction:
            known[0] = tuple(0 if dim in reduction.dims else stride for dim, stride in enumerate(known[0]))
    types = tuple(map(NUMBA.type_name, (program.dtype, *program.inputs)))
    known = tuple(None if is_number else each for each, is_number in zip(known, (False, *numbers)))
    loops = Loops(tuple(NUMBA.statements(program)), types, sizes, known, reduction, **more)
    return _Loop(loop_source(loops), loop_words(*nest), loops.pieces(shape), prod(shape) // ELEMENTS_PER_THREAD)


@lru_cache(maxsize=8192)
def _map_loop(plan: Plan) -> _Loop:
    return _loop(plan.program, Nest(plan.loop_shape, plan.loop_strides), [not x.device for x in plan.operands], False)


@lru_cache(maxsize=4096)
def _general_loop(
    program: Program, op: ScalarOp | None, shape: Shape, strides: tuple[Shape, ...], numbers: Shape, exact: bool
) -> _Loop:
    kept, reduced = split_nest(shape, strides)
    if op is None:
        return _loop(program, kept, list(map(bool, numbers)), exact)
    # The reduced loops go innermost, or just outside the innermost if that is the one which walks memory in order.
    at = len(kept.shape) - runs_across(kept, reduced)
    outer, inner = (kept.shape, *kept.strides), (reduced.shape, *reduced.strides)
    sizes, *steps = ((*around[:at], *within, *around[at:]) for around, within in zip(outer, inner))
    combine, identity = combiner(op, program.dtype)
    statements, dims = tuple(COMBINING.statements(combine)), tuple(range(at, at + len(reduced.shape)))
    reduction = Reduction(statements, NUMBA.type_name(combine.dtype), NUMBA.literal(identity), dims)
    return _loop(program, Nest(sizes, tuple(steps)), list(map(bool, numbers)), exact, reduction)


def _fused_loop(out: Array, program: Program, op: ScalarOp | None, *operands: Array | Number) -> _Loop:
    shape, numbers = out._layout.shape, tuple(not isinstance(x, Array) for x in operands)
    return _general_loop(program, op, shape, strides_of(shape, (out, *operands)), numbers, True)


def _epilogue_loop(out: Array, epilogue: Program, *more: Array | Number) -> _Loop:
    shape, numbers = out._layout.shape, [not isinstance(x, Array) for x in (out, *more)]
    return _loop(epilogue, Nest(shape, strides_of(shape, (out, out, *more))), numbers, True, block=True)


@lru_cache(maxsize=4096)
def _product(out: Any, a: Any, b: Any, threads: int) -> matmul.Product:
    """From the signatures of three arrays."""
    (*batch, m, n), _, dtype, _ = out
    k = prod(a[0]) // (prod(batch) * m)
    return matmul.plan(dtype.numpy, cut(*a[:2], (prod(batch), m, k)), cut(*b[:2], (prod(batch), k, n)), threads)


def _indexing(source: str, table: Array, dim: int, index: Array, other: Array, threaded: bool) -> None:
    shape, strides = index._layout.shape, table._layout.strides
    still = (*strides[:dim], 0, *strides[dim + 1 :])
    nest = nest_over(range(len(shape)), shape, still, index._layout.strides, other._layout.strides)
    words = [address(table), address(index), address(other), strides[dim], *nest_words(*nest)]
    launch(build(source), words, prod(nest.shape[:-1]), threaded * prod(shape) // ELEMENTS_PER_THREAD)


class SimdBackend(NumpyBackend):
    name = "simd"
    multiplies_views = True

    #: Below this many elements NumPy is done before one of our kernels has been launched, let alone compiled.
    smallest = 4096

    def _is_small(self, shape: Shape) -> bool:
        return prod(shape) < self.smallest and not driver.is_writing_down()

    def map(self, out: Array, plan: Plan, operands: Sequence[Array | Number]) -> None:
        if plan.count < self.smallest:
            return super().map(out, plan, operands)
        return _map_loop(plan).run(out, *operands)

    def reduce(self, out: Array, x: Array, op: ScalarOp, dims: Shape) -> None:
        shape, strides, _ = x._layout
        if self._is_small(shape):
            return super().reduce(out, x, op, dims)
        return _general_loop(copying(x.dtype), op, shape, (spread_over(shape, dims), strides), (0,), False).run(out, x)

    def fused(self, out: Array, program: Program, op: ScalarOp | None, *operands: Array | Number) -> None:
        _fused_loop(out, program, op, *operands).run(out, *operands)

    def matmul(self, out: Array, a: Array, b: Array, epilogue: Program | None = None, *more: Array | Number) -> None:
        if not out.dtype.is_floating_point:
            return super().matmul(out, a, b)
        product = _product(out._signature, a._signature, b._signature, driver.threads())
        loop = epilogue and _epilogue_loop(out, epilogue, *more)
        finish = (build(loop.source), _operand_words((out, out, *more)) + loop.words) if loop else None
        return product.run(address(out), address(a), address(b), finish)

    def matmul_views(self, out: Array, a: Array, b: Array) -> None:
        _product(out._signature, a._signature, b._signature, driver.threads()).run(*map(address, (out, a, b)))

    def gather(self, out: Array, x: Array, dim: int, index: Array) -> None:
        if self._is_small(index._layout.shape):
            return super().gather(out, x, dim, index)
        return _indexing(indexing.gather_source(NUMBA.type_name(x.dtype)), x, dim, index, out, True)

    def scatter(self, out: Array, dim: int, index: Array, values: Array, op: ScalarOp | None) -> None:
        if self._is_small(index._layout.shape):
            return super().scatter(out, dim, index, values, op)
        return _indexing(_scatter_source(op or OVERWRITE, out.dtype), out, dim, index, values, False)

    def random_bits(self, out: Array, key: Array, offset: int) -> None:
        if self._is_small(out._layout.shape):
            return super().random_bits(out, key, offset)
        blocks = out._layout.shape[0]
        return launch(
            build(random.SOURCE), [address(out), address(key), offset], blocks, 4 * blocks // ELEMENTS_PER_THREAD
        )

    def prepare(self, calls: Sequence[Callable[[], None]]) -> Callable[[], None]:
        """Each stretch of our own kernels becomes one table for the driver. What NumPy does stays a Python call."""
        stretches: list[Callable[[], None]] = []
        for call in calls:
            assert isinstance(call, partial)
            name = call.func.__name__
            if name in ("scan", "argsort") or (name == "matmul" and not call.args[0].dtype.is_floating_point):
                stretches.append(call)
                continue
            if not (stretches and isinstance(stretches[-1], driver.Table)):
                stretches.append(driver.Table())
            with driver.writing_down(stretches[-1]):  # type: ignore[arg-type]
                call()
        return super().prepare(stretches)

    def source(self, primitive: str, *args: Any) -> str:
        return (_fused_loop(*args) if primitive == "fused" else _epilogue_loop(args[0], *args[3:])).source


@lru_cache(maxsize=256)
def _scatter_source(op: ScalarOp, dtype: DType) -> str:
    return indexing.scatter_source(NUMBA.type_name(dtype), tuple(NUMBA.statements(trace(op, (dtype, dtype), dtype))))
