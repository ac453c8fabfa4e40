"""Loads kernels onto a GPU, and turns a launch's arguments into what the driver takes."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from . import Chip, Hole, Launch, binaries
from .hopper import LINE, Boxes, TensorMap

UINT16, NOT_INTERLEAVED, SWIZZLE_128_BYTES, FETCH_256_BYTES, FILL_WITH_ZEROS = 1, 0, 3, 3, 0  # As in cuda.h.

MOST_LOADED = 4096  # Plans and graphs hold their own kernels, so one that is dropped from here goes on working.
_loaded: dict[tuple[str, str], Any] = {}


@cache
def chip() -> Chip:
    import cupy

    found = cupy.cuda.runtime.getDeviceProperties(0)
    return Chip(10 * found["major"] + found["minor"], found["multiProcessorCount"], found["sharedMemPerBlockOptin"])


def kernel_of(launch: Launch) -> Any:
    if (kernel := _loaded.get(key := (launch.source, launch.name))) is None:
        import cupy

        path = binaries.build(launch.source, chip().capability)
        kernel = cupy.RawModule(path=str(path)).get_function(launch.name)
        if launch.shared_bytes:
            kernel.max_dynamic_shared_size_bytes = launch.shared_bytes
        if len(_loaded) >= MOST_LOADED:
            _loaded.clear()
        _loaded[key] = kernel
    return kernel


def load_all(launches: Iterable[Launch]) -> None:
    """Compiles those that are new on every core at once."""
    new = {launch.source: launch for launch in launches if (launch.source, launch.name) not in _loaded}
    if len(new) > 1:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(partial(binaries.build, capability=chip().capability), new))
    for launch in new.values():
        kernel_of(launch)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


def _c_array(kind: Any, *numbers: int) -> Any:
    return (kind * len(numbers))(*numbers)


@lru_cache(maxsize=4096)
def _tensor_map(address: int, boxes: Boxes) -> bytes:
    sizes, strides, rows, windows = boxes
    wide, narrow, signed = (partial(_c_array, kind) for kind in (ctypes.c_uint64, ctypes.c_uint32, ctypes.c_int))
    room = ctypes.create_string_buffer(256)
    encoded = ctypes.addressof(room) + -ctypes.addressof(room) % 128
    array = UINT16, len(sizes), ctypes.c_void_p(address), wide(*sizes), wide(*(2 * stride for stride in strides))
    box: tuple[Any, ...]
    if windows:
        encode, corners = _library().cuTensorMapEncodeIm2col, (signed(*each) for each in zip(*windows.corners[::-1]))
        box = *corners, LINE, rows, narrow(1, *windows.stride[::-1], 1)
    else:
        encode, ones = _library().cuTensorMapEncodeTiled, [1] * len(sizes)
        box = narrow(LINE, rows, *ones[2:]), narrow(*ones)
    options = NOT_INTERLEAVED, SWIZZLE_128_BYTES, FETCH_256_BYTES, FILL_WITH_ZEROS
    if status := encode(ctypes.c_void_p(encoded), *array, *box, *options):
        raise RuntimeError(f"The driver refuses to describe {boxes} to the copy engine: error {status}.")
    return ctypes.string_at(encoded, 128)


def _code_of(field: Any) -> str:
    """For the `struct` module."""
    example = field.offset if type(field) is Hole else field
    return f"{len(field)}s" if type(field) is bytes else "d" if type(example) is float else "q"


def _packer(argument: Any) -> Callable[[list[Any]], bytes]:
    """A function from the values for the holes to the argument's bytes. An int has 64 bits, and a float is a double."""
    if type(argument) is TensorMap:
        pointer, boxes = argument
        if type(pointer) is not Hole:
            return lambda values: _tensor_map(pointer, boxes)
        return lambda values: _tensor_map(values[pointer.value] + pointer.offset, boxes)
    fields = list(argument) if type(argument) is tuple else [argument]
    fields = [field.tobytes() if isinstance(field, np.ndarray) else field for field in fields]
    holes = [(at, *field) for at, field in enumerate(fields) if type(field) is Hole]
    pack = struct.Struct("=" + "".join(map(_code_of, fields))).pack

    def packed(values: list[Any]) -> bytes:
        filled = fields.copy()
        for at, value, offset in holes:
            filled[at] = values[value] + offset
        return pack(*filled)

    return packed


Starter = Callable[[list[Any], int], None]


def starter(launch: Launch) -> Starter:
    """A function that fills the launch's holes from some values, and starts it on the stream with that address.

    It calls the driver itself, since going through CuPy takes half as long again.
    """
    kernel, packers = kernel_of(launch), list(map(_packer, launch.args))
    sizes = (*launch.grid, 1, 1)[:3] + (*launch.block, 1, 1)[:3]
    launch_on = partial(_library().cuLaunchKernel, ctypes.c_void_p(kernel.kernel.ptr), *sizes, launch.shared_bytes)
    pointers_to = ctypes.c_char_p * len(packers)

    def start(values: list[Any], stream: int, loaded: Any = kernel) -> None:
        arguments = pointers_to(*[packed(values) for packed in packers])
        if launch_on(ctypes.c_void_p(stream), arguments, None):
            import cupy

            cupy.cuda.runtime.free(0)  # A thread's first launch fails unless something has connected it to the GPU.
            if status := launch_on(ctypes.c_void_p(stream), arguments, None):
                raise cupy.cuda.driver.CUDADriverError(status)

    return start
