"""The record of every access that a loop nest made to its arrays, and of how each would fare in a cache."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from .draw import loop_picture, svg
from .draw.slide import Frame
from .record import Record
from .text import counted

LINE = 64  # Bytes, in a cache.


@dataclass(frozen=True)
class LoopArray:
    name: str
    shape: tuple[int, ...]
    cache_lines: tuple[int, ...]  # The one that each element lies in, in row-major order.


@dataclass(frozen=True, repr=False)
class LoopNest(Record):
    """The cache is fully associative, starts empty, and drops the line that was used longest ago."""

    name: str
    source: tuple[str, ...]
    arrays: tuple[LoopArray, ...]
    cache_bytes: int
    # Each of these has one entry for each access.
    which: tuple[int, ...]  # The array.
    elements: tuple[int, ...]
    writes: tuple[int, ...]  # 1 or 0.
    lines: tuple[int, ...]  # Of the source, from 1.
    #: The reuse distance: how many other cache lines have been used since this one was. At its first use, -1.
    distances: tuple[int, ...]

    def missed(self, cache_bytes: int | None = None) -> list[bool]:
        """For each access. It hits if fewer other lines have come between than the cache holds."""
        room = (cache_bytes or self.cache_bytes) // LINE
        return [not 0 <= distance < room for distance in self.distances]

    def misses(self, cache_bytes: int | None = None) -> int:
        return sum(self.missed(cache_bytes))

    def beside(self, *others: LoopNest) -> LoopNests:
        return LoopNests((self, *others))

    def __repr__(self) -> str:
        accesses = f"{len(self.which):,} accesses, of which {self.misses():,} miss"
        return f"{self.name}: {accesses} in a cache of {counted(self.cache_bytes, 'byte')}"

    def to_dot(self) -> str:
        """How often each array is read and written."""
        import graphviz

        dot = graphviz.Digraph(node_attr={"shape": "box"})
        dot.node("loops", graphviz.escape(self.name))
        for (at, writes), count in sorted(Counter(zip(self.which, self.writes)).items()):
            dot.node(str(at), graphviz.escape(self.arrays[at].name))
            dot.edge(*(("loops", str(at)) if writes else (str(at), "loops")), f"{count:,}")
        return dot.source

    def to_svg(self) -> str:
        return self.beside().to_svg()

    def panes(self) -> dict[str, Any]:
        return self.beside().panes()

    def _steps(self) -> int:
        return len(self.which)

    def _frame(self, step: int | None) -> Frame:
        return self.beside()._frame(step)


@dataclass(frozen=True, repr=False)
class LoopNests(Record):
    """Several, side by side."""

    nests: tuple[LoopNest, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(each, LoopNest) for each in self.nests):
            raise TypeError("Only a loop nest can stand beside another. Make one with te.tiling(function, args=...).")
        if len({each.cache_bytes for each in self.nests}) > 1:
            raise ValueError("To be compared, loop nests need the same cache_bytes.")

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.nests))

    def to_dot(self) -> str:
        return "".join(each.to_dot() for each in self.nests)

    def to_svg(self) -> str:
        return self._frame(None).picture

    def panes(self) -> dict[str, Any]:
        return {"loops": [{**vars(each), "arrays": list(map(vars, each.arrays))} for each in self.nests]}

    def _steps(self) -> int:
        return max(each._steps() for each in self.nests)

    def _frame(self, step: int | None) -> Frame:
        picture = svg.side_by_side(loop_picture.WIDTH, [loop_picture.draw(each, step) for each in self.nests])
        return Frame(picture, f"Access {step:,} of {self._steps():,}" if step else "")
