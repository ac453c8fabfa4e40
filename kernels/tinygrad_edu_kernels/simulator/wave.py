"""Runs a wave: some blocks, all of whose threads move together, with one NumPy array for each register.

A mask says which threads are active. At a branch it splits, and where paths join again the masks are united.
"""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from . import printing
from .copies import Copies
from .errors import TooLong
from .geometry import Geometry
from .memory import Memory
from .program import Program, Stage
from .ptx import Function, Instruction, Values
from .races import Order
from .regions import Regions
from .together import WARP
from .trace import Access, Costs, Event, Fault, Thread

DEEPEST_CALL = 64
MOST_EVENTS = 100_000
_UNSET = np.zeros(1, np.uint64)


@dataclass
class Run:
    """What all waves of a launch share."""

    source: str
    program: Program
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


class Wave:
    """A lane is a thread's place in the wave's arrays."""

    def __init__(self, run: Run, blocks: range, regions: Regions, symbols: dict[str, Values]) -> None:
        self.run, self.geometry, self.order, self.lines = run, run.geometry, run.order, run.lines
        lanes = run.geometry.lanes
        self.threads = np.arange(blocks.start * lanes, blocks.stop * lanes)
        self.exists = self.threads % lanes < prod(run.geometry.block)
        self.memory, self.copies = Memory(self, regions), Copies(self)
        self.watched = range(0)
        if run.watch is not None and run.watch in blocks:
            self.watched = range(blocks.index(run.watch) * lanes, (blocks.index(run.watch) + 1) * lanes)
        self._count = np.count_nonzero(self.exists)
        self._symbols = symbols | run.geometry.built_in_registers(self.threads)
        self._frames: dict[tuple[str, int], dict[str, Values]] = {}
        self._parted_at = np.zeros(len(self.threads), np.int32)  # The line where each last left others behind.
        self._depth = 0
        self.registers: dict[str, Values] = {}
        self.select(self.exists)

    # What instructions use.

    def select(self, mask: Values) -> bool:
        self.mask, self.active = mask, np.flatnonzero(mask)
        return len(self.active) > 0

    def write(self, name: str, value: Values) -> None:
        """Idle threads keep what they had. No array is changed in place, so registers may share one."""
        if len(self.active) < self._count and (old := self.registers[name]) is not _UNSET:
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

    def call(self, instruction: Instruction, name: str, arguments: list[str]) -> None:
        """Arguments and results lie in memory, and the callee gets their addresses."""
        addresses = [self.registers[argument] for argument in arguments]
        function = self.run.program.module.functions.get(name)
        if function is None:
            printing.call(self, instruction, name, addresses)
            return
        if self._depth == DEEPEST_CALL:
            raise TooLong(f"Line {instruction.line}: calls are nested {DEEPEST_CALL} deep. Does the recursion end?")
        registers, mask, names = self.registers, self.mask, [x.name for x in function.results + function.parameters]
        self._depth += 1
        self.execute(function, dict(zip(names, addresses)))
        self._depth -= 1
        self.registers = registers
        self.select(mask)

    # Control flow.

    def execute(self, function: Function, parameters: dict[str, Values]) -> None:
        """Takes the active threads through the function."""
        self.registers = defaultdict(lambda: _UNSET, self._symbols | self._frame(function) | parameters)
        stages = self.run.program.stages[function.name]
        ready, line = {0: self.mask}, 0
        waiting: dict[int, Values] = {}
        while ready:
            stage = stages[rank := min(ready)]
            self.select(ready.pop(rank))
            for action in stage.actions:
                action(self)
            if stage.barrier:
                _join(waiting, rank, self.mask)
            else:
                for target, mask in self._branch(stage):
                    _join(ready, target, mask)
            if waiting and not ready:
                ready, waiting = self._release(stages, waiting), {}
            line = stage.line or line
            if self.run.spent > self.run.seconds:
                raise TooLong(
                    f"After {self.run.seconds:g} seconds, {self.who(self.active[0])} is still running, near line "
                    f"{line}. Either a loop there is endless, or the launch is too big to simulate: check the loop's "
                    "condition, use smaller sizes, or allow more `seconds`."
                )

    def _frame(self, function: Function) -> dict[str, Values]:
        """The addresses of the function's own arrays, of which each thread has a copy."""
        if (key := (function.name, self._depth)) not in self._frames:
            frame = self._frames[key] = {}
            for variable in {x.name: x for x in sorted(function.variables, key=lambda x: x.nbytes)}.values():
                if variable.nbytes * len(self.threads) > 1 << 28:
                    raise TooLong(
                        f"{variable.nbytes:,} bytes of local arrays for each thread are too many to simulate."
                    )
                region = self.memory.regions.add_copies(
                    "local memory", variable.space, variable.nbytes, len(self.threads), 1
                )
                frame[variable.name] = np.array([region.start])
        return self._frames[key]

    def _branch(self, stage: Stage) -> list[tuple[int, Values]]:
        if not (stage.condition or stage.case):
            return [(target, self.mask) for target in stage.exits]
        choice = stage.case(self) if stage.case else np.zeros(1, np.uint32)
        if stage.condition:
            choice = np.where(stage.condition(self), choice, len(stage.exits) - 1)
        costs = self.lines[stage.line]
        costs.branches += int(self.mask.reshape(-1, WARP).any(1).sum())
        if len(choice) == 1:
            return [(stage.exits[choice[0]], self.mask)]
        ways = [(target, mask) for at, target in enumerate(stage.exits) if (mask := self.mask & (choice == at)).any()]
        if len(ways) > 1:
            taken = np.stack([mask for _, mask in ways])
            costs.divergent_branches += int((taken.reshape(len(ways), -1, WARP).any(2).sum(0) > 1).sum())
            split_blocks = taken.reshape(len(ways), -1, self.geometry.lanes).any(2).sum(0) > 1
            self._parted_at[self.mask & split_blocks.repeat(self.geometry.lanes)] = stage.line
        return ways

    def _release(self, stages: list[Stage], waiting: dict[int, Values]) -> dict[int, Values]:
        """No thread can move, so all that will ever reach a barrier have."""
        ready: dict[int, Values] = {}
        at_any = np.any(list(waiting.values()), 0)
        for rank, mask in waiting.items():
            stage = stages[rank]
            assert stage.end and stage.barrier
            self.select(mask)
            self._check_attendance(stage.end, at_any)
            self.order.sync_blocks(self.threads[mask])
            self.note("barrier", stage.end, self.active)
            stage.barrier(self)
            _join(ready, stage.exits[0], mask)
        return ready

    def _check_attendance(self, barrier: Instruction, at_any: Values) -> None:
        """A GPU does not wait for a thread that has returned, so only going round a barrier is a fault. The compiler
        makes the same jump of both, and the source tells them apart."""
        lanes = self.geometry.lanes
        absent = self.mask.reshape(-1, lanes).any(1).repeat(lanes) & self.exists & ~self.mask
        for line in np.unique(self._parted_at[absent]).tolist():
            between = "\n".join(self.run.source.split("\n")[line - 1 : max(barrier.lines[-1], line + 1)])
            if re.search(r"\breturn\s*;", re.sub(r"//.*", "", between)):
                absent &= at_any | (self._parted_at != line)
        missing = np.flatnonzero(absent)

        def one_that_waits(at: int) -> tuple[int, None]:
            return self.threads[self.active[np.searchsorted(self.active, missing[at] // lanes * lanes)]], None

        def describe(at: int) -> str:
            return (
                f"does not come to this barrier, where {self.geometry.thread(one_that_waits(at)[0])} waits for it. "
                "Move __syncthreads() out of any branch or loop that only some threads of a block take."
            )

        self.report("divergent_barrier", barrier, missing, describe, one_that_waits)


def _join(groups: dict[int, Values], rank: int, mask: Values) -> None:
    groups[rank] = groups[rank] | mask if rank in groups else mask
