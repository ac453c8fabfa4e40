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

from . import Chip, Launch, binaries
from .products import TensorMap

UINT16, NOT_INTERLEAVED, SWIZZLE_128_BYTES, FETCH_256_BYTES, FILL_WITH_ZEROS = 1, 0, 3, 3, 0  # As in cuda.h.

_loaded: dict[tuple[str, str], Any] = {}


@cache
def chip() -> Chip:
    import cupy

    found = cupy.cuda.runtime.getDeviceProperties(0)
    return Chip(10 * found["major"] + found["minor"], found["multiProcessorCount"], found["sharedMemPerBlockOptin"])


def kernel_of(launch: Launch) -> Any:
    if (key := (launch.source, launch.name)) not in _loaded:
        import cupy

        path = binaries.build(launch.source, chip().capability)
        kernel = cupy.RawModule(path=str(path)).get_function(launch.name)
        if launch.shared_bytes:
            kernel.max_dynamic_shared_size_bytes = launch.shared_bytes
        _loaded[key] = kernel
    return _loaded[key]


def load_all(launches: Iterable[Launch]) -> None:
    """Compiles those that are new on every core at once."""
    new = {launch.source: launch for launch in launches if (launch.source, launch.name) not in _loaded}
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(partial(binaries.build, capability=chip().capability), new))
    for launch in new.values():
        kernel_of(launch)


@cache
def _struct_type(nbytes: int) -> np.dtype[Any]:
    return np.dtype((np.void, nbytes))


@lru_cache(maxsize=1024)
def _tensor_map(address: int, length: int, lines: int, stride: int) -> bytes:
    """For boxes of 64 x 64 elements of 16 bits, as warp_groups.cu copies them."""
    encode = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuTensorMapEncodeTiled
    room, wide, narrow = ctypes.create_string_buffer(256), ctypes.c_uint64 * 2, ctypes.c_uint32 * 2
    encoded = ctypes.addressof(room) + -ctypes.addressof(room) % 128
    matrix = UINT16, 2, ctypes.c_void_p(address), wide(length, lines), wide(2 * stride)
    boxes = narrow(64, 64), narrow(1, 1), NOT_INTERLEAVED, SWIZZLE_128_BYTES, FETCH_256_BYTES, FILL_WITH_ZEROS
    if status := encode(ctypes.c_void_p(encoded), *matrix, *boxes):
        raise RuntimeError(f"The driver refuses a matrix of {lines} x {length} with stride {stride}: error {status}.")
    return ctypes.string_at(encoded, 128)


def _argument(value: Any, address: Callable[[Any], int]) -> Any:
    kind = type(value)
    if kind is tuple:  # A struct of 64-bit words. CuPy passes an array of one record by value.
        words = [x if type(x) in (int, float) else address(x) for x in value]
        content = struct.pack("".join(["d" if type(x) is float else "q" for x in words]), *words)
    elif kind is TensorMap:
        content = _tensor_map(address(value.pointer), *value[1:])
    else:  # CuPy passes a Python int as 64 bits, and a float as a double.
        return value if kind in (int, float, np.ndarray) else address(value)
    return np.frombuffer(content, _struct_type(len(content)))


def start(launch: Launch, address: Callable[[Any], int]) -> None:
    """On the current stream. `address` says where an array among the arguments lies."""
    args = tuple([_argument(value, address) for value in launch.args])
    kernel_of(launch)(launch.grid, launch.block, args, shared_mem=launch.shared_bytes)
