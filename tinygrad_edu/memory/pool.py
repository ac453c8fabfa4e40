"""An allocator that recycles: a freed block waits in a bin for the next request of about its size."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.device import Device
from ..core.dispatch import backends
from ..records.text import bytes_text, counted
from .allocator import Allocator, Block, by_line

SMALLEST, LARGEST = 2**10, 2**28


def bin_size(nbytes: int, smallest: int) -> int:
    """The power of two that a request is rounded up to."""
    return max(smallest, 1 << max(nbytes - 1, 0).bit_length())


class _Free(NamedTuple):
    offset: int
    memory: Any
    wait: Callable[[], None] | None  # For the kernels, on any stream, that may still be using it.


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
    """Bins of each power of two from 1 KB to 256 MB. A larger request goes to the system, and straight back."""

    def __init__(self, device: str | Device = "cpu") -> None:
        super().__init__(device)
        self._bins: dict[int, list[_Free]] = defaultdict(list)
        self._hits = self._misses = self._live_bytes = self._peak_bytes = self._reserved_bytes = 0
        self._top = 0  # The picture lays blocks end to end, in the order in which they were reserved.
        self._gaps: dict[int, list[int]] = defaultdict(list)  # Its places for blocks that went back, by size.

    def _take(self, nbytes: int) -> tuple[int, int, Any, int]:
        size = nbytes if nbytes > LARGEST else bin_size(nbytes, SMALLEST)
        if waiting := self._bins.get(size):
            self._hits += 1
            offset, memory, wait = waiting.pop()
            if wait:
                wait()
        else:
            memory = self._reserve(size)
            self._misses += 1
            self._reserved_bytes += size
            if self._gaps.get(size):
                offset = self._gaps[size].pop()
            else:
                offset, self._top = self._top, self._top + size
        self._live_bytes += nbytes
        self._peak_bytes = max(self._peak_bytes, self._live_bytes)
        return offset, size, memory, 0

    def _reserve(self, size: int) -> Any:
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
        if block.nbytes > LARGEST:
            self._release(block.offset, block.size)
        else:
            self._bins[block.size].append(_Free(block.offset, block.memory, backends[self.device].fence()))

    def _release(self, offset: int, size: int) -> None:
        self._reserved_bytes -= size
        self._gaps[size].append(offset)

    def empty_cache(self) -> None:
        """Hands every block that waits in a bin back to the system."""
        with self._lock:
            bins, self._bins = self._bins, defaultdict(list)
            for size, waiting in bins.items():
                for free in waiting:
                    self._release(free.offset, size)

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
