"""Where each array lies. They are set far apart, so an access that strays from one never lands in another."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .ptx import Values
from .races import History

_SHARED_GAP, _GAP = 1 << 24, 1 << 40  # Addresses in shared memory must fit in 32 bits.


@dataclass(eq=False)
class Region:
    name: str
    space: str  # "global", "shared", "local", "const" or "param".
    start: int
    nbytes: int
    data: Values  # Bytes: of one copy, or of a copy for each block or thread, end to end.
    sharers: int = 0  # How many threads share a copy. 0 if all do.
    itemsize: int = 0  # If it is known.

    @cached_property
    def history(self) -> History:
        return History(len(self.data))

    @property
    def pitch(self) -> int:
        return -(-self.nbytes // 16) * 16

    def typed(self, dtype: np.dtype[Any]) -> Values:
        """The aligned elements. One at the byte `offset` has the index `offset // dtype.itemsize`."""
        aligned = self.data[-self.start % dtype.itemsize :]
        return aligned[: len(aligned) - len(aligned) % dtype.itemsize].view(dtype)

    def describe(self, offset: int, itemsize: int) -> str:
        return f"{self.name}[{offset // (self.itemsize or itemsize)}]"


class Regions:
    def __init__(self, others: Regions | None = None) -> None:
        self._by_slot: dict[int, Region] = dict(others._by_slot) if others else {}

    @staticmethod
    def slots(addresses: Values) -> Values:
        """Each address is taken to aim at the nearest array."""
        in_shared = (addresses >= 0) & (addresses < 1 << 32)
        return np.where(in_shared, -((addresses + _SHARED_GAP // 2) // _SHARED_GAP), abs(addresses + _GAP // 2) // _GAP)

    def of(self, space: str) -> list[Region]:
        return [region for region in self._by_slot.values() if region.space == space]

    def at(self, slot: int) -> Region | None:
        return self._by_slot.get(slot)

    def add(self, name: str, space: str, nbytes: int, data: Values, skew: int = 0, **more: int) -> Region:
        """`skew` is how far past a well aligned address it starts."""
        number = len(self._by_slot) + 1
        slot, gap = (-number, _SHARED_GAP) if space == "shared" else (number, _GAP)
        region = self._by_slot[slot] = Region(name, space, number * gap + skew, nbytes, data, **more)
        return region

    def add_copies(self, name: str, space: str, nbytes: int, copies: int, sharers: int, skew: int = 0) -> Region:
        """Fresh memory holds NaN, so that what is computed from it stands out."""
        data = np.full(copies * -(-nbytes // 16) * 16, 0xFF, np.uint8)
        return self.add(name, space, nbytes, data, skew, sharers=sharers)
