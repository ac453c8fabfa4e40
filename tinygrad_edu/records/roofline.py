"""The roofline: no op is faster than the processor's arithmetic, nor than its bytes can arrive."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tinygrad_edu_kernels.table import replaceable

from . import style
from .draw import svg
from .profile import OpTotal, amount, duration
from .record import Record
from .text import printable

_LEFT, _TOP, _WIDTH, _HEIGHT, _SHOWN = 56, 40, 430, 300, 12


@dataclass(frozen=True)
class Roof:
    name: str
    rate: float  # FLOPs, or bytes, a second.


@dataclass(frozen=True, repr=False)
class Roofline(Record):
    ops: tuple[OpTotal, ...]  # The slowest comes first.
    machine: str
    peak: Roof
    memories: tuple[Roof, ...]  # From the farthest to the nearest.

    @property
    def ridge(self) -> float:
        """With fewer FLOPs a byte than this, an op on data in the farthest memory waits for bytes."""
        return self.peak.rate / self.memories[0].rate

    @replaceable
    def limit(self, intensity: float, memory: int = 0) -> float:
        """The most FLOPs a second that are possible with so many FLOPs a byte."""
        return min(self.peak.rate, intensity * self.memories[memory].rate)

    def _roofs(self) -> list[str]:
        memories = [f"{memory.name}: {amount(memory.rate, 'B/s')}" for memory in self.memories]
        return [f"{self.peak.name}: {amount(self.peak.rate, 'FLOP/s')}", *memories]

    def _verdict(self, op: OpTotal) -> str:
        roof = self.memories[0].name if op.intensity < self.ridge else "arithmetic"
        return f"{op.intensity:.3g} FLOPs a byte, {op.speed / self.limit(op.intensity):.0%} of the roof of {roof}"

    def __repr__(self) -> str:
        ops = (f"{op.name}: {amount(op.speed, 'FLOP/s')} at {self._verdict(op)}" for op in self.ops[:_SHOWN])
        return "\n".join([f"{self.machine}; {'; '.join(self._roofs())}", *ops])

    def to_dot(self) -> str:
        """Each op points to the roof above it."""
        import graphviz

        dot = graphviz.Digraph(node_attr={"shape": "box"}, graph_attr={"rankdir": "LR"})
        for number, words in enumerate(self._roofs()[:2]):
            dot.node(f"roof{number}", graphviz.escape(words))
        for number, op in enumerate(self.ops):
            dot.node(str(number), graphviz.escape(op.name))
            dot.edge(str(number), f"roof{int(op.intensity < self.ridge)}", amount(op.speed, "FLOP/s"))
        return dot.source

    def to_svg(self) -> str:
        """Both axes are logarithmic."""
        ops = [op for op in self.ops if op.speed][:_SHOWN]
        across = _powers([0.1, 4 * self.ridge, *(op.intensity for op in ops)])
        up = _powers([self.limit(10 ** across[0]), 1.5 * self.peak.rate, *(op.speed for op in ops)])

        def place(intensity: float, speed: float) -> tuple[float, float]:
            x, y = ((math.log10(v) - axis[0]) / (len(axis) - 1) for v, axis in ((intensity, across), (speed, up)))
            return _LEFT + _WIDTH * x, _TOP + _HEIGHT * (1 - y)

        shapes = [svg.text(12, 18, printable(self.machine)), svg.text(12, 34, "GFLOP/s", "faint", 10)]
        for power in across:
            x, y = place(10**power, 10 ** up[0])
            shapes += [_line([(x, _TOP), (x, y)], 0.3), svg.text(x, y + 14, f"{10**power:g}", "faint", 10, "middle")]
        for power in up:
            x, y = place(10 ** across[0], 10**power)
            label = svg.text(x - 5, y + 8 * (power == up[-1]) + 2, f"{10 ** (power - 9):g}", "faint", 10, "end")
            shapes += [_line([(x, y), (x + _WIDTH, y)], 0.3), label]
        shapes.append(svg.text(_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 30, "FLOPs a byte", "faint", 11, "middle"))

        peak, *memories = self._roofs()
        x, y = end = place(10 ** across[-1], self.peak.rate)
        shapes.append(svg.text(x - 4, y - 14, peak, size=10, anchor="end"))
        for number, (memory, words) in enumerate(zip(self.memories, memories)):
            start = place(10 ** across[0], self.limit(10 ** across[0], number))
            dashes = 'stroke-dasharray="5 4"' if number else ""
            shapes.append(_line([start, place(self.peak.rate / memory.rate, self.peak.rate), end], 1.8, "ink", dashes))
            x, y = _LEFT + _WIDTH - 230, _TOP + _HEIGHT - 12 - 16 * number
            shapes += [_line([(x, y - 4), (x + 24, y - 4)], 1.8, "ink", dashes), svg.text(x + 30, y, words, size=10)]

        taken: list[tuple[float, float]] = []
        for number, op in enumerate(ops, 1):
            x, y = place(op.intensity, op.speed)
            colour = "gradient" if op.name.endswith(" backward") else "value"
            spots = [(x + dx * far, y + dy * far) for far in (1, 2, 3) for dx, dy in _AROUND]
            others = [*taken, *(place(other.intensity, other.speed) for other in ops)]
            taken.append(next((at for at in spots if all(math.dist(at, each) > 11.5 for each in others)), spots[0]))
            look = f'class="fill-{colour}" fill="{style.THEME[colour][0]}"'
            shapes += [_line([(x, y), ((x + taken[-1][0]) / 2, (y + taken[-1][1]) / 2)], 0.8, colour)]
            shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" {look}/>']
            shapes += [svg.text(taken[-1][0], taken[-1][1] + 4, str(number), colour, 10, "middle")]
            x, y = _LEFT + _WIDTH + 30, _TOP - 14 + 26 * number
            facts = f"{duration(op.seconds)}, {amount(op.speed, 'FLOP/s')}"
            shapes += [svg.text(x, y, str(number), colour, 11, "end"), svg.text(x + 8, y + 11, facts, "faint", 10)]
            shapes += [svg.text(x + 8, y, printable(op.name, 38), colour, 11)]
        legend = max([160, *(6.8 * len(printable(op.name, 38)) for op in ops)])
        return svg.picture(_LEFT + _WIDTH + 50 + legend, _TOP + _HEIGHT + 42, shapes)


_AROUND = ((0, 13), (13, 0), (-13, 0), (0, -13), (10, 10), (-10, 10), (10, -10), (-10, -10))  # Where a label may go.


def _powers(values: list[float]) -> range:
    """The powers of ten that enclose them."""
    return range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)


def _line(points: list[tuple[float, float]], width: float, colour: str = "line", more: str = "") -> str:
    path = "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
    look = f'class="line-{colour}" fill="none" stroke="{style.THEME[colour][0]}" stroke-width="{width}"'
    return f'<path d="M{path}" {look} {more}/>'
