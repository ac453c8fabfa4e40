"""The state of some blocks whose threads move together: their registers, which are active, and what has been found.

Each register is one NumPy array, with an element for each thread. A mask says which threads are active.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from .errors import TooLong
from .geometry import Geometry
from .ptx import Instruction, Values
from .races import Order
from .trace import Access, Costs, Event, Fault, Thread

MOST_EVENTS = 100_000
UNSET = np.zeros(1, np.uint64)  # What a register holds before its first write.


@dataclass
class Run:
    """What all waves of a launch share."""

    source: str
    geometry: Geometry
    order: Order
    seconds: float
    watch: int | None
    started: float = field(default_factory=time.thread_time)
    faults: dict[tuple[str, int], Fault] = field(default_factory=dict)
    lines: defaultdict[int, Costs] = field(default_factory=lambda: defaultdict(Costs))
    events: list[Event] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)

    @property
    def spent(self) -> float:
        return time.thread_time() - self.started


class State:
    """A lane is a thread's place in the arrays."""

    def __init__(self, run: Run, blocks: range) -> None:
        self.run, self.geometry, self.order, self.lines = run, run.geometry, run.order, run.lines
        lanes = run.geometry.lanes
        self.threads = np.arange(blocks.start * lanes, blocks.stop * lanes)
        self.exists = self.threads % lanes < prod(run.geometry.block)
        self.watched = range(0)
        if run.watch is not None and run.watch in blocks:
            self.watched = range(blocks.index(run.watch) * lanes, (blocks.index(run.watch) + 1) * lanes)
        self._count = np.count_nonzero(self.exists)
        self.registers: dict[str, Values] = {}
        self.select(self.exists)

    def select(self, mask: Values) -> bool:
        self.mask, self.active = mask, np.flatnonzero(mask)
        return len(self.active) > 0

    def write(self, name: str, value: Values) -> None:
        """Idle threads keep what they had. No array is changed in place, so registers may share one."""
        if len(self.active) < self._count and (old := self.registers[name]) is not UNSET:
            value = np.where(self.mask, value, old.view(value.dtype)) if old.itemsize == value.itemsize else value
        self.registers[name] = value

    def who(self, lane: int) -> Thread:
        return self.geometry.thread(self.threads[lane])

    def is_watched(self, lanes: Values) -> Values:
        return (lanes >= self.watched.start) & (lanes < self.watched.stop)

    def note(self, action: str, instruction: Instruction, lanes: Values, access: Access | None = None) -> None:
        if self.watched and len(seen := lanes[self.is_watched(lanes)]):
            if len(self.run.events) == MOST_EVENTS:
                raise TooLong(
                    f"The watched block takes over {MOST_EVENTS:,} steps. Is a loop endless? Else use smaller sizes."
                )
            self.run.events.append(Event(action, instruction.lines, seen - self.watched.start, access))

    def count_flops(self, instruction: Instruction, each: int) -> None:
        self.lines[instruction.line].flops += each * len(self.active)
        self.note("compute", instruction, self.active)

    def report(
        self,
        kind: str,
        instruction: Instruction,
        lanes: Values,
        describe: Callable[[int], str],
        other: Callable[[int], tuple[int, int | None]] | None = None,
    ) -> None:
        """Keeps the first case of each kind on each line, unless a later one is the first in the watched block."""
        if not len(lanes):
            return
        watched, known = self.is_watched(lanes), self.run.faults.get((kind, instruction.line))
        at = int(watched.argmax())
        thread = self.who(lanes[at])
        if known is None or (watched[at] and known.threads[0].block != thread.block):
            partner, line = other(at) if other else (None, None)
            threads = (thread,) if partner is None else (thread, self.geometry.thread(partner))
            fault = Fault(kind, instruction.line, threads, f"{thread} {describe(at)}", line, len(self.run.events))
            self.run.faults[kind, instruction.line] = fault
