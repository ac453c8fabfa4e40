"""The record of where tensors lay in memory, and when."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from tinygrad_edu_kernels.table import replaceable

from .draw import memory_picture
from .record import Record
from .text import bytes_text, counted, printable


@dataclass(frozen=True)
class Buffer:
    """It is alive at the moments from `born` up to, and not including, `dies`."""

    offset: int
    nbytes: int
    born: int
    dies: int
    role: str  # "parameter", "activation", "gradient", "optimizer state" or "scratch".
    name: str  # Of the op that made it.
    source: str  # The user's line.
    node: int | None = None  # In a compiled step: the id, in its graph, of the kernel that wrote it.
    call: int | None = None  # The id of the call that made it, as in `te.record`.
    shape: tuple[int, ...] | None = None
    reason: str = ""  # Why it is alive for as long as it is.


@replaceable
def bytes_alive(buffers: Iterable[Buffer]) -> list[int]:
    """At each moment."""
    changes = Counter[int]()
    for buffer in buffers:
        changes[buffer.born] += buffer.nbytes
        changes[buffer.dies] -= buffer.nbytes
    return list(accumulate(changes[moment] for moment in range(max(changes, default=1))))


@dataclass(frozen=True, repr=False)
class MemoryLayout(Record):
    """Its picture is address against time."""

    title: str
    buffers: tuple[Buffer, ...]
    peak_bytes: int  # The memory that this layout needs.
    unit: str  # What one moment is: an "allocation" or a "kernel".
    outside: tuple[tuple[str, int], ...] = ()  # Bytes, by role, that a compiled step uses where they lie.
    caption: str = ""

    @cached_property
    def _alive(self) -> list[int]:
        return bytes_alive(self.buffers)

    @property
    def lower_bound_bytes(self) -> int:
        """The most bytes alive at once. No layout of these lifetimes can need less."""
        return max(self._alive)

    @property
    def peak_moment(self) -> int:
        return self._alive.index(self.lower_bound_bytes)

    def __repr__(self) -> str:
        return (
            f"{self.title}: {counted(len(self.buffers), 'buffer')} in {bytes_text(self.peak_bytes)}, "
            f"with at most {bytes_text(self.lower_bound_bytes)} alive at once"
        )

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "lower_bound_bytes": self.lower_bound_bytes}

    def to_dot(self) -> str:
        """Boxes at fixed places, for `neato -n`."""
        across, up = 600 / len(self._alive), 300 / max(self.peak_bytes, 1)
        lines = ["graph {", 'node [shape=box, fixedsize=true, label=""]']
        for number, each in enumerate(self.buffers):
            width, height = (each.dies - each.born) * across, each.nbytes * up
            place = f'pos="{each.born * across + width / 2:.1f},{each.offset * up + height / 2:.1f}!"'
            name = printable(each.name).replace("\\", "\\\\").replace('"', '\\"')
            lines.append(f'b{number} [{place}, width={width / 72:.3f}, height={height / 72:.3f}, tooltip="{name}"]')
        return "\n".join([*lines, "}"])

    def to_svg(self) -> str:
        return memory_picture.draw([self])

    def panes(self) -> dict[str, Any]:
        fields = ("offset", "nbytes", "born", "dies", "role", "name", "shape", "reason")
        buffers = [
            {name: getattr(each, name) for name in fields}
            | {"item": -1 if each.node is None else each.node, "source": each.source.partition(": ")[2] or each.source}
            for each in self.buffers
        ]
        about = {"title": self.title, "unit": self.unit, "length": len(self._alive), "needs": self.peak_bytes}
        return {"memory": [about | {"outside": self.outside, "buffers": buffers, "caption": self.caption}]}


@dataclass(frozen=True, repr=False)
class MemoryLayouts(Record):
    """Several side by side, to one scale."""

    layouts: tuple[MemoryLayout, ...]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.layouts))

    def to_dot(self) -> str:
        return "\n".join(layout.to_dot() for layout in self.layouts)

    def to_svg(self) -> str:
        return memory_picture.draw(self.layouts)

    def panes(self) -> dict[str, Any]:
        return {"memory": [layout.panes()["memory"][0] for layout in self.layouts]}
