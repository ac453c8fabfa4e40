"""The NVIDIA backend. CuPy holds the memory, compiles and launches; the kernels are ours."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from math import prod
from string import Template
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.cuda import Launch, ladder, read, record, source

from ..core.array import Array, allocate, restrided, wrap
from ..core.device import Device
from ..core.dispatch import Backend, backends
from ..core.dtypes import DType, Kind, Number
from ..core.elementwise import Plan
from ..core.expr import Program, ScalarOp, trace
from ..core.layout import MAX_DIMS, Layout, Shape, spread_over
from ..core.storage import Storage
from .loops import OVERWRITE, Nest, batch_nest, combiner, copying, nest_over, runs_across, split_nest, strides_of
from .render import INFIX, Language

if TYPE_CHECKING:
    from .._tensor import Tensor

THREADS = 256  # In a block.

_TYPES = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def _literal(value: Number) -> str:
    if isinstance(value, int):
        return f"({value + 1}LL - 1)" if value < 0 else f"{value:d}LL"  # The lowest int64 has no literal.
    if math.isfinite(value.real):
        return repr(value)
    return "NOT_A_NUMBER" if value != value else "INFINITE" if value.real > 0 else "-INFINITE"


CUDA_C = Language(
    statement="{type} {name} = {value};",
    call="{op}({args})",
    spellings={
        **INFIX,
        "cast": "({type})({0})",
        "neg": "-{0}",
        "abs": "fabs({0})",
        "quotient": "{0} / {1}",
        ("fmod", Kind.INTEGER): "{0} % {1}",
        ("pow", Kind.INTEGER): "whole_power({args})",
        "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
        "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
        "where": "{0} ? {1} : {2}",
        "complex": "{type}({args})",
        "real": "{0}.re",
        "imag": "{0}.im",
    },
    type_name=lambda dtype: _TYPES[dtype.name],
    literal=_literal,
)


def _elementwise_parts(program: Program, is_tensor: Sequence[bool], first: int = 0) -> tuple[str, list[str]]:
    """The parameters for a program's inputs from `first` on, and code that loads them at `at` and computes."""
    parameters, loads = [], []
    for position, dtype in enumerate(program.inputs[first:], start=first):
        name = CUDA_C.type_name(dtype)
        parameters.append(f"const {name}* x{position}" if is_tensor[position] else f"{name} v{position}")
        if is_tensor[position]:
            loads.append(f"{name} v{position} = x{position}[at[{position + 1}]];")
    return ", ".join(parameters), loads + CUDA_C.statements(program)


def _combining_parts(op: ScalarOp, dtype: DType) -> dict[str, str]:
    program, identity = combiner(op, dtype)
    statements = "\n    ".join(CUDA_C.statements(program))
    return {"statements": statements, "wide": CUDA_C.type_name(program.dtype), "identity": _literal(identity)}


@lru_cache(maxsize=4096)
def map_source(program: Program, is_tensor: Sequence[bool], op: ScalarOp | None = None) -> str:
    """The kernel that stores each result of `program` or, with `op`, the one that combines them."""
    parameters, lines = _elementwise_parts(program, is_tensor)
    parts = {"arrays": len(program.inputs) + 1, "type": CUDA_C.type_name(program.dtype), "parameters": parameters}
    if op is None:
        return source("map", **parts, statements="\n        ".join(lines))
    return source("reduce", **parts, **_combining_parts(op, program.dtype), element="\n            ".join(lines))


@cache
def typed_source(kernel: str, dtype: DType, op: ScalarOp | None = None) -> str:
    """The source of a kernel that has no elementwise code. Those that combine two elements do so with `op`."""
    parts = _combining_parts(op, dtype) if op and kernel == "scan" else {}
    if op and kernel == "scatter":
        parts["statements"] = "\n    ".join(CUDA_C.statements(trace(op, (dtype, dtype), dtype)))
    return source(kernel, type=CUDA_C.type_name(dtype), **parts)


def _are_tensors(operands: Sequence[Array | Number]) -> tuple[bool, ...]:
    return tuple([isinstance(x, Array) for x in operands])


@lru_cache(maxsize=8192)
def _words(nest: Nest) -> tuple[int, ...]:
    """The fields of a `Nest` in common.cuh."""
    padding = (0,) * (MAX_DIMS - len(nest.shape))
    return (len(nest.shape), *(n for row in (nest.shape, *nest.strides) for n in (*row, *padding)))


def _rows(dim: int, shape: Shape, *arrays: Array) -> tuple[int, list[Any]]:
    """For kernels in which a thread walks `dim`: the number of rows, and the arguments that describe them."""
    rows = nest_over([d for d in range(len(shape)) if d != dim], shape, *(x._layout.strides for x in arrays))
    return prod(rows.shape), [shape[dim], rows, *(part for x in arrays for part in (x, x._layout.strides[dim]))]


@lru_cache(maxsize=1024)
def _epilogue(program: Program, is_tensor: Sequence[bool]) -> ladder.Epilogue:
    """The program's first input is the product, which needs no loading."""
    parameters, lines = _elementwise_parts(program, is_tensor, first=1)
    arrays = len(program.inputs) + 1
    body = Template(read("epilogue.cuh")).substitute(arrays=arrays, statements="\n        ".join(lines))
    return ladder.Epilogue(f", Nest<{arrays}> nest, {parameters}".removesuffix(", "), body)


def _matmul_launch(rung: str, out: Array, a: Array, b: Array, program: Program | None, *more: Array | Number) -> Launch:
    shape, a_strides, b_strides = out._layout.shape, a._layout.strides, b._layout.strides
    m, n, k = shape[-2], shape[-1], a._layout.shape[-1]
    strides, batch = a_strides[-2:] + b_strides[-2:], _words(batch_nest(shape, a_strides, b_strides))
    product = (rung, (a, b, out), m, n, k, strides, prod(shape[:-2]), batch, _TYPES[a.dtype.name])
    if program is None:
        return ladder.matmul(*product)
    kernel = ladder.matmul(*product, _epilogue(program, _are_tensors((out, *more))))
    nest = Nest((m, n), tuple(each[-2:] for each in strides_of(shape, (out, out, *more))))
    return kernel._replace(args=(*kernel.args, nest, *more))


def _argument(value: Any) -> Any:
    if isinstance(value, Array):
        return np.uint64(value._storage.buffer.data.ptr + value._layout.offset * value.dtype.itemsize)
    if isinstance(value, Nest):
        return record(_words(value))
    return value  # CuPy passes a Python int as 64 bits, and a float as a double.


def _load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            "The cuda backend needs an NVIDIA GPU and CuPy, and CuPy is not installed. `nvidia-smi` shows your CUDA "
            'version; then run pip install "cupy-cuda13x[ctk]" or pip install "cupy-cuda12x[ctk]".'
        ) from error
    try:
        cupy.cuda.Device(0).use()
    except Exception as error:
        raise RuntimeError(
            f"CuPy is installed but finds no usable GPU ({error}). Check that `nvidia-smi` works, and that its CUDA "
            "version is at least the one in the name of the CuPy package."
        ) from error
    return cupy


class _Lease:
    """Every CuPy array over one block holds this."""

    def __init__(self, memory: Any) -> None:
        self.memory = memory


class CudaBackend(Backend):
    name = "cuda"
    rung = ladder.BEST  # The kernel for matmul.

    def __init__(self) -> None:
        self.library = _load_cupy()
        self.device = Device("cuda")
        self._compile = cache(self.library.RawKernel)
        self._streams: dict[int, Any] = {}  # All that kernels have been launched on.
        self._kept: list[Array] | None = None  # While preparing: scratch that must live as long as the result.

    def _launch(self, code: str, name: str, blocks: int, block: Shape, *args: Any) -> None:
        self._note_stream()
        self._compile(code, name)((blocks,), block, tuple(map(_argument, args)))

    def _for_each(self, code: str, name: str, count: int, *args: Any) -> None:
        self._launch(code, name, min(-(-count // THREADS), 2**20), (THREADS,), count, *args)

    def _note_stream(self) -> None:
        """Blocks were freed without a fence while there was one stream, so a new one first waits for the others."""
        stream = self.library.cuda.get_current_stream()
        if stream.ptr not in self._streams and self._kept is None:
            for other in self._streams.values():
                stream.wait_event(other.record())
            self._streams[stream.ptr] = stream

    def fence(self) -> Callable[[], None] | None:
        if len(self._streams) < 2:
            return None
        events = [stream.record() for stream in self._streams.values()]

        def wait() -> None:
            for event in events:
                self.library.cuda.get_current_stream().wait_event(event)

        return wait

    def new(self, layout: Layout, dtype: DType) -> Tensor:
        nbytes = prod(layout.shape) * dtype.itemsize
        return wrap(Storage(self.carve(self.reserve(nbytes), 0, nbytes)[0], nbytes, self.device), layout, dtype)

    def reserve(self, nbytes: int) -> Any:
        try:
            return self.library.cuda.Memory(max(nbytes, 1))  # cudaMalloc, and cudaFree when it is dropped.
        except self.library.cuda.runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from None

    def carve(self, memory: Any, offset: int, nbytes: int) -> tuple[Any, Any]:
        cuda, lease = self.library.cuda, _Lease(memory)
        start = cuda.MemoryPointer(cuda.UnownedMemory(memory.ptr + offset, nbytes, lease, 0), 0)
        return self.library.ndarray((nbytes,), np.uint8, start), lease

    def native(self, x: Array) -> Any:
        shape, strides, offset = x._layout
        if 0 in shape:
            return self.library.empty(shape, x.dtype.numpy)
        start = x._storage.buffer.data + offset * x.dtype.itemsize
        return self.library.ndarray(shape, x.dtype.numpy, start, tuple(s * x.dtype.itemsize for s in strides))

    def upload(self, out: Array, values: NDArray[Any]) -> None:
        self._note_stream()
        self.native(out).set(np.asarray(values, order="C"))

    def download(self, x: Array) -> NDArray[Any]:
        return self.native(x).get()

    def map(self, out: Array, plan: Plan, operands: Sequence[Array | Number]) -> None:
        code = map_source(plan.program, _are_tensors(operands))
        self._for_each(code, "map", plan.count, Nest(plan.loop_shape, plan.loop_strides), out, *operands)

    def reduce(self, out: Array, x: Array, op: ScalarOp, dims: Shape) -> None:
        shape = x._layout.shape
        self.fused(restrided(out, Layout(shape, spread_over(shape, dims), out._layout.offset)), copying(x.dtype), op, x)

    def fused(self, out: Array, program: Program, op: ScalarOp | None, *operands: Array | Number) -> None:
        code, shape = map_source(program, _are_tensors(operands), op), out._layout.shape
        kept, reduced = split_nest(shape, strides_of(shape, (out, *operands)))
        count, length = prod(kept.shape), prod(reduced.shape)
        if op is None:
            return self._for_each(code, "map", count, kept, out, *operands)
        across = runs_across(kept, reduced)
        lanes = min(THREADS // 8 if across else THREADS, 1 << (length - 1).bit_length())
        args = (count, length, np.int32(lanes), np.int32(across), kept, reduced, out, *operands)
        return self._launch(code, "reduce", -(-count // (THREADS // lanes)), (THREADS,), *args)

    def scan(self, out: Array, x: Array, op: ScalarOp, dim: int) -> None:
        count, args = _rows(dim, x._layout.shape, out, x)
        self._for_each(typed_source("scan", x.dtype, op), "scan", count, *args)

    def matmul(self, out: Array, a: Array, b: Array, epilogue: Program | None = None, *more: Array | Number) -> None:
        has_hook = self.rung == ladder.BEST
        kernel = _matmul_launch(self.rung, out, a, b, epilogue if has_hook else None, *more)
        self._launch(kernel.source, kernel.name, kernel.grid[0], kernel.block, *kernel.args)
        if epilogue and not has_hook:
            self.fused(out, epilogue, None, out, *more)

    def gather(self, out: Array, x: Array, dim: int, index: Array) -> None:
        shape, strides = index._layout.shape, x._layout.strides
        nest = nest_over(range(len(shape)), shape, index._layout.strides, (*strides[:dim], 0, *strides[dim + 1 :]))
        self._for_each(typed_source("gather", x.dtype), "gather", prod(shape), nest, out, index, x, strides[dim])

    def scatter(self, out: Array, dim: int, index: Array, values: Array, op: ScalarOp | None) -> None:
        count, args = _rows(dim, index._layout.shape, out, index, values)
        self._for_each(typed_source("scatter", out.dtype, op or OVERWRITE), "scatter", count, *args)

    def argsort(self, out: Array, x: Array) -> None:
        rows, length = x._layout.shape
        passes = max(1, (length - 1).bit_length())
        buffers = (out, allocate((rows, length), out.dtype, self.device))  # They take turns, and `out` is last.
        if self._kept is not None:
            self._kept += buffers
        for done in range(passes):
            target, order = buffers[(passes - 1 - done) % 2], buffers[(passes - done) % 2]
            self._for_each(typed_source("merge", x.dtype), "merge", rows * length, length, 2**done, target, order, x)

    def random_bits(self, out: Array, key: Array, offset: int) -> None:
        self._for_each(source("philox"), "philox", out._layout.shape[0], out, key, offset)

    def prepare(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        now, later = itertools.tee(calls)
        replay, listed = self._graph_of(now), list(later)
        return lambda: backends.profiler.replay(self, listed, self._graph_of) if backends.profiler else replay()

    def _graph_of(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        """The launches are recorded as a CUDA graph, which the driver then repeats by itself."""
        kept: list[Array] = []
        self._kept = kept
        with self.library.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for call in calls:
                    call()
            finally:
                graph, self._kept = stream.end_capture(), None

        def run(scratch: object = kept) -> None:
            self._note_stream()
            graph.launch()

        return run

    def source(self, primitive: str, *args: Any) -> str:
        if primitive == "matmul":
            return _matmul_launch(ladder.BEST, *args).source.removeprefix(read("common.cuh"))
        _, program, op, *operands = args
        return map_source(program, _are_tensors(operands), op).removeprefix(read("common.cuh"))
