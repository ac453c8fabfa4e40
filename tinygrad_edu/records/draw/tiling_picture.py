"""Draws one step of a `Tiling`: the matrices at the top, the buffers below them, and the registers at the bottom.

Each buffer is an <svg> of its own, whose unit is one element.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from .. import style
from ..text import printable
from . import svg

if TYPE_CHECKING:
    from ..tiling import Buffer, Step, Tile, Tiling, Touch

WIDTH = 520
C, REGISTERS = 2, "registers"
_MARGIN, _SLOT, _GAP, _LARGEST_CELL = 12, 154, 16, 14
_TOP, _BUFFER_HEIGHT, _ARROW, _REGISTERS_HEIGHT = 58, 112, 44, 74

#: From the back to the front: what each layer of a buffer shows, its colour, and how solid it is.
LAYERS = {
    "copied": ("value", 0.4),
    "read": ("value", 1),
    "written": ("gradient", 1),
}


class _Place(NamedTuple):
    x: float
    y: float
    width: float
    height: float


def flows(step: Step) -> set[tuple[int | str, int | str]]:
    """From where to where elements go."""
    found: set[tuple[int | str, int | str]] = set()
    for touch in step.touches:
        found |= {(origin.buffer, touch.buffer) for origin in touch.origins if touch.writes}
    passing = {origin for origin, _ in found}
    for touch in step.touches:
        if touch.buffer == C and touch.writes:
            found.add((REGISTERS, C))
        elif not touch.writes and touch.buffer not in passing:
            found.add((touch.buffer, REGISTERS))
    return found


def _rectangles(tiling: Tiling, touches: Iterable[Touch], buffer: int) -> str:
    columns = tiling.buffers[buffer].columns
    cells = {
        (*divmod(touch.start + offset, columns), touch.rows, touch.columns)
        for touch in touches
        if touch.buffer == buffer
        for offset in tiling.patterns[touch.pattern]
        if offset >= 0
    }
    return "".join(f"M{column} {row}h{width}v{height}h-{width}z" for row, column, height, width in sorted(cells))


def _outlines(tiles: Iterable[Tile], buffer: int) -> str:
    return "".join(f"M{t.column} {t.row}h{t.columns}v{t.rows}h-{t.columns}z" for t in tiles if t.buffer == buffer)


def _stroke(name: str, path: str, colour: str, width: float, more: str = "") -> str:
    look = f'fill="none" stroke="{style.THEME[colour][0]}" stroke-width="{width:.3g}"'
    return f'<path class="{name} line-{colour}" d="{path}" {look} {more}/>'


def _buffer(tiling: Tiling, step: Step, number: int, place: _Place) -> str:
    buffer: Buffer = tiling.buffers[number]
    rows, columns, touches = buffer.rows, buffer.columns, step.touches
    paths = {
        "copied": _rectangles(tiling, (origin for touch in touches for origin in touch.origins), number),
        "read": _rectangles(tiling, (touch for touch in touches if not touch.writes), number),
        "written": _rectangles(tiling, (touch for touch in touches if touch.writes), number),
    }
    shapes = [f'<rect class="fill-plain-fill" width="{columns}" height="{rows}" fill="{style.PLAIN_FILL}"/>']
    for name, (colour, opacity) in LAYERS.items():
        look = f'fill="{style.THEME[colour][0]}" opacity="{opacity}"'
        shapes.append(f'<path class="{name} fill-{colour}" d="{paths[name]}" {look}/>')
    mesh = "".join([*(f"M{x} 0v{rows}" for x in range(columns)), *(f"M0 {y}h{columns}" for y in range(rows))])
    cell = min(place.width / columns, place.height / rows)
    pixel, fine = 1 / max(place.width / columns, place.height / rows), cell < 3
    shapes.append(_stroke("mesh", mesh, "background", 0.6 * pixel, 'opacity="0"' if fine else ""))
    shapes.append(_stroke("fixed", _outlines(tiling.tiles, number), "line", pixel))
    shapes += [_stroke("tiles", _outlines(step.tiles, number), "ink", pixel)]
    frame = " ".join(f'{name}="{value:.1f}"' for name, value in place._asdict().items())
    return (
        '<g class="buffer">'
        + svg.text(place.x, place.y - 5, f"{printable(buffer.name, 10)} {rows} × {columns}", size=11)
        + f'<svg {frame} viewBox="0 0 {columns} {rows}" preserveAspectRatio="none">{"".join(shapes)}</svg></g>'
    )


def _places(tiling: Tiling) -> list[_Place]:
    """A buffer stands below the matrix whose elements it holds."""
    cell = min(_SLOT / max(tiling.m, tiling.n, tiling.k), _LARGEST_CELL)
    places = [
        _Place(_MARGIN + at * (_SLOT + _GAP), _TOP, matrix.columns * cell, matrix.rows * cell)
        for at, matrix in enumerate(tiling.buffers[:3])
    ]
    origins = {target: origin for step in tiling.steps for origin, target in sorted(flows(step), key=str)}
    bottoms = [_TOP + _SLOT] * 2
    for number, buffer in enumerate(tiling.buffers[3:], 3):
        side = int(origins[number] == 1) if number in origins else bottoms.index(min(bottoms))
        width, height = min(_SLOT, 7 * buffer.columns), min(_BUFFER_HEIGHT, 7 * buffer.rows)
        places.append(_Place(places[side].x, bottoms[side] + _ARROW, width, height))
        bottoms[side] += _ARROW + height
    return places


def _arrows(tiling: Tiling, step: Step, places: list[_Place], floor: float) -> Iterable[str]:
    """One that does not stop at the buffer below passes to the right of it."""
    for origin, target in sorted({flow for each in tiling.steps for flow in flows(each)}, key=str):
        start, end = (places[at] if isinstance(at, int) else None for at in (origin, target))
        upper = start or end
        assert upper
        top = _TOP + _SLOT + 4 if upper.y == _TOP else upper.y + upper.height + 4
        bottom = end.y - 18 if start and end else floor - 4
        passes = not end and any(place.x == upper.x and place.y > upper.y for place in places)
        x = upper.x + (_SLOT + 7 if passes else 12)
        tail, tip, back = (top, bottom, -6) if start else (bottom, top, 6)
        path = f"M{x:.1f} {tail:.1f}V{tip:.1f}m-4 {back}l4 {-back}l4 {back}"
        shown = f'opacity="{1 if (origin, target) in flows(step) else 0.15}"'
        yield _stroke("arrow", path, "gradient" if end else "value", 2, shown)


def draw(tiling: Tiling, at: int, title: str, notes: list[tuple[str, str]]) -> tuple[float, list[str]]:
    """The height, and the shapes. `notes` are lines of text for the bottom, each with its colour."""
    step, places = tiling.steps[at], _places(tiling)
    floor = max(_TOP + _SLOT, *(place.y + place.height for place in places)) + 30
    headings: dict[str, tuple[float, float]] = {}
    for buffer, place in zip(tiling.buffers, places):
        headings.setdefault(buffer.memory, (place.x + 24 * (place.y > _TOP), place.y - 20))
    shapes = [
        svg.text(_MARGIN, 20, printable(title, 60)),
        *(_buffer(tiling, step, number, place) for number, place in enumerate(places)),
        *_arrows(tiling, step, places, floor),
        *(svg.text(x, y, memory, "faint", 10) for memory, (x, y) in headings.items()),
        svg.box(_MARGIN, floor, WIDTH - 2 * _MARGIN, _REGISTERS_HEIGHT, "background", "line", 'rx="4"'),
        f'<g class="registers" transform="translate({_MARGIN + 8} {floor:.1f})">',
        svg.text(0, 16, f"registers: each {tiling.levels[-1].name} keeps the accumulators of", "faint", 11),
        svg.text(0, 32, f"a register tile of {tiling.levels[-1].rows} × {tiling.levels[-1].columns} in C", "faint", 11),
        svg.text(0, 60, printable(f"step {at + 1} of {len(tiling.steps)}: {step.words}", 64), size=11),
        "</g>",
    ]
    y = floor + _REGISTERS_HEIGHT + 4
    for words, colour in notes:
        shapes.append(svg.text(_MARGIN, y := y + 15, printable(words, 68), colour, 10.5))
    return y + 8, shapes
