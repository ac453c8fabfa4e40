"""Draws a loop nest: its arrays, shaded in the order of their accesses, and its source with each line's misses."""

from __future__ import annotations

from collections import Counter
from itertools import groupby
from math import isqrt, prod
from typing import TYPE_CHECKING

from .. import style
from ..text import counted, printable
from . import svg

if TYPE_CHECKING:
    from ..loop_nest import LoopNest

WIDTH, _MARGIN, _TALLEST, _SHADES = 520, 12, 170, 12


def columns_of(shape: tuple[int, ...]) -> int:
    """A long vector is wrapped, and further dimensions are stacked."""
    return shape[-1] if len(shape) > 1 else min(prod(shape), max(32, 16 * (isqrt(prod(shape)) // 16)))


def _array(nest: LoopNest, number: int, end: int, is_stepping: bool, x: float, y: float, room: float) -> list[str]:
    array = nest.arrays[number]
    columns = columns_of(array.shape)
    rows = -(-prod(array.shape) // columns)
    cell = min(room / columns, _TALLEST / rows, 18)
    own = [at for at in range(end) if nest.which[at] == number]
    shade = {nest.elements[at]: _SHADES * at // len(nest.which) for at in reversed(own)}
    paths = [""] * _SHADES
    for (row, level), run in groupby(sorted(shade), lambda element: (element // columns, shade[element])):
        for _, together in groupby(enumerate(run), lambda pair: pair[1] - pair[0]):
            first, *others = (element % columns for _, element in together)
            paths[level] += f"M{first} {row}h{1 + len(others)}v1H{first}z"
    look = f'class="fill-value" fill="{style.VALUE}"'
    cells = [f'<path d="{d}" {look} opacity="{0.2 + 0.8 * at / _SHADES:.2f}"/>' for at, d in enumerate(paths) if d]
    shapes = [
        svg.text(x, y - 5, printable(f"{array.name} {'×'.join(map(str, array.shape))}", int(room / 7))),
        svg.box(x, y, columns * cell, rows * cell, "plain-fill", "rule"),
        f'<g transform="translate({x} {y}) scale({cell:.4f})">{"".join(cells)}</g>',
    ]
    if is_stepping and own and own[-1] == end - 1:
        (row, column), side = divmod(nest.elements[end - 1], columns), max(cell, 4)
        shapes.append(svg.box(x + column * cell, y + row * cell, side, side, "chosen", "ink"))
    return shapes


def draw(nest: LoopNest, step: int | None) -> tuple[float, list[str]]:
    """The height and the shapes, after so many accesses or after all."""
    end, across = min(step or len(nest.which), len(nest.which)), min(len(nest.arrays), 3)
    missed, slot = nest.missed()[:end], (WIDTH - _MARGIN) / across
    words = f"{sum(missed):,} of {end:,} accesses miss in {counted(nest.cache_bytes, 'byte')} of cache"
    shapes = [svg.text(_MARGIN, 20, printable(nest.name, 60), size=14), svg.text(_MARGIN, 38, words)]
    for number in range(len(nest.arrays)):
        row, column = divmod(number, across)
        shapes += _array(nest, number, end, bool(step), _MARGIN + column * slot, 66 + row * (_TALLEST + 28), slot - 16)
    y = 56 - (-len(nest.arrays) // across) * (_TALLEST + 28)
    shapes.append(svg.text(_MARGIN, y, "The darker an element, the later it is first reached.", "faint"))
    misses = Counter(line for line, is_missed in zip(nest.lines, missed) if is_missed)
    y += 6
    for number, text in enumerate(nest.source, 1):
        y += 16
        if step and number == nest.lines[end - 1]:
            shapes.append(svg.box(_MARGIN - 4, y - 12, WIDTH - 2 * _MARGIN + 8, 16, "chosen-fill", "chosen-fill"))
        indent = (len(text) - len(text.lstrip())) // 2
        shapes.append(svg.text(_MARGIN + 7.3 * indent, y, printable(text.strip(), 54 - indent)))
        shapes += [svg.text(WIDTH - _MARGIN, y, f"{misses[number]:,} miss", "gradient", anchor="end")] * (
            number in misses
        )
    return y + 12, shapes
