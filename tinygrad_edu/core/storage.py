"""Storage: who owns the bytes. It knows nothing of shapes or dtypes."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .device import Device
    from .site import Site

#: One clock stamps every write and every autograd node, so that "was this changed after that op saved
#: it?" is a comparison of two numbers.
tick = itertools.count(1).__next__


class Storage:
    """A flat run of bytes on one device, shared by every view of it."""

    version = 0  # The time of the last write in place.
    last_write: tuple[str, Site] | None = None  # Which op that was, and the user's line.
    borrowed = False  # Another library owns the bytes, so a second Storage may cover them too.
    writable = True
    may_expire = False  # It lies in an arena, so nothing may remember its address.
    role: str | None = None  # For the memory view, where the moment of its allocation does not tell.
    block: Any = None  # Its entry in the books of an arena or a pool.
    address: int | None = None  # Of the first byte, once a backend has looked it up.

    def __init__(self, buffer: Any, nbytes: int, device: Device) -> None:
        self.buffer = buffer  # Only the device's backend looks inside.
        self.nbytes = nbytes
        self.device = device

    def serve_as(self, role: str) -> None:
        self.role = role
        if self.block:
            self.block.role = role

    def __repr__(self) -> str:
        return f"Storage({self.nbytes} bytes on {self.device})"


class Expired(Storage):
    """What a storage becomes when its arena is reset. Every kernel asks for one of these two, and so none can run."""

    reason: str

    def _refuse(self) -> Any:
        raise RuntimeError(self.reason)

    buffer = address = property(_refuse)
