"""Finds races: two threads use one address, at least one of them writes, and nothing fixes who goes first.

The simulator runs threads in step, so a racy kernel may well give the right numbers here. The check does not depend
on that luck. Each word of memory remembers who last wrote and read it, and when, as a stamp.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .geometry import WARP
from .ptx import Values

# A stamp's bits, from the top: the time, the source line, whether the access was atomic, and the thread.
THREAD_BITS = 23
_THREAD, _ATOMIC, _LINE_AT, _TIME_AT = (1 << THREAD_BITS) - 1, 1 << THREAD_BITS, THREAD_BITS + 1, 41
_LAST_LINE, _NEVER = (1 << _TIME_AT - _LINE_AT) - 1, -1


class Order:
    """When each block and thread last synchronised. Time moves on by one whenever any does."""

    def __init__(self, blocks: int, lanes: int) -> None:
        self.now, self.lanes = 0, lanes
        self.block_synced, self.block_fenced = np.zeros((2, blocks), np.int32)
        self.warp_synced = np.zeros(blocks * lanes, np.int32)

    def _mark(self, times: Values, which: Values) -> None:
        self.now += 1
        times[which] = self.now

    def sync_blocks(self, threads: Values) -> None:
        self._mark(self.block_synced, threads // self.lanes)

    def sync_warps(self, threads: Values) -> None:
        self._mark(self.warp_synced, threads)

    def fence(self, threads: Values) -> None:
        """After `__threadfence`, other blocks are trusted to wait for a signal before they look."""
        self._mark(self.block_fenced, threads // self.lanes)

    def stamps(self, threads: Values, line: int, atomic: bool) -> Values:
        return threads | (self.now << _TIME_AT | min(line, _LAST_LINE) << _LINE_AT | _ATOMIC * atomic)

    def unordered(self, stamps: Values, threads: Values) -> Values:
        """Which of those earlier accesses might, on a GPU, come after what `threads` do now."""
        others = stamps & _THREAD
        found = (stamps != _NEVER) & (others != threads)
        if found.any():
            others, threads, time = others[found], threads[found], stamps[found] >> _TIME_AT
            block = others // self.lanes
            synced = np.where(block == threads // self.lanes, self.block_synced[block], self.block_fenced[block])
            in_warp = np.minimum(self.warp_synced[others], self.warp_synced[threads])
            found[found] = np.maximum(synced, in_warp * (others // WARP == threads // WARP)) <= time
        return found


class Clash(NamedTuple):
    rows: Values  # Which of the accesses clash.
    stamps: Values  # With what.
    other_wrote: bool

    def other(self, at: int) -> tuple[int, int]:
        """The thread and the line."""
        return int(self.stamps[at] & _THREAD), int(self.stamps[at] >> _LINE_AT & _LAST_LINE)


class History:
    """For each word of one array: its last write, and two reads that nothing orders. Two are enough, since a thread
    that comes to write can be only one of the readers."""

    def __init__(self, nbytes: int) -> None:
        self.word = 4
        self.stamps = np.full((3, -(-nbytes // self.word)), _NEVER)

    def words(self, offsets: Values, nbytes: int) -> Values:
        """A row for each access. Words shrink to bytes at the first access that covers only part of one."""
        if self.word > 1 and (nbytes < self.word or offsets[0] % self.word):
            self.stamps, self.word = self.stamps.repeat(self.word, 1), 1
        return (offsets // self.word)[:, None] + np.arange(nbytes // self.word)

    def last_writers(self, lanes: int) -> Values:
        """For every four bytes, the block that wrote them last, or -1."""
        stamps = self.stamps[0, :: 4 // self.word]
        return np.where(stamps == _NEVER, -1, (stamps & _THREAD) // lanes)

    def unwritten(self, words: Values) -> Values:
        return (self.stamps[0][words] == _NEVER).any(1)

    def note(self, order: Order, action: str, words: Values, threads: Values, line: int) -> Clash | None:
        written, read, also_read = self.stamps
        width = words.shape[1]
        words, threads = words.ravel(), threads.repeat(width)
        mine, last = order.stamps(threads, line, action == "atomic"), written[words]
        suspects = [(np.where(last & _ATOMIC, _NEVER, last) if action == "atomic" else last, True)]
        if action == "read":
            before = read[words]
            read[words] = mine  # Of several threads at one word, one stays. The others move to the second place.
            second = np.where(read[words] != mine, mine, np.where(order.unordered(before, threads), before, _NEVER))
            also_read[words[second != _NEVER]] = second[second != _NEVER]
        else:
            written[words] = mine
            suspects += [(read[words], False), (also_read[words], False)]
            if action == "write":
                suspects.append((written[words], True))
        for stamps, other_wrote in suspects:
            if len(found := np.flatnonzero(order.unordered(stamps, threads))):
                # Threads of one warp mostly move together, so a race between two warps is the better example.
                found = found[np.argsort((stamps[found] & _THREAD) // WARP == threads[found] // WARP, kind="stable")]
                return Clash(found // width, stamps[found], other_wrote)
        return None
