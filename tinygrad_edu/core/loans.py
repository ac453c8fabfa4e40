"""Gradients and saved tensors stay in the arena of the compiled step that made them, until that needs it again."""

from __future__ import annotations

from typing import NamedTuple
from weakref import ref

from tinygrad_edu_kernels.locks import renewed_by_fork

from . import scalar
from .array import DEFAULT_ALLOCATORS, Allocator, Array, wrap
from .device import Device
from .dispatch import backends, untapped
from .dtypes import DType, uint8
from .elementwise import make_plan
from .layout import is_contiguous, packed
from .storage import Storage

_moving = renewed_by_fork()


class Loan(NamedTuple):
    place: Storage  # In the arena.
    dtype: DType


def whole(storage: Storage, dtype: DType) -> Array:
    return wrap(storage, packed((storage.nbytes // dtype.itemsize,)), dtype)


def new_storage(nbytes: int, device: Device, allocator: Allocator | None) -> Storage:
    """This and `copy_into` are housekeeping, of which no listener hears."""
    if allocator:
        return allocator.allocate(nbytes)
    return untapped(backends[device]).new(packed((nbytes,)), uint8)._storage


def copy_into(out: Array, x: Array) -> None:
    backend = untapped(backends[x.device])
    if not (out._signature == x._signature and is_contiguous(x._layout) and backend.copy_bytes(out, x)):
        backend.map(out, make_plan(scalar.copy, out._signature, x._signature), (x,))


def copy_of(x: Array, allocator: Allocator | None = None) -> Storage:
    """The elements of a vector, in memory of their own."""
    nbytes = x._layout.shape[0] * x.dtype.itemsize
    storage = new_storage(nbytes, x.device, allocator or DEFAULT_ALLOCATORS.get(x.device))
    copy_into(whole(storage, x.dtype), x)
    return storage


def take_over(storage: Storage, memory: Storage) -> None:
    """Gives `storage` the bytes of `memory`, and so moves all its tensors at once."""
    storage.buffer, storage.address, storage.may_expire = memory.buffer, memory.address, memory.may_expire
    if block := memory.block:
        storage.block, block.storage, block.role = block, ref(storage), storage.role


def move_out(storage: Storage) -> None:
    """If it is on loan, it gets memory of its own."""
    if storage.loan:
        with _moving:
            if loan := storage.loan:
                take_over(storage, copy_of(whole(*loan)))
                storage.loan = None
