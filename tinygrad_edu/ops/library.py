"""Calls into the device's array library, for what this engine does not teach: factorisations and FFTs."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.device import same_device
from ..core.dispatch import backends
from ..core.exchange import borrow

if TYPE_CHECKING:
    from .._tensor import Tensor


def call_library(name: str, *tensors: Tensor, **options: Any) -> Any:
    """`call_library("linalg.inv", a)` is NumPy's or CuPy's function of that name, on tensors."""
    device = same_device(name, [x.device for x in tensors])
    if narrow := [x.dtype for x in tensors if x.dtype.is_narrow]:
        raise RuntimeError(f"{name} is not defined for {narrow[0]}. Convert the tensor first, with .float().")
    backend = backends[device]
    with np.errstate(all="ignore"):
        result = attrgetter(name)(backend.library)(*map(backend.native, tensors), **options)

    def as_tensor(array: Any) -> Tensor:
        return borrow(backend.library.asarray(array, order="C"), device)

    return tuple(map(as_tensor, result)) if isinstance(result, tuple) else as_tensor(result)
