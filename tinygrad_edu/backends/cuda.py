"""The NVIDIA backend. CuPy holds the memory, compiles and launches; the kernels are ours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.cuda import source

from ..core.array import Array, allocate
from ..core.device import Device
from ..core.dispatch import Backend
from ..core.dtypes import DType, Kind, Number
from ..core.elementwise import Plan
from ..core.expr import Program, ScalarOp, trace
from ..core.layout import MAX_DIMS, Shape
from ..core.storage import Storage
from .loops import Nest, batch_nest, combiner, nest_over, reduction_nests
from .render import INFIX, Language

THREADS = 256  # In a block.
TILE = 16  # As in shared_tiles.cu.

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
_OVERWRITE = ScalarOp("overwrite", lambda old, new: new)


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


def map_source(program: Program, is_tensor: Sequence[bool]) -> str:
    parameters, loads = [], []
    for position, dtype in enumerate(program.inputs):
        name = CUDA_C.type_name(dtype)
        parameters.append(f"const {name}* x{position}" if is_tensor[position] else f"{name} v{position}")
        if is_tensor[position]:
            loads.append(f"{name} v{position} = x{position}[at[{position + 1}]];")
    return source(
        "map",
        arrays=len(program.inputs) + 1,
        type=CUDA_C.type_name(program.dtype),
        parameters=", ".join(parameters),
        statements="\n        ".join(loads + CUDA_C.statements(program)),
    )


@cache
def typed_source(kernel: str, dtype: DType, op: ScalarOp | None = None) -> str:
    """The source of any kernel but `map`. Those that combine two elements do so with `op`."""
    parts = {"type": CUDA_C.type_name(dtype)}
    if op:
        program, identity = (trace(op, (dtype, dtype), dtype), 0) if kernel == "scatter" else combiner(op, dtype)
        parts["statements"] = "\n    ".join(CUDA_C.statements(program))
        parts["wide"], parts["identity"] = CUDA_C.type_name(program.dtype), _literal(identity)
    return source(kernel, **parts)


@lru_cache(maxsize=8192)
def _struct(nest: Nest) -> NDArray[Any]:
    """The bytes of a `Nest` in common.cuh. CuPy passes an array of one record by value."""
    padding = (0,) * (MAX_DIMS - len(nest.shape))
    words = [len(nest.shape), *(n for row in (nest.shape, *nest.strides) for n in (*row, *padding))]
    return np.array([(words,)], dtype=[("words", np.int64, len(words))])


def _rows(dim: int, shape: Shape, *arrays: Array) -> tuple[int, list[Any]]:
    """For kernels in which a thread walks `dim`: the number of rows, and the arguments that describe them."""
    rows = nest_over([d for d in range(len(shape)) if d != dim], shape, *(x._layout.strides for x in arrays))
    return prod(rows.shape), [shape[dim], rows, *(part for x in arrays for part in (x, x._layout.strides[dim]))]


def _argument(value: Any) -> Any:
    if isinstance(value, Array):
        return np.uint64(value._storage.buffer.data.ptr + value._layout.offset * value.dtype.itemsize)
    if isinstance(value, Nest):
        return _struct(value)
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


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self) -> None:
        self.library = _load_cupy()
        self.device = Device("cuda")
        self._compile = cache(self.library.RawKernel)
        self._map_source = lru_cache(maxsize=4096)(map_source)

    def _launch(self, code: str, name: str, blocks: int, block: Shape, *args: Any) -> None:
        self._compile(code, name)((blocks,), block, tuple(map(_argument, args)))

    def _for_each(self, code: str, name: str, count: int, *args: Any) -> None:
        self._launch(code, name, min(-(-count // THREADS), 2**20), (THREADS,), count, *args)

    def allocate(self, nbytes: int) -> Storage:
        return Storage(self.library.empty(nbytes, np.uint8), nbytes, self.device)

    def native(self, x: Array) -> Any:
        shape, strides, offset = x._layout
        if 0 in shape:
            return self.library.empty(shape, x.dtype.numpy)
        start = x._storage.buffer.data + offset * x.dtype.itemsize
        return self.library.ndarray(shape, x.dtype.numpy, start, tuple(s * x.dtype.itemsize for s in strides))

    def upload(self, out: Array, values: NDArray[Any]) -> None:
        self.native(out).set(np.asarray(values, order="C"))

    def download(self, x: Array) -> NDArray[Any]:
        return self.native(x).get()

    def map(self, out: Array, plan: Plan, operands: Sequence[Array | Number]) -> None:
        code = self._map_source(plan.program, tuple([isinstance(x, Array) for x in operands]))
        self._for_each(code, "map", plan.count, Nest(plan.loop_shape, plan.loop_strides), out, *operands)

    def reduce(self, out: Array, x: Array, op: ScalarOp, dims: Shape) -> None:
        kept, reduced = reduction_nests(x._layout.shape, x._layout.strides, dims)
        count, length = prod(kept.shape), prod(reduced.shape)
        across = kept.strides[0][-1] == 1
        lanes = min(THREADS // 8 if across else THREADS, 1 << (length - 1).bit_length())
        blocks = -(-count // (THREADS // lanes))
        args = (count, length, np.int32(lanes), np.int32(across), kept, reduced, out, x)
        self._launch(typed_source("reduce", x.dtype, op), "reduce", blocks, (THREADS,), *args)

    def scan(self, out: Array, x: Array, op: ScalarOp, dim: int) -> None:
        count, args = _rows(dim, x._layout.shape, out, x)
        self._for_each(typed_source("scan", x.dtype, op), "scan", count, *args)

    def matmul(self, out: Array, a: Array, b: Array) -> None:
        shape, a_strides, b_strides = out._layout.shape, a._layout.strides, b._layout.strides
        m, n, k = shape[-2], shape[-1], a._layout.shape[-1]
        blocks = prod(shape[:-2]) * -(-m // TILE) * -(-n // TILE)
        args = (m, n, k, batch_nest(shape, a_strides, b_strides), out, a, *a_strides[-2:], b, *b_strides[-2:])
        self._launch(typed_source("shared_tiles", out.dtype), "shared_tiles", blocks, (TILE, TILE), *args)

    def gather(self, out: Array, x: Array, dim: int, index: Array) -> None:
        shape, strides = index._layout.shape, x._layout.strides
        nest = nest_over(range(len(shape)), shape, index._layout.strides, (*strides[:dim], 0, *strides[dim + 1 :]))
        self._for_each(typed_source("gather", x.dtype), "gather", prod(shape), nest, out, index, x, strides[dim])

    def scatter(self, out: Array, dim: int, index: Array, values: Array, op: ScalarOp | None) -> None:
        count, args = _rows(dim, index._layout.shape, out, index, values)
        self._for_each(typed_source("scatter", out.dtype, op or _OVERWRITE), "scatter", count, *args)

    def argsort(self, out: Array, x: Array) -> None:
        rows, length = x._layout.shape
        passes = max(1, (length - 1).bit_length())
        buffers = (out, allocate((rows, length), out.dtype, self.device))  # They take turns, and `out` is last.
        for done in range(passes):
            target, order = buffers[(passes - 1 - done) % 2], buffers[(passes - done) % 2]
            self._for_each(typed_source("merge", x.dtype), "merge", rows * length, length, 2**done, target, order, x)

    def random_bits(self, out: Array, seed: int, offset: int) -> None:
        self._for_each(source("philox"), "philox", out._layout.shape[0], out, np.uint64(seed), offset)
