"""Any GPU with Vulkan or Metal, through wgpu. It is also the worked example of adding a backend."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.vulkan import source

from ..core import scalar
from ..core.array import Array, restrided, wrap
from ..core.device import Device
from ..core.dispatch import Backend
from ..core.dtypes import EXACT, DType, Number
from ..core.elementwise import Plan
from ..core.expr import Program, ScalarOp, trace
from ..core.layout import Layout, Shape, packed, span, spread_over
from ..core.storage import Storage
from . import wgsl
from .loops import OVERWRITE, Nest, batch_nest, copying, nest_over, split_nest, strides_of

if TYPE_CHECKING:
    from .._tensor import Tensor

STRETCH = 8192  # Steps of a loop in one dispatch. Some drivers silently stop a shader's loops after 65,535 in all.
FAN_IN = 32  # Elements that one thread of a reduction combines.
MOST_BUFFERS = 8  # That a shader may bind. Metal allows no more, and so every GPU gets the same shaders.
_SORTS_BEFORE = ScalarOp("sorts_before", lambda x, y: (x < y) | ((y != y) & (x == x)))


@dataclass
class Place:
    """What a storage holds. A binding has to be aligned, so whole buffers are bound and shaders get the offset."""

    buffer: Any
    start: int


class _NoLibrary:
    def __getattr__(self, name: str) -> NoReturn:
        raise (AttributeError if name.startswith("_") else NotImplementedError)(
            "Factorisations, FFTs and sharing memory need an array library, and vulkan has none. Use .cpu() first."
        )


def _open_gpu() -> Any:
    try:
        import wgpu
    except ImportError as error:
        raise RuntimeError('The vulkan backend needs wgpu. Run: pip install "tinygrad-edu[vulkan]"') from error
    os.environ.setdefault("NODEVICE_SELECT", "1")  # Mesa would look for a desktop to rank the GPUs by, and complain.
    adapters = [each for each in wgpu.gpu.enumerate_adapters_sync() if "shader-int64" in each.features]
    adapters = [each for each in adapters if not each.info["backend_type"].startswith("OpenGL")]
    if not adapters:
        raise RuntimeError(
            "wgpu finds no GPU with 64-bit integers on Vulkan or Metal. On Windows, install the graphics driver from "
            "the GPU's maker, which has Vulkan: wgpu's Direct3D 12 lacks those integers. On Linux, the package "
            "mesa-vulkan-drivers has drivers for AMD and Intel, and a slow one for the CPU."
        )
    kinds = ["DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU"]
    adapter = min(adapters, key=lambda each: kinds.index(each.info["adapter_type"]))
    limits = {**adapter.limits, "max-storage-buffers-per-shader-stage": MOST_BUFFERS}
    return adapter.request_device_sync(required_features=["shader-int64"], required_limits=limits)


class VulkanBackend(Backend):
    name = "vulkan"
    library = _NoLibrary()
    lacks = ("float64", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "complex128")

    def __init__(self) -> None:
        self.gpu, self.device = _open_gpu(), Device("vulkan")
        about = self.gpu.adapter.info
        self.signature, self.is_emulated = f"{about['device']}, {about['backend_type']}", about["adapter_type"] == "CPU"
        self._caller = threading.local()  # Has `dispatches` while its launches are being written down.
        self._pipeline = lru_cache(maxsize=2048)(self._compile)
        self._words = lru_cache(maxsize=4096)(lambda data: self.gpu.create_buffer_with_data(data=data, usage="STORAGE"))

    # Memory.

    def reserve(self, nbytes: int) -> Any:
        if nbytes > (most := min(self.gpu.limits["max-storage-buffer-binding-size"], 2**32 - 8)):
            raise MemoryError(f"This GPU binds at most {most:,} bytes at once, not {nbytes:,}. Use a smaller batch.")
        return self.gpu.create_buffer(size=nbytes + 3 & ~3 or 4, usage="STORAGE|COPY_SRC|COPY_DST")

    def carve(self, memory: Any, offset: int, nbytes: int) -> tuple[Any, Any]:
        return (place := Place(memory, offset)), place

    def new(self, layout: Layout, dtype: DType) -> Tensor:
        nbytes = prod(layout.shape) * dtype.itemsize
        return wrap(Storage(self.carve(self.reserve(nbytes), 0, nbytes)[0], nbytes, self.device), layout, dtype)

    def native(self, x: Array) -> Any:
        return self.library.view

    def upload(self, out: Array, values: NDArray[Any]) -> None:
        data = np.asarray(values, out.dtype.numpy).tobytes()
        self.gpu.queue.write_buffer(*_place(out), data + bytes(-len(data) % 4))

    def download(self, x: Array) -> NDArray[Any]:
        (shape, strides, _), size, (buffer, start) = x._layout, x.dtype.itemsize, _place(x)
        if 0 in shape:
            return np.empty(shape, x.dtype.numpy)
        data = self.gpu.queue.read_buffer(buffer, start & ~3, start % 4 + span(x._layout) * size + 3 & ~3)
        return np.ndarray(shape, x.dtype.numpy, data, start % 4, tuple(stride * size for stride in strides))

    # Launching.

    def _compile(self, kernel: str, arrays: tuple[tuple[DType, int | None], ...], **parts: str) -> tuple[Any, Any]:
        module = self.gpu.create_shader_module(code=source(kernel, wgsl.arrays_source(arrays), **parts))
        kinds = ["read-only-storage"] + ["storage"] * max(buffer or 0 for _, buffer in arrays)
        entries = [{"binding": n, "visibility": "COMPUTE", "buffer": {"type": kind}} for n, kind in enumerate(kinds)]
        bindings = self.gpu.create_bind_group_layout(entries=entries)
        layout = self.gpu.create_pipeline_layout(bind_group_layouts=[bindings])
        return self.gpu.create_compute_pipeline(
            layout=layout, compute={"module": module, "entry_point": "main"}
        ), bindings

    def _in_few_buffers(self, out: Array, *inputs: Any) -> list[Any]:
        """Where there are too many buffers, the smallest inputs are first copied side by side into one."""
        arrays = sorted({id(x): x for x in inputs if isinstance(x, Array)}.values(), key=lambda x: span(x._layout))
        if len({_place(x)[0] for x in (out, *arrays)}) < MOST_BUFFERS:  # One more holds the launch's words.
            return [out, *inputs]
        moving = arrays[: len(arrays) - (MOST_BUFFERS - 3)]
        starts = list(accumulate((span(x._layout) * x.dtype.itemsize + 7 & ~7 for x in moving), initial=0))
        memory, moved = self.reserve(starts[-1]), {}
        for x, start, stop in zip(moving, starts, starts[1:]):
            storage, stretch = Storage(Place(memory, start), stop - start, self.device), packed((span(x._layout),))
            source = restrided(x, stretch._replace(offset=x._layout.offset))
            self.fused(wrap(storage, stretch, x.dtype), copying(x.dtype), None, source)
            moved[id(x)] = wrap(storage, x._layout._replace(offset=0), x.dtype)
        return [out, *(moved.get(id(x), x) for x in inputs)]

    def _launch(self, kernel: str, threads: int, arrays: Sequence[Any], *args: int | Nest, **parts: str) -> None:
        buffers: dict[Any, int] = {}  # Each is bound once, however many of the arrays lie in it.
        kinds, offsets = list[tuple[DType, int | None]](), list[int]()
        for x in self._in_few_buffers(*arrays):
            if isinstance(x, Array):
                wgsl.check_dtype(x.dtype)
                buffer, start = _place(x)
                kinds.append((x.dtype, buffers.setdefault(buffer, len(buffers) + 1)))
                offsets += start, 0
            else:
                kinds.append((EXACT[type(x)], None))
                offsets += wgsl.number_words(x)
        words = [0, threads, *[0] * (wgsl.FIRST_ARRAY - 2), *offsets]
        for at, arg in enumerate(args, start=2):
            words[at] = len(words) if isinstance(arg, Nest) else arg
            words += (
                [len(arg.shape), *arg.shape, *(n for each in arg.strides for n in each)]
                if isinstance(arg, Nest)
                else ()
            )
        pipeline, layout = self._pipeline(kernel, tuple(kinds), **parts)
        bound = [self._words(np.array(words).astype(np.uint32).tobytes()), *buffers]  # A negative stride wraps round.
        entries = [{"binding": n, "resource": {"buffer": buffer}} for n, buffer in enumerate(bound)]
        groups = -(-threads // (256 if kernel == "matmul" else 64))
        dispatch = pipeline, self.gpu.create_bind_group(layout=layout, entries=entries), groups
        if (written := getattr(self._caller, "dispatches", None)) is None:
            self._submit([dispatch])
        else:
            written.append(dispatch)

    def _submit(self, dispatches: Sequence[tuple[Any, Any, int]]) -> None:
        encoder = self.gpu.create_command_encoder()
        computing = encoder.begin_compute_pass()
        for pipeline, bindings, groups in dispatches:
            computing.set_pipeline(pipeline)
            computing.set_bind_group(0, bindings)
            computing.dispatch_workgroups(min(groups, 32768), -(-groups // 32768))
        computing.end()
        self.gpu.queue.submit([encoder.finish()])

    def prepare(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        self._caller.dispatches = dispatches = list[Any]()
        try:
            for call in calls:
                call()
        finally:
            self._caller.dispatches = None
        return lambda: self._submit(dispatches)

    def source(self, primitive: str, *args: Any) -> str:
        programs = [arg for arg in args if isinstance(arg, Program)]  # A product without an epilogue has none.
        return _code(programs[0], None).replace("\n    ", "\n") if programs else ""

    # The primitives.

    def map(self, out: Array, plan: Plan, operands: Sequence[Array | Number]) -> None:
        element = _code(plan.program, "locate(nest, {array}, position)")
        self._launch("map", plan.count, (out, *operands), Nest(plan.loop_shape, plan.loop_strides), element=element)

    def reduce(self, out: Array, x: Array, op: ScalarOp, dims: Shape) -> None:
        shape = x._layout.shape
        self.fused(restrided(out, Layout(shape, spread_over(shape, dims), out._layout.offset)), copying(x.dtype), op, x)

    def fused(self, out: Array, program: Program, op: ScalarOp | None, *operands: Array | Number) -> None:
        kept, reduced = split_nest(out._layout.shape, strides_of(out._layout.shape, (out, *operands)))
        count, length = prod(kept.shape), prod(reduced.shape)
        if op is None:
            element = _code(program, "locate(nest, {array}, position)")
            return self._launch("map", count, (out, *operands), kept, element=element)
        parts, element = (
            -(-length // FAN_IN),
            _code(program, "locate(kept, {array}, position) + locate(reduced, {array}, step)"),
        )
        target = out if parts == 1 else self.new(packed((*kept.shape, parts)), out.dtype)
        arguments = (target, *operands), kept, reduced, parts, length
        self._launch("reduce", count * parts, *arguments, element=element, **_combining(op, out.dtype))
        if parts > 1:
            partials = restrided(out, Layout(target._layout.shape, (*kept.strides[0], 0), out._layout.offset))
            self.fused(partials, copying(out.dtype), op, target)
        return None

    def matmul(self, out: Array, a: Array, b: Array, epilogue: Program | None = None, *more: Array | Number) -> None:
        (*batch, m, n), k = out._layout.shape, a._layout.shape[-1]
        nest = batch_nest(out._layout.shape, a._layout.strides, b._layout.strides)
        threads, strides = (
            prod(batch) * -(-m // 16) * -(-n // 16) * 256,
            a._layout.strides[-2:] + b._layout.strides[-2:],
        )
        for first in range(0, k, STRETCH):
            sizes = m, n, first, min(first + STRETCH, k), *strides
            self._launch("matmul", threads, (out, a, b), nest, *sizes, **_combining(scalar.mul, a.dtype))
        if epilogue:
            self.fused(out, epilogue, None, out, *more)

    def gather(self, out: Array, x: Array, dim: int, index: Array) -> None:
        shape, strides = index._layout.shape, x._layout.strides
        nest = nest_over(range(len(shape)), shape, index._layout.strides, (*strides[:dim], 0, *strides[dim + 1 :]))
        self._launch("gather", prod(shape), (out, index, x), nest, strides[dim])

    def _along_rows(self, kernel: str, op: ScalarOp, dim: int, *arrays: Array) -> None:
        shape, strides = arrays[-1]._layout.shape, [x._layout.strides for x in arrays]
        rows = nest_over([other for other in range(len(shape)) if other != dim], shape, *strides)
        for first in range(0, shape[dim], STRETCH):
            steps = first, min(first + STRETCH, shape[dim]), *(each[dim] for each in strides)
            self._launch(kernel, prod(rows.shape), arrays, rows, *steps, **_combining(op, arrays[0].dtype))

    def scatter(self, out: Array, dim: int, index: Array, values: Array, op: ScalarOp | None) -> None:
        self._along_rows("scatter", op or OVERWRITE, dim, out, index, values)

    def scan(self, out: Array, x: Array, op: ScalarOp, dim: int) -> None:
        self._along_rows("scan", op, dim, out, x)

    def argsort(self, out: Array, x: Array) -> None:
        rows, length = x._layout.shape
        passes, turns = max(1, (length - 1).bit_length()), (out, self.new(packed((rows, length)), out.dtype))
        for done in range(passes):
            arrays = turns[(passes - 1 - done) % 2], turns[(passes - done) % 2], x
            self._launch("merge", rows * length, arrays, length, 2**done, **_combining(_SORTS_BEFORE, x.dtype))

    def random_bits(self, out: Array, key: Array, offset: int) -> None:
        self._launch("philox", out._layout.shape[0], (out, key), *wgsl.number_words(offset))


def _place(x: Array) -> tuple[Any, int]:
    place = x._storage.buffer
    return place.buffer, place.start + x._layout.offset * x.dtype.itemsize


_code = lru_cache(maxsize=4096)(wgsl.statements)


def _combining(op: ScalarOp, dtype: DType) -> dict[str, str]:
    return {"type": dtype.name, "combine": _code(trace(op, (dtype, dtype), dtype), None)}
