"""Sharing memory with other array libraries, with no copy."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from . import dtypes
from .array import wrap
from .device import CPU, Device
from .dispatch import backends
from .layout import Layout, checked_shape, span
from .storage import Storage

if TYPE_CHECKING:
    from .._tensor import Tensor

_DLPACK_DEVICES = {1: "cpu", 2: "cuda", 3: "cpu"}  # 3 is pinned host memory.


def can_borrow(array: Any) -> bool:
    """Strides here are whole elements and, as in PyTorch, never negative."""
    steps = [stride for size, stride in zip(array.shape, array.strides) if size > 1]
    return all(step >= 0 and step % array.itemsize == 0 for step in steps) and getattr(array.flags, "aligned", True)


def borrow(array: Any, device: Device) -> Tensor:
    """A tensor over the memory of an array of the device's library, which it keeps alive."""
    dtype = dtypes.from_numpy(array.dtype)
    if not can_borrow(array):
        raise ValueError(
            f"Cannot share an array with byte strides {array.strides}: it is reversed or unaligned. Pass its .copy()."
        )
    layout = Layout(checked_shape(array.shape), tuple(abs(stride) // dtype.itemsize for stride in array.strides))
    bits = array.view(f"u{dtype.itemsize}") if dtype.is_narrow else array  # `as_strided` knows only NumPy's own dtypes.
    flat = backends[device].library.lib.stride_tricks.as_strided(bits, (span(layout),), (dtype.itemsize,))
    storage = Storage(flat.view(np.uint8), flat.nbytes, device)
    storage.borrowed = storage.exposed = True
    storage.writable = getattr(array.flags, "writeable", True)
    return wrap(storage, layout, dtype)


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares a NumPy array's memory: a change to either shows in both."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}. Use te.tensor(...).")
    return borrow(np.asarray(ndarray), CPU)


def adopt(array: Any) -> Tensor:
    """`from_numpy`, for an array that nobody else has. The engine then need not watch for writes to it."""
    x = from_numpy(array)
    x._storage.borrowed = x._storage.exposed = False
    return x


class _Header(ctypes.Structure):
    """How a DLPack capsule of version 1 begins."""

    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    ]


class _ForOldNumpy:
    """Before 2.2.5, NumPy makes every array from DLPack read-only. This reads the capsule's own flag in passing."""

    def __init__(self, producer: Any) -> None:
        self._producer, self._read_only = producer, True  # An older capsule does not say.
        self._array = np.from_dlpack(self)
        self.__array_interface__ = {
            **self._array.__array_interface__,
            "data": (self._array.ctypes.data, self._read_only),
        }

    def __dlpack__(self, **options: Any) -> Any:
        capsule, name = self._producer.__dlpack__(**options), b"dltensor_versioned"
        takes = ctypes.py_object, ctypes.c_char_p
        if ctypes.PYFUNCTYPE(ctypes.c_int, *takes)(("PyCapsule_IsValid", ctypes.pythonapi))(capsule, name):
            address = ctypes.PYFUNCTYPE(ctypes.c_void_p, *takes)(("PyCapsule_GetPointer", ctypes.pythonapi))(
                capsule, name
            )
            self._read_only = bool(_Header.from_address(address).flags & 1)
        return capsule


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor that shares the memory of a NumPy, CuPy or PyTorch array, or any other that speaks DLPack."""
    if not hasattr(ext_tensor, "__dlpack_device__"):
        raise TypeError(f"from_dlpack takes an array with a __dlpack__ method, not {type(ext_tensor).__name__}.")
    code = int(ext_tensor.__dlpack_device__()[0])
    if code not in _DLPACK_DEVICES:
        raise RuntimeError(f"from_dlpack: DLPack device type {code} has no backend. Move the array to the CPU.")
    device = Device(_DLPACK_DEVICES[code])
    if device is CPU and np.lib.NumpyVersion(np.__version__) < "2.2.5":
        return borrow(np.asarray(_ForOldNumpy(ext_tensor)), device)
    return borrow(backends[device].library.from_dlpack(ext_tensor), device)


def shared(data: Any) -> Tensor | None:
    """A tensor over the memory of `data`, if that is an array whose memory can be shared."""
    if isinstance(data, np.ndarray):
        return from_numpy(data) if can_borrow(data) else None
    if hasattr(data, "__cuda_array_interface__"):
        device = Device("cuda")
        return borrow(backends[device].library.asarray(data), device)
    return from_dlpack(data) if hasattr(data, "__dlpack_device__") else None
