"""Draws memory layouts: time runs to the right, and addresses go up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..style import THEME
from ..text import bytes_text, columns, counted, printable
from . import svg

if TYPE_CHECKING:
    from ..memory import Buffer, MemoryLayout

#: The fill and the outline for each role.
LOOKS = {
    "parameter": ("line", "ink"),
    "activation": ("value-fill", "value"),
    "gradient": ("gradient-fill", "gradient"),
    "optimizer state": ("update-fill", "update"),
    "scratch": ("plain-fill", "line"),
}
MOST_DRAWN = 1500  # The largest so many. Others would be thinner than a line.
_WIDTH, _HEIGHT, _LEFT, _TOP, _GAP = 780, 230, 68, 62, 18


def _panel_width(count: int) -> float:
    return max((_WIDTH - _LEFT) / count - _GAP, 200)


def _drawn(layout: MemoryLayout) -> list[Buffer]:
    return sorted(layout.buffers, key=lambda buffer: -buffer.nbytes)[:MOST_DRAWN]


def ticks(top: int) -> range:
    power = 10 ** max(int(math.log10(top / 2 + 1)), 0)
    return range(0, top + 1, next(step * power for step in (1, 2, 5, 10) if top / (step * power) <= 6))


def _panel(layout: MemoryLayout, x: float, width: float, top: int) -> Iterator[str]:
    moments = max((buffer.dies for buffer in layout.buffers), default=1)
    across, up, bottom = width / moments, _HEIGHT / top, _TOP + _HEIGHT
    yield svg.text(x, 18, printable(layout.title, int(width / 8)), "ink", 13)
    yield svg.text(x, 34, f"needs {bytes_text(layout.peak_bytes)}", "ink", 11)
    yield svg.text(x, 48, f"{bytes_text(layout.lower_bound_bytes)} alive at ▼", "faint", 11)
    yield svg.box(x, bottom - layout.peak_bytes * up, width, layout.peak_bytes * up, "background", "line")
    for each in _drawn(layout):
        height, length = max(each.nbytes * up, 0.4), max((each.dies - each.born) * across, 0.4)
        more = 'stroke-width="0.5"'
        yield svg.box(
            x + each.born * across, bottom - each.offset * up - height, length, height, *LOOKS[each.role], more
        )
    peak = x + (layout.peak_moment + 0.5) * across
    dashed = f'class="line-ink" stroke="{THEME["ink"][0]}" stroke-dasharray="3 3" pointer-events="none"'
    yield f'<path d="M{peak:.1f},{_TOP}V{bottom}" {dashed}/>' + svg.text(peak, _TOP - 1, "▼", "ink", 10, "middle")
    yield svg.text(x + width, bottom + 14, f"time: {counted(moments, layout.unit)} →", "faint", 10, "end")


def _notes(layouts: Sequence[MemoryLayout]) -> Iterator[str]:
    for layout in layouts:
        prefix = f"{layout.title}: " if len(layouts) > 1 else ""
        if layout.outside:
            listed = ", ".join(f"{role} {bytes_text(nbytes)}" for role, nbytes in layout.outside)
            yield f"{prefix}outside the arena: {listed}"
        if len(layout.buffers) > MOST_DRAWN:
            yield f"{prefix}the largest {MOST_DRAWN:,} of {len(layout.buffers):,} buffers are drawn"
    # Each caption counts the calls of a learner's parts so far, so the last repeats the others.
    yield from [layout.caption for layout in layouts if layout.caption][-1:]


def draw(layouts: Sequence[MemoryLayout]) -> str:
    width, top = _panel_width(len(layouts)), max(1, *(layout.peak_bytes for layout in layouts))
    shapes = [
        svg.text(
            _LEFT - 6, _TOP + _HEIGHT * (1 - tick / top) + 3, bytes_text(tick) if tick else "0", "faint", 10, "end"
        )
        for tick in ticks(top)
    ]
    for number, layout in enumerate(layouts):
        shapes += ['<g class="layout">', *_panel(layout, _LEFT + number * (width + _GAP), width, top), "</g>"]
    x, y = float(_LEFT), _TOP + _HEIGHT + 34
    for role, look in LOOKS.items():
        if any(buffer.role == role for layout in layouts for buffer in layout.buffers):
            shapes += [svg.box(x, y - 10, 14, 12, *look), svg.text(x + 19, y, role, "ink", 11)]
            x += 36 + 7.4 * columns(role)
    for note in _notes(layouts):
        y += 16
        shapes.append(svg.text(_LEFT, y, printable(note, 95), "faint", 10))
    return svg.picture(_LEFT + len(layouts) * (width + _GAP), y + 10, shapes)
