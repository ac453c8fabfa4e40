"""`te.autocast`. The lists of ops that it acts on are in ops/precision.py."""

from __future__ import annotations

from contextlib import ContextDecorator
from contextvars import ContextVar
from typing import Any

from ..autograd.modes import visiting
from ..core.device import CPU, Device
from ..core.dtypes import DType, bfloat16, float16
from ..ops.precision import Autocast, autocasting, in_force

_outer: ContextVar[tuple[Autocast | None, ...]] = ContextVar("outer", default=())  # What each open block replaced.


class autocast(ContextDecorator):
    """In its `with` block, or in a function that it decorates, products on that device run in 16 bits.

    `dtype` is te.float16 or te.bfloat16: by default bfloat16 on the CPU, and float16 on a GPU. Parameters and their
    gradients stay float32. `cache_enabled` changes nothing, since no cast is kept.
    """

    def __init__(
        self, device_type: str, dtype: DType | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if not isinstance(device_type, (str, Device)):
            raise TypeError(f'autocast takes the device first, as in te.autocast("cuda", dtype), not {device_type!r}.')
        self._device = Device(device_type)
        self._dtype = (dtype or _default(self._device)) if enabled else None
        if self._dtype not in (None, float16, bfloat16):
            raise ValueError(
                f"autocast runs products in te.float16 or te.bfloat16, not {dtype!r}. For float32 pass enabled=False, "
                "and for 8 bits use te.amp.Float8Linear."
            )

    def __enter__(self) -> autocast:
        targets = {device: dtype for device, dtype in (in_force() | {self._device: self._dtype}).items() if dtype}
        _outer.set((*_outer.get(), autocasting.get()))
        autocasting.set(Autocast(targets, visiting.get()) if targets else None)
        return self

    def __exit__(self, *exception: Any) -> None:
        *others, replaced = _outer.get()
        _outer.set(tuple(others))
        autocasting.set(replaced)


def _default(device: Device) -> DType:
    return bfloat16 if device is CPU else float16


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Tells whether this code is running inside an enabled `autocast` for that device."""
    return Device(device_type) in in_force()


def get_autocast_dtype(device_type: str) -> DType:
    """Returns the dtype that `autocast` is rounding products to on this device, or else the one it would by default."""
    return in_force().get(Device(device_type), _default(Device(device_type)))
