"""A storage, a layout and a dtype together: all that a kernel needs to know of a tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from .dispatch import backends
from .dtypes import DType, float32, float64
from .layout import Layout, Shape, packed
from .listening import listeners, tell_of

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .device import Device
    from .storage import Storage


_bare = object.__new__


class Array:
    """The part of `Tensor` that knows no autograd."""

    #: The one factory of results. `Tensor` lies above this layer, and puts itself here.
    result_class: ClassVar[type[Tensor]]

    _storage: Storage
    _layout: Layout
    dtype: DType
    device: Device
    _signature: tuple[Shape, Shape, DType, Device]  # What a plan for an op depends on.
    _native: Any = None  # The backend's own view of the same elements, once it has needed one.


def wrap(storage: Storage, layout: Layout, dtype: DType) -> Tensor:
    """A tensor over `storage`."""
    tensor = _bare(Array.result_class)
    tensor._storage = storage
    tensor._layout = layout
    tensor.dtype = dtype
    tensor.device = device = storage.device
    tensor._signature = (layout.shape, layout.strides, dtype, device)
    return tensor


def repoint(tensor: Any, like: Array) -> Tensor:
    """Makes an existing tensor cover the elements of `like`."""
    tensor._storage, tensor._layout, tensor.dtype, tensor.device = like._storage, like._layout, like.dtype, like.device
    tensor._signature, tensor._native = like._signature, None
    return tensor


def restrided(x: Array, layout: Layout) -> Tensor:
    """Another look at the same bytes, of which autograd knows nothing."""
    return wrap(x._storage, layout, x.dtype)


class Allocator(Protocol):
    def allocate(self, nbytes: int) -> Storage: ...


#: Where each device's tensors get their memory. One that is not listed asks the system each time.
DEFAULT_ALLOCATORS: dict[Device, Allocator] = {}
allocators: ContextVar[Mapping[Device, Allocator]] = ContextVar("allocators", default=DEFAULT_ALLOCATORS)


def allocate(shape: Shape, dtype: DType, device: Device, layout: Layout | None = None) -> Tensor:
    """A tensor whose elements are yet to be written. It is row-major, unless a `layout` with no gaps is given."""
    if device in (chosen := allocators.get()):
        storage = chosen[device].allocate(prod(shape) * dtype.itemsize)
        if storage.block:
            storage.block.shape = shape
        if listeners:
            tell_of(storage)
        return wrap(storage, layout or packed(shape), dtype)
    return backends[device].new(layout or packed(shape), dtype)


def widest_float(device: Device) -> DType:
    """For the engine's own single numbers, such as a step count or a learning rate."""
    return float32 if "float64" in getattr(backends[device], "lacks", ()) else float64


@contextmanager
def lasting() -> Iterator[None]:
    """For tensors that the engine keeps, which must not land in an arena that the user will reset."""
    token = allocators.set(DEFAULT_ALLOCATORS)
    try:
        yield
    finally:
        allocators.reset(token)
