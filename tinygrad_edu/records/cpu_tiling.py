"""What a CPU adds to a `Tiling`: tile sizes, caches, a measured speed, and the inner loop's assembly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .draw import svg, tiling_picture
from .draw.tiling_picture import WIDTH
from .text import bytes_text, counted
from .tiling import Tiling


@dataclass(frozen=True)
class Knob:
    name: str
    value: int
    choices: tuple[int, ...]


@dataclass(frozen=True)
class Instruction:
    text: str
    lanes: int  # On how many floats it works at once.
    arithmetic: bool  # Whether it multiplies or adds them.


def _times(count: float) -> str:
    return f"{count:,.0f} ×" if count >= 10 else f"{count:.2g} ×"


@dataclass(frozen=True, repr=False)
class CpuTiling(Tiling):
    """Its `memories` come from a model of the caches. Each has the bytes that it hands on towards the registers."""

    knobs: tuple[Knob, ...] = ()
    assembly: tuple[Instruction, ...] = ()
    cache_bytes: tuple[int, ...] = ()  # The size of each memory but the first.
    #: After each step, for each cache from level 1 on: how many lines of each buffer it holds.
    held: tuple[tuple[tuple[int, ...], ...], ...] = ()
    #: After each step, the lines in level 1: a buffer, the first element and the number of elements of each stretch.
    nearest: tuple[tuple[tuple[int, int, int], ...], ...] = ()
    speed: float = 0.0  # In FLOPs a second.
    threads: int = 1
    machine: str = ""

    @property
    def reuse(self) -> dict[str, float]:
        """For each cache, how often it hands on a byte that it has fetched. Below 1, parts of its lines go unused."""
        return {near.name: near.bytes_moved / far.bytes_moved for far, near in zip(self.memories, self.memories[1:])}

    def _title(self) -> str:
        return f"{self.kernel}: {self.m} × {self.n} × {self.k}" + "".join(f", {x.name} {x.value}" for x in self.knobs)

    def _measured(self) -> list[str]:
        arithmetic = [each.lanes for each in self.assembly if each.arithmetic]
        floats = counted(max(arithmetic, default=1), "float")
        return [
            f"Measured: {self.speed / 1e9:.3g} GFLOP/s on {counted(self.threads, 'thread')}",
            f"Inner loop: {len(arithmetic)} of {max(len(self.assembly) - 1, 0)} instructions compute, on {floats} each",
        ]

    def _facts(self) -> list[str]:
        reuse = {name: f", reuse {_times(times)}" for name, times in self.reuse.items()}
        moved = (f"  {x.name}: {bytes_text(x.bytes_moved)}{reuse.get(x.name, '')}" for x in self.memories)
        return [*self._measured(), "Bytes handed on, in a model of the caches:", *moved]

    def _first_step(self) -> int:
        """One from the middle, where the tiles have moved away from the corners."""
        multiplying = [at for at, step in enumerate(self.steps) if step.phase == "multiply"]
        return multiplying[len(multiplying) * 2 // 3 if self.knobs else min(2, len(multiplying) - 1)]

    def _drawn(self, step: int | None) -> tuple[float, list[str]]:
        notes = [(words, "ink") for words in self._measured()]
        y, shapes = tiling_picture.draw(self, self._place_of(step), self._title(), notes)
        shapes += [svg.text(12, y := y + 12, "Bytes handed on, in a model of the caches", "faint", 10.5)]
        shapes += [svg.text(WIDTH - 12, y, "reuse", "faint", 10.5, "end")]
        scale = 150 / max(8 * self.flops, *(memory.bytes_moved for memory in self.memories))  # Alike for all rungs.
        for memory, size in zip(self.memories, (0, *self.cache_bytes)):
            y, width = y + 16, max(scale * memory.bytes_moved, 0.5)
            size_text = f", {size / 2**20:.3g} MiB" if size >= 2**20 else (f", {size // 2**10} KiB" if size else "")
            shapes += [svg.text(12, y, memory.name + size_text, size=10.5)]
            shapes += [svg.box(186, y - 9, width, 10, "value", "value")]
            shapes += [svg.text(192 + width, y, bytes_text(memory.bytes_moved), size=10.5)]
            shapes += (
                [svg.text(WIDTH - 12, y, _times(self.reuse[memory.name]), size=10.5, anchor="end")] if size else []
            )
        return y + 10, shapes

    def pane(self) -> dict[str, Any]:
        traffic = ", ".join(f"{each.name} {bytes_text(each.bytes_moved)}" for each in reversed(self.memories))
        facts = [*self._measured(), f"Delivered: {traffic}"]
        return {**super().pane(), "first": 0, "facts": facts, "reuse": self.reuse}
