"""Turns a list of launches into one CUDA graph, in which kernels that share no memory need not wait for each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_edu_kernels.cuda import Launch
from tinygrad_edu_kernels.cuda.driver import Starter

MOST_BYTES = 4000  # A launch's arguments may have 4 KB.
LOOK_BACK = 64
BRANCHES = 4

Bytes = tuple[int, int]  # The first address, and the one after the last.


@dataclass
class Node:
    """Launches of the same code, none of which depends on another."""

    launches: list[Launch]
    reads: list[Bytes]
    writes: list[Bytes]

    def conflicts(self, other: Node) -> bool:
        pairs = (self.writes, other.reads), (self.writes, other.writes), (self.reads, other.writes)
        return any(a < d and c < b for ours, theirs in pairs for a, b in ours for c, d in theirs)

    def has_room_for(self, launch: Launch) -> bool:
        """Every job gets as many blocks as the largest needs, so their sizes must not be too different."""
        if launch.name not in ("map", "maps", "reduce") or launch.source != self.launches[0].source:
            return False
        blocks = [each.grid[0] for each in (*self.launches, launch)]
        nbytes = sum(len(field) if type(field) is bytes else 8 for field in launch.args[0])
        return len(blocks) * nbytes <= MOST_BYTES and len(blocks) * max(blocks) < 2 * sum(blocks) + 8192

    @property
    def launch(self) -> Launch:
        first, count = self.launches[0], len(self.launches)
        if count == 1:
            return first
        grid = (max(each.grid[0] for each in self.launches), count)
        jobs = tuple(field for each in self.launches for field in each.args[0])
        return first._replace(source=f"#define JOBS {count}\n{first.source}", grid=grid, args=(jobs,))


def batched(nodes: Sequence[Node]) -> list[Node]:
    """A launch joins an earlier one of the same code, if it depends on nothing from there on."""
    batches: list[Node] = []
    for node in nodes:
        for earlier in reversed(batches[-LOOK_BACK:]):
            if earlier.conflicts(node):
                batches.append(node)
                break
            if earlier.has_room_for(node.launches[0]):
                earlier.launches += node.launches
                earlier.reads += node.reads
                earlier.writes += node.writes
                break
        else:
            batches.append(node)
    return batches


def waits(nodes: Sequence[Node]) -> list[list[int]]:
    """For each node, the earlier ones that it conflicts with, less those that the others already wait for."""
    rows = [
        (at, *span, written)
        for at, x in enumerate(nodes)
        for written in (0, 1)
        for span in (x.reads, x.writes)[written]
    ]
    owners, starts, stops, is_write = np.array(rows, np.int64).reshape(-1, 4).T
    found, ancestors = [], list[int]()  # Sets of nodes, as the bits of a number.
    for at in range(len(nodes)):
        first, last = np.searchsorted(owners, (at, at + 1))
        ours, earlier = np.s_[first:last, None], np.s_[:first]
        overlap = (starts[ours] < stops[earlier]) & (starts[earlier] < stops[ours])
        conflicts = (overlap & (is_write[ours] | is_write[earlier] > 0)).any(0)
        direct, before = [], 0
        for other in np.unique(owners[earlier][conflicts])[::-1].tolist():
            if not before >> other & 1:
                direct.append(other)
                before |= ancestors[other] | 1 << other
        found.append(direct)
        ancestors.append(before)
    return found


def capture(cuda: Any, nodes: Sequence[Node], starters: Sequence[Starter]) -> Any:
    """The driver learns a graph's edges by watching streams: each is a chain, and events join them."""
    streams = [cuda.Stream(non_blocking=True) for _ in range(BRANCHES)]
    last = [-1] * BRANCHES  # On each stream.
    done: list[Any] = []
    streams[0].begin_capture(cuda.runtime.streamCaptureModeRelaxed)
    try:
        began = streams[0].record()
        for stream in streams[1:]:
            stream.wait_event(began)
        for at, (start, before) in enumerate(zip(starters, waits(nodes))):
            branch = last.index(next((other for other in before if other in last), min(last)))
            stream = streams[branch]
            for other in set(before) - {last[branch]}:
                stream.wait_event(done[other])
            start([], stream.ptr)
            done.append(stream.record())
            last[branch] = at
        for stream in streams[1:]:
            streams[0].wait_event(stream.record())
    finally:
        graph = streams[0].end_capture()
    return graph
