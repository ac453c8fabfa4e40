"""Writes that another library makes to memory which it shares with a tensor.

Our own writes stamp the storage, and so backward knows when a saved tensor has changed. NumPy stamps nothing. So a
tensor that it can reach gets a checksum when it is saved, and a saved tensor gets one when it is handed out.
"""

from __future__ import annotations

import zlib
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..core.array import Array, restrided
from ..core.device import CPU
from ..core.dispatch import backends
from ..core.layout import Layout, span
from ..core.loans import move_out
from ..core.primitives import to_host, whole_storage
from ..core.site import describe, user_site
from ..core.storage import tick
from ..core.tracing import untraced
from ..core.undoing import undoing

_OUTSIDER = "another library that shares its memory, such as NumPy"


def checksum(x: Array) -> int:
    if span(x._layout) <= prod(x._layout.shape):  # A transpose, or a view that repeats elements, is read as it lies.
        x = restrided(x, Layout((span(x._layout),), (1,), x._layout.offset))
    return zlib.crc32(np.ascontiguousarray(untraced(to_host, x)).reshape(-1).view(np.uint8).data)


def note_saved(x: Array) -> int | None:
    """Says that backward will need `x`. Returns its checksum, if another library can write to it."""
    storage = x._storage
    storage.is_saved = True
    if storage.borrowed or storage.loans:
        return checksum(x)
    return None


def _compare_storage(x: Array) -> None:
    """If the storage has changed since it was last compared, and not by us, that now counts as a write."""
    storage, now = x._storage, checksum(whole_storage(x))
    if storage.version < storage.compared_at and now != storage.checksum:
        storage.version, storage.last_write = tick(), (_OUTSIDER, user_site())
    storage.checksum, storage.compared_at = now, tick()


def has_changed(x: Array, saved_at: int, its_checksum: int | None) -> bool:
    """Whether anyone has written to `x` since `note_saved` returned `its_checksum`."""
    if x._storage.version < saved_at < x._storage.compared_at and its_checksum is None:
        _compare_storage(x)
    return x._storage.version > saved_at or (its_checksum is not None and checksum(x) != its_checksum)


def who_changed(x: Array, saved_at: int) -> str:
    """The end of an error message: the writer, and the remedy."""
    storage = x._storage
    op, site = storage.last_write if storage.last_write and storage.version > saved_at else (_OUTSIDER, user_site())
    if op == _OUTSIDER:
        return f"{op}. Give the engine a copy of its own, with te.tensor(array), or write to a .copy() of the array."
    return f"{op} ({describe(site)}). Make a new tensor, as with `x = x + y` for `x += y`, or change a .clone()."


def lend(x: Array) -> Any:
    """The same memory as an array of the device's library."""
    move_out(x._storage)
    storage, array = x._storage, backends[x.device].native(x)
    if storage.is_saved and not (storage.borrowed or storage.loans):
        _compare_storage(x)
        storage.is_saved = False
    if log := undoing.get():
        log.before_write(x)
    loan = array
    if x.device is CPU:  # Every later view has the result of `as_strided` as its base, and so keeps it alive.
        loan = np.lib.stride_tricks.as_strided(array.view(f"u{array.itemsize}") if x.dtype.is_narrow else array)
        array = loan.view(array.dtype)
        array.flags.writeable = storage.writable
    if storage.block:
        storage.block.was_lent = True
    if storage.loans is None:
        storage.loans, storage.exposed = WeakValueDictionary(), True
    storage.loans[id(loan)] = loan
    return array
