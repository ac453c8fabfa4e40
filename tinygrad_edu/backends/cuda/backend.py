"""Each primitive as launches of our kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.cuda import Launch, attention, driver, ladder, read, record, source

from ...core import scalar, tf32
from ...core.array import Array, allocate, lasting, restrided, wrap
from ...core.attending import Attending
from ...core.device import Device
from ...core.dispatch import Backend, backends
from ...core.dtypes import DType, Number, int64, uint8, widened
from ...core.elementwise import Plan
from ...core.expr import Program, ScalarOp, trace
from ...core.layout import MAX_DIMS, Layout, Shape, is_contiguous, packed, spread_over
from ...core.primitives import pack
from ...core.storage import Storage
from ...hardware import store
from ..loops import OVERWRITE, Nest, batch_nest, combiner, copying, nest_over, split_nest, strides_of
from . import graph, loops, matrices
from .language import CUDA_C, literal
from .loops import THREADS

if TYPE_CHECKING:
    from ..._tensor import Tensor

MOST_SEARCHED = 2**26  # Entries of an index, counted once for each block that would look through them.
SHARED_SCRATCH, SCRATCH_BLOCKS = 2**18, 4  # From so many bytes on, a graph's kernels take turns with so many blocks.


@cache
def _typed_source(kernel: str, dtype: DType, op: ScalarOp | None = None, **parts: object) -> str:
    """The source of a kernel that has no elementwise code. Those that combine two elements do so with `op`."""
    if op:
        program, identity = combiner(op, dtype) if kernel == "scan" else (trace(op, (dtype, dtype), dtype), 0)
        statements, wide = "\n".join(CUDA_C.statements(program)), CUDA_C.type_name(program.dtype)
        parts = {"statements": statements, "wide": wide, "identity": literal(identity)}
    return source(kernel, "elements.cuh", type=CUDA_C.type_name(dtype), **parts)


@lru_cache(maxsize=8192)
def _words(nest: Nest) -> tuple[int, ...]:
    """The fields of a `Nest` in common.cuh."""
    padding = (0,) * (MAX_DIMS - len(nest.shape))
    return (len(nest.shape), *(n for row in (nest.shape, *nest.strides) for n in (*row, *padding)))


def _rows(dim: int, shape: Shape, *arrays: Array) -> tuple[int, list[Any]]:
    """For kernels in which a thread walks `dim`: the number of rows, and the arguments that describe them."""
    rows = nest_over([d for d in range(len(shape)) if d != dim], shape, *(x._layout.strides for x in arrays))
    strided = (part for x in arrays for part in (x, x._layout.strides[dim]))
    return prod(rows.shape), [shape[dim], record(_words(rows)), *strided]


def _fields(operands: Sequence[Array | Number]) -> Iterator[Any]:
    """Each as the 64-bit words that a job has for it."""
    for x in operands:
        if isinstance(x, Array) or type(x) is float:
            yield x
        elif isinstance(x, complex):
            yield from (x.real, x.imag)
        elif -(2**63) <= x < 2**63:
            yield int(x)
        else:
            raise OverflowError(f"{x} does not fit into 64 bits. Write it as a float.")


@dataclass
class _Draft:
    """Launches that are written down and not started, and the scratch memory that they will need."""

    nodes: list[graph.Node] = field(default_factory=list)
    scratch: defaultdict[int, list[Storage]] = field(default_factory=lambda: defaultdict(list))


_drafting: ContextVar[_Draft | None] = ContextVar("drafting", default=None)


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
    multiplies_views = multiplies_narrow = fuses_eagerly = batches = True
    widest_head = attention.WIDEST
    rung: str | None = None  # The kernel for matmul, if not the best that the product and the chip allow.

    def __init__(self) -> None:
        self.library = _load_cupy()
        self.device, self.chip = Device("cuda"), driver.chip()
        self.signature = self.library.cuda.runtime.getDeviceProperties(0)["name"].decode()
        store.use_tiles("cuda", self.signature)
        self._streams: dict[int, Any] = {}  # All that kernels have been launched on.

    # Memory.

    def _note_stream(self) -> Any:
        """Blocks were freed without a fence while there was one stream, so a new one first waits for the others."""
        stream = self.library.cuda.get_current_stream()
        if stream.ptr not in self._streams:
            for other in self._streams.values():
                stream.wait_event(other.record())
            self._streams[stream.ptr] = stream
        return stream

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
        (shape, strides, offset), dtype = x._layout, x.dtype.numpy
        if 0 in shape:
            return self.library.empty(shape, dtype)
        start = x._storage.buffer.data + offset * x.dtype.itemsize
        return self.library.ndarray(shape, dtype, start, tuple(s * x.dtype.itemsize for s in strides))

    def _move(self, target: int, origin: int, nbytes: int) -> Any:
        """Between any two addresses, in order with the kernels. Returns the stream."""
        stream, runtime = self._note_stream(), self.library.cuda.runtime
        runtime.memcpyAsync(target, origin, nbytes, runtime.memcpyDefault, stream.ptr)
        return stream

    def upload(self, out: Array, values: NDArray[Any]) -> None:
        """The driver takes its copy of ordinary memory before it returns, and need not wait for earlier kernels."""
        values = np.asarray(values, order="C")
        stream = self._move(self._address(out), values.ctypes.data, values.nbytes)
        if not values.flags.owndata:  # It could be pinned memory, which the GPU reads later by itself.
            stream.synchronize()

    def download(self, x: Array) -> NDArray[Any]:
        values = np.empty(x._layout.shape, x.dtype.numpy)
        if values.size:
            if not is_contiguous(x._layout):
                with lasting():  # Looking at a tensor takes nothing from the user's arena.
                    x = pack(x)
            self._move(values.ctypes.data, self._address(x), values.nbytes).synchronize()
        return values

    def copy_bytes(self, out: Array, x: Array) -> bool:
        self._move(self._address(out), self._address(x), prod(x._layout.shape) * x.dtype.itemsize)
        return True

    def _address(self, x: Array) -> int:
        return x._storage.buffer.data.ptr + x._layout.offset * x.dtype.itemsize

    def _alignments(self, *operands: Array | Number) -> Shape:
        addresses = [self._address(x) | 16 if isinstance(x, Array) else 0 for x in operands]
        return tuple([address & -address for address in addresses])

    def _scratch(self, count: int, dtype: DType) -> Tensor:
        """For the next few launches. A graph keeps its own."""
        if (draft := _drafting.get()) is None:
            return allocate((count,), dtype, self.device)
        size = 1 << (count * dtype.itemsize - 1).bit_length()
        blocks = draft.scratch[size]
        is_new = size < SHARED_SCRATCH or len(blocks) < SCRATCH_BLOCKS
        with lasting():
            blocks.append(allocate((size,), uint8, self.device)._storage if is_new else blocks.pop(0))
        return wrap(blocks[-1], packed((count,)), dtype)

    # Launching.

    def _start(self, launch: Launch) -> None:
        self._note_stream()
        driver.start(launch, self._address)

    def _launch(self, launch: Launch, *written: Array) -> None:
        if (draft := _drafting.get()) is None:
            return self._start(launch)

        def reach(x: Array) -> graph.Bytes:
            moves = [
                (size - 1) * stride * x.dtype.itemsize for size, stride in zip(*x._layout[:2])
            ]  # `flip` goes back.
            first, last = (self._address(x) + sum(pick(move, 0) for move in moves) for pick in (min, max))
            return first, last + x.dtype.itemsize

        args = [x for arg in launch.args for x in (arg if type(arg) is tuple else [arg]) if isinstance(x, Array)]
        return draft.nodes.append(graph.Node([launch], list(map(reach, args)), list(map(reach, written))))

    def _do_job(self, partly: Launch, out: Array, operands: Sequence[Array | Number]) -> None:
        self._launch(Launch(*partly[:4], ((*partly.args, out, *_fields(operands)),)), out)

    def _for_each(self, code: str, name: str, out: Array, count: int, *args: Any) -> None:
        self._launch(Launch(code, name, (min(-(-count // THREADS), 2**20),), (THREADS,), (count, *args)), out)

    def _draft(self, calls: Iterable[Callable[[], None]]) -> _Draft:
        token = _drafting.set(draft := _Draft())
        try:
            for call in calls:
                call()
        finally:
            _drafting.reset(token)
        return draft

    def _repeater(self, nodes: Sequence[graph.Node]) -> Callable[[], None]:
        driver.load_all(node.launch for node in nodes)
        return graph.capture(self.library.cuda, nodes, lambda launch: driver.start(launch, self._address)).launch

    def _as_graph(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        draft = self._draft(calls)
        repeat = self._repeater(graph.batched(draft.nodes))

        def run(scratch: object = draft.scratch) -> None:
            self._note_stream()
            repeat()

        return run

    def prepare(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        """One CUDA graph, which the driver then repeats by itself. Another rung gets a graph of its own."""
        listed = list(calls)
        ready = {self.rung: self._as_graph(listed)}

        def run() -> None:
            if backends.profiler:
                return backends.profiler.replay(self, listed, self._as_graph)
            if self.rung not in ready:
                ready[self.rung] = self._as_graph(listed)
            return ready[self.rung]()

        return run

    def source(self, primitive: str, *args: Any) -> str:
        nodes = self._draft([lambda: getattr(self, primitive)(*args)]).nodes
        return "\n".join(node.launch.source.rpartition(read("elements.cuh"))[2] for node in nodes)

    # The primitives.

    def map(self, out: Array, plan: Plan, operands: Sequence[Array | Number]) -> None:
        nest = Nest(plan.loop_shape, plan.loop_strides)
        self._do_job(loops.map_launch(plan.program, nest, self._alignments(out, *operands)), out, operands)

    def reduce(self, out: Array, x: Array, op: ScalarOp, dims: Shape) -> None:
        shape = x._layout.shape
        self.fused(restrided(out, Layout(shape, spread_over(shape, dims), out._layout.offset)), copying(x.dtype), op, x)

    def fused(self, out: Array, program: Program, op: ScalarOp | None, *operands: Array | Number) -> None:
        shape, alignments = out._layout.shape, self._alignments(out, *operands)
        kept, reduced = split_nest(shape, strides_of(shape, (out, *operands)))
        if op is None:
            return self._do_job(loops.map_launch(program, kept, alignments), out, operands)
        teams = loops.teams(program, kept, reduced, alignments, self.chip.processors)
        if teams.parts == 1:
            launch = loops.reduce_launch(program, op, kept, reduced, alignments, teams, out.dtype)
            return self._do_job(launch, out, operands)
        wide, shape = combiner(op, widened(program.dtype))[0].dtype, (*kept.shape, teams.parts)
        totals = restrided(self._scratch(prod(shape), wide), packed(shape))
        self._do_job(loops.reduce_launch(program, op, kept, reduced, alignments, teams, wide), totals, operands)
        return self.fused(
            restrided(out, Layout(shape, (*kept.strides[0], 0), out._layout.offset)), copying(wide), op, totals
        )

    def scan(self, out: Array, x: Array, op: ScalarOp, dim: int) -> None:
        count, args = _rows(dim, x._layout.shape, out, x)
        self._for_each(_typed_source("scan", x.dtype, op), "scan", out, count, *args)

    def matmul(self, out: Array, a: Array, b: Array, epilogue: Program | None = None, *more: Array | Number) -> None:
        if self.rung in ladder.RUNGS and not a.dtype.is_narrow:
            self._multiply_on_lower_rung(self.rung, out, a, b)
        elif self._multiply(out, a, b, epilogue, *more):
            return
        if epilogue:
            self.fused(out, epilogue, None, out, *more)

    def matmul_views(self, out: Array, a: Array, b: Array) -> None:
        self._multiply(out, a, b, None)

    def _multiply(self, out: Array, a: Array, b: Array, epilogue: Program | None, *more: Array | Number) -> bool:
        """Returns whether it has run the epilogue too."""
        signatures, shape = (out._signature, a._signature, b._signature), out._layout.shape
        setting, alignments = (
            (self.chip, tf32.setting.precision != "highest", self.rung),
            self._alignments(out, a, b, *more),
        )
        choice, recipe, finishes = matrices.plan(signatures, alignments, setting, epilogue, strides_of(shape, more))
        if choice.parts == 1:
            self._launch(recipe.launch(a, b, out, *_fields(more if finishes else ())), out)
            return finishes
        shape = choice.parts, prod(shape)
        totals = restrided(self._scratch(prod(shape), widened(a.dtype)), packed(shape))
        self._launch(recipe.launch(a, b, totals), totals)
        self.fused(restrided(out, Layout(shape, (0, 1), out._layout.offset)), copying(totals.dtype), scalar.add, totals)
        return False

    def _multiply_on_lower_rung(self, rung: str, out: Array, a: Array, b: Array) -> None:
        shape, a_strides, b_strides = out._layout.shape, a._layout.strides, b._layout.strides
        (m, n), k, strides = shape[-2:], a._layout.shape[-1], a_strides[-2:] + b_strides[-2:]
        batch, name = _words(batch_nest(shape, a_strides, b_strides)), CUDA_C.type_name(a.dtype)
        self._launch(ladder.matmul(rung, (a, b, out), m, n, k, strides, prod(shape[:-2]), batch, name), out)

    def attention(
        self, out: Array, how: Attending, mask: Array | None, random_key: Array | None, *inputs: Array
    ) -> None:
        query, key, _, *backward = inputs
        (outer, heads, queries, width), keys = query._layout.shape, key._layout.shape[2]
        problem = attention.Problem(CUDA_C.type_name(out.dtype), outer, heads, queries, keys, width, *how[:3])

        def view(x: Array) -> attention.View:
            return attention.View(x, x._layout.strides, *self._alignments(x))

        if backward:
            dy, dy_times_y, results = backward
            views, saved = [*map(view, inputs[:3]), view(dy)], (how.results_in(results, query)[1], dy_times_y)
            written = how.gradients_in(out, query, key)
        else:
            views, saved, written = list(map(view, inputs)), (), how.results_in(out, query)  # type: ignore[assignment]
        random = how.first_counter, 0 if random_key is None else random_key
        self._launch(
            attention.launch(problem, self.chip, views, None if mask is None else view(mask), random, written, saved),
            out,
        )

    def gather(self, out: Array, x: Array, dim: int, index: Array) -> None:
        shape, strides = index._layout.shape, x._layout.strides
        nest = nest_over(range(len(shape)), shape, index._layout.strides, (*strides[:dim], 0, *strides[dim + 1 :]))
        args = record(_words(nest)), out, index, x, strides[dim]
        self._for_each(_typed_source("gather", x.dtype), "gather", out, prod(shape), *args)

    def scatter(self, out: Array, dim: int, index: Array, values: Array, op: ScalarOp | None) -> None:
        shape, strides, offset = index._layout
        columns, args = _rows(dim, shape, out, index, values)
        length, blocks = shape[dim], out._layout.shape[dim] * -(-columns // 128)
        names_rows = not any(stride for d, stride in enumerate(strides) if d != dim and shape[d] > 1)
        adds_floats = op is scalar.add and out.dtype.is_floating_point and not out.dtype.is_narrow
        if not (names_rows and adds_floats and length >= 32 and blocks < min(512 * length, 2**31)):
            code = _typed_source("scatter", out.dtype, op or OVERWRITE)
            return self._for_each(code, "scatter", out, columns, *args)
        order = index  # Unless it is sorted, the kernel does not look.
        if is_sorted := blocks * length > MOST_SEARCHED:
            order, entries = (restrided(self._scratch(length, int64), packed((1, length))) for _ in range(2))
            self.fused(entries, copying(int64), None, restrided(index, Layout((1, length), (0, strides[dim]), offset)))
            self.argsort(order, entries)
        warps = 32 if length >= 1024 and blocks < 8 * self.chip.processors else 1 if is_sorted else 8
        code = _typed_source("add_rows", out.dtype, warps=warps, is_sorted=str(is_sorted).lower())
        return self._launch(Launch(code, "add_rows", (blocks,), (32 * warps,), (columns, *args, order)), out)

    def argsort(self, out: Array, x: Array) -> None:
        rows, length = x._layout.shape
        passes = max(1, (length - 1).bit_length())
        buffers = (out, self._scratch(rows * length, out.dtype))  # They take turns, and `out` is last.
        for done in range(passes):
            target, order = buffers[(passes - 1 - done) % 2], buffers[(passes - done) % 2]
            code = _typed_source("merge", x.dtype)
            self._for_each(code, "merge", target, rows * length, length, 2**done, target, order, x)

    def random_bits(self, out: Array, key: Array, offset: int) -> None:
        self._for_each(source("philox", "philox.cuh"), "philox", out, out._layout.shape[0], out, key, offset)
