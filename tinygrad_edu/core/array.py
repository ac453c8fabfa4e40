"""A storage, a layout and a dtype together: all that a kernel needs to know of a tensor."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

from .dispatch import backends
from .layout import Layout, Shape, packed

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .device import Device
    from .dtypes import DType
    from .storage import Storage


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


def wrap(storage: Storage, layout: Layout, dtype: DType, into: Any = None) -> Tensor:
    """A tensor over `storage`. With `into`, that existing tensor is pointed there instead."""
    tensor = object.__new__(Array.result_class) if into is None else into
    tensor._storage = storage
    tensor._layout = layout
    tensor.dtype = dtype
    tensor.device = device = storage.device
    tensor._signature = (layout.shape, layout.strides, dtype, device)
    tensor._native = None
    return tensor


def restrided(x: Array, layout: Layout) -> Tensor:
    """Another look at the same bytes, of which autograd knows nothing."""
    return wrap(x._storage, layout, x.dtype)


def allocate(shape: Shape, dtype: DType, device: Device) -> Tensor:
    """A row-major tensor whose elements are yet to be written."""
    layout = packed(shape)
    return wrap(backends[device].allocate(prod(shape) * dtype.itemsize), layout, dtype)
