"""An allocator that recycles: a freed block waits in a bin for the next request of about its size."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tinygrad_edu_kernels.table import replaceable

from ..core.device import CPU, Device
from ..core.dispatch import backends
from ..records.text import bytes_text, counted
from .allocator import Allocator, Block, by_line

SMALLEST, LARGEST = 2**10, 2**28
FINER_FROM, STEPS = 2**21, 8  # On a GPU, each doubling from this size on has so many bins.


@replaceable
def bin_size(nbytes: int, smallest: int) -> int:
    """The power of two that a request is rounded up to."""
    return 1 << (nbytes - 1).bit_length() if nbytes > smallest else smallest


#: A block in a bin: its offset, its memory, and a wait for the kernels, on any stream, that may still be using it.
_Free = tuple[int, Any, Callable[[], None] | None]


@dataclass(frozen=True)
class PoolStats:
    live_blocks: int
    live_bytes: int  # As asked for.
    peak_bytes: int  # The most that `live_bytes` has been.
    waste_bytes: int  # What rounding up adds to the live blocks.
    reserved_bytes: int  # From the system: live, wasted, or waiting in a bin.
    hits: int
    misses: int

    @property
    def hit_rate(self) -> float:
        """The share of requests that were served from a bin."""
        return self.hits / max(self.hits + self.misses, 1)

    def __repr__(self) -> str:
        return (
            f"{counted(self.live_blocks, 'live block')} of {bytes_text(self.live_bytes)}, "
            f"peak {bytes_text(self.peak_bytes)}, waste {bytes_text(self.waste_bytes)}, "
            f"reserved {bytes_text(self.reserved_bytes)}, hit rate {self.hit_rate:.0%} of {self.hits + self.misses:,}"
        )


class Pool(Allocator):
    """Bins of each power of two from 1 KB to 256 MB. A larger request goes to the system, and straight back.

    A GPU's memory is scarcer, and handing it back waits for the GPU. There, large bins lie closer and have no end.
    """

    def __init__(self, device: str | Device = "cpu") -> None:
        super().__init__(device)
        self._largest = LARGEST if self.device is CPU else FINER_FROM  # Of the bins that are powers of two.
        self._bins: dict[int, list[_Free]] = defaultdict(list)
        self._hits = self._misses = self._live_bytes = self._peak_bytes = self._reserved_bytes = 0
        self._top = 0  # The picture lays blocks end to end, in the order in which they were reserved.
        self._gaps: dict[int, list[int]] = defaultdict(list)  # Its places for blocks that went back, by size.

    def _take(self, nbytes: int) -> tuple[int, int, Any, int]:
        size = bin_size(nbytes, SMALLEST) if nbytes <= self._largest else self._size_of_large(nbytes)
        if waiting := self._bins.get(size):
            self._hits += 1
            offset, memory, wait = waiting.pop()
            if wait:
                wait()
        else:
            memory = self.reserve(size)
            self._misses += 1
            self._reserved_bytes += size
            if self._gaps.get(size):
                offset = self._gaps[size].pop()
            else:
                offset, self._top = self._top, self._top + size
        self._live_bytes += nbytes
        if self._live_bytes > self._peak_bytes:
            self._peak_bytes = self._live_bytes
        return offset, size, memory, 0

    def _size_of_large(self, nbytes: int) -> int:
        step = 1 if self.device is CPU else bin_size(nbytes, SMALLEST) // (2 * STEPS)
        return -(-nbytes // step) * step

    def reserve(self, size: int) -> Any:
        """Memory from the system. If that has none left, the bins are emptied for it."""
        try:
            return backends[self.device].reserve(size)
        except MemoryError:
            gc.collect()
            self.empty_cache()
        try:
            return backends[self.device].reserve(size)
        except MemoryError:
            raise MemoryError(
                f"Out of memory on {self.device}: {bytes_text(size)} were asked for. {self.leaks()}\n"
                "Delete tensors that you no longer need, use a smaller batch, or evaluate under te.no_grad()."
            ) from None

    def _give_back(self, block: Block) -> None:
        self._live_bytes -= block.nbytes
        if block.nbytes > self._largest and self.device is CPU:
            self._release(block.offset, block.size)
        else:
            wait = backends[self.device].fence(block.was_lent)
            self._bins[block.size].append((block.offset, block.memory, wait))

    def _release(self, offset: int, size: int) -> None:
        self._reserved_bytes -= size
        self._gaps[size].append(offset)

    def empty_cache(self) -> None:
        """Hands every block that waits in a bin back to the system."""
        with self._lock:
            bins, self._bins = self._bins, defaultdict(list)
            for size, waiting in bins.items():
                for offset, *_ in waiting:
                    self._release(offset, size)

    def stats(self) -> PoolStats:
        with self._lock:
            live = list(self._live.values())
            waste = sum(block.size - block.nbytes for block in live)
            sizes = self._live_bytes, self._peak_bytes, waste, self._reserved_bytes
            return PoolStats(len(live), *sizes, self._hits, self._misses)

    def leaks(self) -> str:
        """The blocks that are still held, by the line that allocated them."""
        with self._lock:
            live = list(self._live.values())
        if not live:
            return "The pool has no live blocks."
        return (
            f"The pool has {counted(len(live), 'live block')} of {bytes_text(self._live_bytes)}:\n{by_line(live, 10)}"
        )

    def __repr__(self) -> str:
        return f"Pool on {self.device}: {self.stats()}"
