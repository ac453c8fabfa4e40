"""The record of what ran when, on several lanes at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .draw import svg
from .record import Record
from .text import columns, counted, printable

_LOOKS = {"compute": ("value-fill", "value"), "transfer": ("gradient-fill", "gradient"), "wait": ("plain-fill", "line")}
_WIDTH, _ROW = 660, 26


@dataclass(frozen=True)
class Span:
    lane: str
    name: str
    kind: str  # "compute", "transfer" or "wait".
    start: float  # In seconds.
    end: float


@dataclass(frozen=True, repr=False)
class Timeline(Record):
    title: str
    spans: tuple[Span, ...]
    caption: str = ""

    @property
    def seconds(self) -> float:
        return max((span.end for span in self.spans), default=0) - min((span.start for span in self.spans), default=0)

    def __repr__(self) -> str:
        return f"{self.title}: {counted(len(self.spans), 'span')} in {self.seconds * 1e3:.3g} ms"

    def to_dot(self) -> str:
        """Each lane as a chain."""
        lines, last = ["digraph {", "rankdir=LR"], dict[str, int]()
        for number, span in enumerate(self.spans):
            label = printable(f"{span.lane}: {span.name}").replace("\\", "\\\\").replace('"', '\\"')
            lines.append(f'{number} [label="{label}"]')
            if span.lane in last:
                lines.append(f"{last[span.lane]} -> {number}")
            last[span.lane] = number
        return "\n".join([*lines, "}"])

    def panes(self) -> dict[str, Any]:
        first, lanes = min((span.start for span in self.spans), default=0), dict[str, list[Any]]()
        for span in sorted(self.spans, key=lambda span: span.start):
            lanes.setdefault(span.lane, []).append([span.start - first, span.end - first, span.name, span.kind, -1])
        tracks = [{"name": lane, "spans": spans} for lane, spans in lanes.items()]
        return {"tracks": tracks, "caption": self.caption} if tracks else super().panes()

    def to_svg(self) -> str:
        if not self.spans:
            return svg.card([f"{self.title}: nothing has run yet."])
        lanes = list(dict.fromkeys(span.lane for span in self.spans))
        left, bottom = 24 + 7.4 * max(map(columns, lanes)), 32 + _ROW * len(lanes)
        first, scale = min(span.start for span in self.spans), _WIDTH / max(self.seconds, 1e-9)
        shapes = [svg.text(12, 20, self.title, "ink", 13), *self._axis(left, bottom, scale)]
        shapes += [svg.text(left - 8, 47 + _ROW * row, lane, "ink", 11, "end") for row, lane in enumerate(lanes)]
        for span in self.spans:
            x, y = left + (span.start - first) * scale, 32 + _ROW * lanes.index(span.lane)
            width = max((span.end - span.start) * scale, 1)
            tip = f"<title>{svg.escape(span.name)}: {(span.end - span.start) * 1e3:.3g} ms</title>"
            label = svg.text(x + 4, y + 15, span.name, "ink", 10) * (width > 8 + 7.4 * columns(span.name))
            shapes.append(f"<g>{tip}{svg.box(x, y, width, _ROW - 4, *_LOOKS[span.kind])}{label}</g>")
        kinds = [kind for kind in _LOOKS if any(span.kind == kind for span in self.spans)]
        for at, kind in enumerate(kinds):
            shapes += [svg.box(left + 96 * at, bottom + 24, 14, 12, *_LOOKS[kind])]
            shapes += [svg.text(left + 96 * at + 19, bottom + 34, kind, "ink", 11)]
        shapes.append(svg.text(12, bottom + 52, printable(self.caption, 100), "faint", 10))
        return svg.picture(left + _WIDTH + 30, bottom + 44 + 16 * bool(self.caption), shapes)

    def _axis(self, left: float, y: float, scale: float) -> Iterator[str]:
        power = 10 ** math.floor(math.log10(max(self.seconds, 1e-9) / 3))
        step = next(power * factor for factor in (1, 2, 5, 10) if self.seconds / (power * factor) <= 8)
        for tick in range(int(self.seconds / step) + 1):
            yield svg.text(left + tick * step * scale, y + 10, f"{tick * step * 1e3:.4g} ms", "faint", 10, "middle")
