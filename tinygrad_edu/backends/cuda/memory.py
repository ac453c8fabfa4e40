"""The GPU's memory and streams, and copies to and from it."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...core.array import Array, lasting, wrap
from ...core.device import Device
from ...core.dispatch import Backend
from ...core.dtypes import DType
from ...core.layout import Layout, is_contiguous
from ...core.primitives import pack
from ...core.storage import Storage

if TYPE_CHECKING:
    from ..._tensor import Tensor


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


class Span:
    """A storage's bytes. Every CuPy array over them holds this, and none is made until somebody asks for one."""

    __slots__ = ("__weakref__", "address", "memory", "nbytes")

    def __init__(self, memory: Any, offset: int, nbytes: int) -> None:
        self.memory, self.address, self.nbytes = memory, memory.ptr + offset, nbytes

    @property
    def data(self) -> Any:
        """As of a CuPy array, which is the buffer of a storage that another library has lent."""
        from cupy import cuda

        return cuda.MemoryPointer(cuda.UnownedMemory(self.address, self.nbytes, self, 0), 0)


def first_byte(storage: Storage) -> int:
    buffer = storage.buffer
    storage.address = address = buffer.address if type(buffer) is Span else buffer.data.ptr
    return address


class CudaMemory(Backend):
    def __init__(self) -> None:
        self.library, self.device = _load_cupy(), Device("cuda")
        self._streams: dict[int, Any] = {}  # All that kernels have been launched on.

    def _note_stream(self) -> Any:
        """Blocks were freed without a fence while there was one stream, so a new one first waits for the others."""
        stream = self.library.cuda.get_current_stream()
        if stream.ptr not in self._streams:
            for other in self._streams.values():
                stream.wait_event(other.record())
            self._streams[stream.ptr] = stream
        return stream

    def fence(self, was_lent: bool) -> Callable[[], None] | None:
        if was_lent:  # Another library's streams are not known here.
            return self.library.cuda.runtime.deviceSynchronize
        return None if len(self._streams) < 2 else self._waiter([stream.record() for stream in self._streams.values()])

    def _waiter(self, events: list[Any]) -> Callable[[], None]:
        def wait() -> None:
            for event in events:
                self.library.cuda.get_current_stream().wait_event(event)

        return wait

    def new(self, layout: Layout, dtype: DType) -> Tensor:
        nbytes = prod(layout.shape) * dtype.itemsize
        return wrap(Storage(Span(self.reserve(nbytes), 0, nbytes), nbytes, self.device), layout, dtype)

    def reserve(self, nbytes: int) -> Any:
        try:
            return self.library.cuda.Memory(max(nbytes, 1))  # cudaMalloc, and cudaFree when it is dropped.
        except self.library.cuda.runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from None

    def carve(self, memory: Any, offset: int, nbytes: int) -> tuple[Any, Any]:
        return (span := Span(memory, offset, nbytes)), span

    def overlap(self, first: Storage, second: Storage) -> bool:
        start, other = first_byte(first), first_byte(second)
        return start < other + second.nbytes and other < start + first.nbytes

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
        owner = values.base if isinstance(values.base, np.ndarray) else values
        if not owner.flags.owndata:  # It could be pinned memory, which the GPU reads later by itself.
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
        return (x._storage.address or first_byte(x._storage)) + x._layout.offset * x.dtype.itemsize
