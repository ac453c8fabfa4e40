"""The record of how a matmul kernel moves through its matrices, on any kind of processor.

Workers run side by side: a GPU block's threads, or a CPU's one. Levels are the nested tiles, from the whole of C
inwards. Warps, sectors and banks appear only in a touch's `cost`, which a kernel without them leaves empty.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tinygrad_edu_kernels.text import printable

from .draw import svg, tiling_picture
from .draw.slide import Frame
from .record import Record
from .text import counted


@dataclass(frozen=True)
class Level:
    name: str
    rows: int  # The part of C that one unit of this level computes.
    columns: int
    workers: int = 1  # In one such unit. If that is fewer than there are, the view lets you pick which unit.


@dataclass(frozen=True)
class Memory:
    name: str
    bytes_moved: int  # By the whole kernel.


@dataclass(frozen=True)
class Buffer:
    """A, B and C, and then wherever their elements stop on the way: tiles in shared memory, or packed panels."""

    name: str
    memory: str
    rows: int
    columns: int
    skew: int = 0  # In elements, from the start of a sector or from the first bank.
    itemsize: int = 4


@dataclass(frozen=True)
class Tile:
    """A rectangle that a level works on. Zooming to the level shows just that."""

    level: int
    buffer: int
    row: int
    column: int
    rows: int
    columns: int


@dataclass(frozen=True)
class Touch:
    """One access. Worker `w` uses `rows` x `columns` elements, from the element `start + patterns[pattern][w]` on."""

    buffer: int
    writes: bool
    start: int
    pattern: int = 0  # A worker whose entry in it is -1 takes no part.
    rows: int = 1
    columns: int = 1
    line: int = 0
    origins: tuple[Touch, ...] = ()  # The elements of A or B of which these are copies.
    cost: tuple[int, ...] = ()  # For each warp: sectors of a matrix, or passes through another buffer's banks.
    least: tuple[int, ...] = ()  # The same, if the addresses lay ideally.


@dataclass(frozen=True)
class Step:
    phase: str  # "load", "barrier", "multiply" or "store".
    words: str
    lines: tuple[int, ...]  # Of the source, from 1.
    tiles: tuple[Tile, ...] = ()
    touches: tuple[Touch, ...] = ()


@dataclass(frozen=True)
class Mishap:
    kind: str
    line: int
    message: str
    step: int | None  # None if it happens in a part of the run that the steps do not show.
    workers: tuple[int, ...] = ()


@dataclass(frozen=True, repr=False)
class Tiling(Record):
    """C = A @ B, where A is m x k and B is k x n, as one kernel really ran it."""

    kernel: str
    m: int
    n: int
    k: int
    source: tuple[str, ...]  # Lines of code, or of assembly.
    levels: tuple[Level, ...]
    memories: tuple[Memory, ...]  # From the farthest to the nearest.
    buffers: tuple[Buffer, ...]
    steps: tuple[Step, ...]
    flops: int
    tiles: tuple[Tile, ...] = ()  # Those that are drawn at every step, such as the grid of blocks over C.
    workers: tuple[str, ...] = ("",)  # Their names.
    patterns: tuple[tuple[int, ...], ...] = ((0,),)
    faults: tuple[Mishap, ...] = ()
    remarks: tuple[str, ...] = ()  # Short findings, and where the figures come from.

    @property
    def intensity(self) -> float:
        """FLOPs for each byte that is moved to or from the farthest memory."""
        return self.flops / self.memories[0].bytes_moved if self.memories[0].bytes_moved else 0.0

    def beside(self, *others: Tiling) -> Tilings:
        return Tilings((self, *others))

    def _facts(self) -> list[str]:
        moved = [f"{memory.name}: {counted(memory.bytes_moved, 'byte')}" for memory in self.memories]
        return [", ".join(moved), f"{self.intensity:.2f} FLOPs a byte of {self.memories[0].name}", *self.remarks]

    def _title(self) -> str:
        return f"{self.kernel}: m = {self.m}, n = {self.n}, k = {self.k}"

    def __str__(self) -> str:
        return printable(repr(self))

    def __repr__(self) -> str:
        faults = [f"✗ {fault.kind} on line {fault.line}: {fault.message}" for fault in self.faults]
        return "\n".join([f"{self._title()}, in {counted(len(self.steps), 'step')}", *self._facts(), *faults])

    def to_dot(self) -> str:
        """Where elements travel."""
        import graphviz

        dot = graphviz.Digraph(node_attr={"shape": "box"}, strict=True)
        for number, buffer in enumerate(self.buffers):
            dot.node(
                str(number), graphviz.escape(f"{buffer.name}: {buffer.rows} x {buffer.columns} in {buffer.memory}")
            )
        flows = {flow for step in self.steps for flow in tiling_picture.flows(step)}
        dot.edges(sorted((str(origin), str(target)) for origin, target in flows))
        return dot.source

    def _first_step(self) -> int:
        """The first fault's, or else the first that shows something."""
        steps = [fault.step for fault in self.faults if fault.step is not None]
        return steps[0] if steps else next((at for at, step in enumerate(self.steps) if step.touches), 0)

    def _place_of(self, step: int | None) -> int:
        return min(step, len(self.steps)) - 1 if step else self._first_step()

    def _drawn(self, step: int | None) -> tuple[float, list[str]]:
        notes = [(f"✗ {fault.kind} on line {fault.line}", "fault") for fault in self.faults]
        return tiling_picture.draw(
            self, self._place_of(step), self._title(), notes + [(x, "faint") for x in self._facts()]
        )

    def _steps(self) -> int:
        return len(self.steps)

    def _frame(self, step: int | None) -> Frame:
        now = self.steps[at := self._place_of(step)]
        code = [self.source[line - 1].strip() for line in now.lines]
        return Frame(self.beside()._frame(step).picture, f"{at + 1}. {now.words}", code)

    def pane(self) -> dict[str, Any]:
        return {**self.to_dict(), "first": self._first_step(), "title": self._title(), "facts": self._facts()}

    def to_svg(self) -> str:
        return self.beside().to_svg()

    def panes(self) -> dict[str, Any]:
        return self.beside().panes()


@dataclass(frozen=True, repr=False)
class Tilings(Record):
    """Several, side by side."""

    tilings: tuple[Tiling, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(each, Tiling) for each in self.tilings):
            raise TypeError("Only a Tiling can stand beside another. Make one with te.tiling(...).")

    def __str__(self) -> str:
        return printable(repr(self))

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.tilings))

    def to_dot(self) -> str:
        return "".join(each.to_dot() for each in self.tilings)

    def to_svg(self) -> str:
        return self._frame(None).picture

    def _steps(self) -> int:
        return max(each._steps() for each in self.tilings)

    def _frame(self, step: int | None) -> Frame:
        return Frame(svg.side_by_side(tiling_picture.WIDTH, [each._drawn(step) for each in self.tilings]))

    def panes(self) -> dict[str, Any]:
        return {"tilings": [each.pane() for each in self.tilings]}
