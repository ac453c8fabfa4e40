"""The simplest allocator there is: one block of memory, and a mark that only moves up."""

from __future__ import annotations

import operator
from typing import Any

from tinygrad_edu_kernels.table import replaceable

from ..core.device import Device
from ..core.dispatch import backends
from ..records.text import bytes_text
from .allocator import Allocator, Block, by_line

ALIGNMENT = 64  # A cache line, and the widest vector.


@replaceable
def bump(top: int, nbytes: int, alignment: int) -> tuple[int, int]:
    """Where the next block starts, and the new top."""
    start = -(-top // alignment) * alignment
    return start, start + nbytes


class Arena(Allocator):
    """A bump allocator. Nothing is freed on its own: `reset`, or the end of a `scope`, frees all at once."""

    def __init__(self, nbytes: int, device: str | Device = "cpu") -> None:
        super().__init__(device)
        if not hasattr(nbytes, "__index__") or nbytes < 0:
            raise ValueError(f"An arena's size is a whole number of bytes, such as 64 * 2**20, not {nbytes!r}.")
        self.nbytes = operator.index(nbytes)
        self._memory = backends[self.device].reserve(self.nbytes)
        self._top = 0
        self._handed_out: list[Block] = []  # Since the last reset, dropped ones too: their bytes are not free.

    @property
    def used_bytes(self) -> int:
        return self._top

    def _take(self, nbytes: int) -> tuple[int, int, Any, int]:
        start, top = bump(self._top, nbytes, ALIGNMENT)
        if top > self.nbytes:
            holders = f"These hold the most:\n{by_line(self._handed_out)}\n" if self._handed_out else ""
            raise MemoryError(
                f"The arena is full: {bytes_text(nbytes)} were asked for, and {bytes_text(self.nbytes - self._top)} of "
                f"{bytes_text(self.nbytes)} are left. {holders}Make it larger, or reset() it between steps."
            )
        self._top = top
        return start, nbytes, self._memory, start

    def _carve(self, block: Block) -> Any:
        if not block.holders:
            self._handed_out.append(block)
        return super()._carve(block)

    def _give_back(self, block: Block) -> None:
        pass

    def _take_back(self, since: int, how: str) -> None:
        with self._lock:
            super()._take_back(since, how)
            was_lent = False
            while self._handed_out and self._handed_out[-1].born >= since:
                was_lent |= self._handed_out.pop().was_lent
            self._top = self._handed_out[-1].offset + self._handed_out[-1].size if self._handed_out else 0
            if wait := backends[self.device].fence(was_lent):
                wait()

    def __repr__(self) -> str:
        return f"Arena on {self.device}: {bytes_text(self._top)} of {bytes_text(self.nbytes)} used"
