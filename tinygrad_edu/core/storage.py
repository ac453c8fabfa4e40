"""Storage: who owns the bytes. It knows nothing of shapes or dtypes."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from .site import Site, describe, user_site

if TYPE_CHECKING:
    from weakref import WeakValueDictionary

    from .device import Device
    from .loans import Loan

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
    original: Storage | None = None  # What it stands for, if it is a `StandIn`.

    # For te.compile.
    promise: Any = None  # What the tape knows it by, until its kernel has run.
    loan: Loan | None = None  # If it lies in a compiled step's arena.
    is_returned = False  # By the compiled function, so it gets memory of its own.

    # For autograd/outside.py, which notices what other libraries write.
    exposed = False  # Another library has, or once had, an array over these bytes.
    is_saved = False  # By an op, since it was last handed out.
    loans: WeakValueDictionary[int, Any] | None = None  # Their arrays over these bytes.
    checksum = compared_at = 0

    def __init__(self, buffer: Any, nbytes: int, device: Device) -> None:
        self.buffer = buffer  # Only the device's backend looks inside.
        self.nbytes = nbytes
        self.device = device
        self.made_at = tick()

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


class StandIn(Storage):
    """A copy in place of what is a view in PyTorch, such as the real part of a complex tensor.

    A write to it would not reach the original, and one to the original would not show in it. So it is read-only, and
    cannot be used once the original has changed.
    """

    writable, may_expire = False, True
    original: Storage
    what: str

    def _checked(self, name: str) -> Any:
        if self.version > self.made_at:
            op, site = self.last_write or ("a write", user_site())
            raise RuntimeError(
                f"This is the result of {self.what}, whose input has since been changed in place by {op} "
                f"({describe(site)}). Take {self.what} again for the new values, or .clone() it first for the old."
            )
        return vars(self).get(name)

    version = property(lambda self: self.original.version)
    last_write = property(lambda self: self.original.last_write)
    buffer = property(lambda self: self._checked("buffer"))
    address = property(lambda self: self._checked("address"), lambda self, value: vars(self).update(address=value))
