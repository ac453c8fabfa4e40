"""The few SVG shapes that pictures are made of. Each has a class, by which a dark theme recolours it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from .. import style
from ..text import escape

SMALLEST = 12  # No text is smaller.


def text(x: float, y: float, words: str, colour: str = "ink", size: float = 12, anchor: str = "start") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}"' + (f' text-anchor="{anchor}"' if anchor != "start" else "")
    look = f'class="{colour}" fill="{style.THEME[colour][0]}" font-size="{max(size, SMALLEST)}"'
    return f"<text {place} {look}>{escape(words, 200)}</text>"


def box(x: float, y: float, width: float, height: float, fill: str, line: str, more: str = "") -> str:
    look = f'class="fill-{fill} line-{line}" fill="{style.THEME[fill][0]}" stroke="{style.THEME[line][0]}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" {look} {more}/>'


def _in_the_dark(drawn: str) -> str:
    """An image's `prefers-color-scheme` is the theme of the page around it. The rules reach nothing outside it."""
    rules = [f".te-picture .paper{{fill:{style.THEME['background'][1]}}}"]
    for name, (_, dark) in style.THEME.items():
        if re.search(rf'["\s](fill-|line-)?{name}["\s]', drawn):
            rules.append(
                f".te-picture :is(text.{name},.fill-{name}){{fill:{dark}}}.te-picture .line-{name}{{stroke:{dark}}}"
            )
    return f"<style>@media (prefers-color-scheme:dark){{{''.join(rules)}}}</style>"


def picture(width: float, height: float, shapes: Iterable[str]) -> str:
    drawn = "".join(shapes)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="te-picture" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="{style.CODE_FONT}">{_in_the_dark(drawn)}'
        f'<rect class="paper" width="100%" height="100%" fill="{style.BACKGROUND}"/>{drawn}</svg>'
    )


def side_by_side(width: float, parts: Sequence[tuple[float, list[str]]]) -> str:
    """Each part is a height, and shapes."""
    placed = (f'<g transform="translate({at * width})">{"".join(shapes)}</g>' for at, (_, shapes) in enumerate(parts))
    return picture(width * len(parts), max(height for height, _ in parts), placed)


def card(lines: list[str]) -> str:
    """A few lines of text, for what cannot be drawn."""
    width = 32 + 12 * style.LETTER_WIDTH * max(map(len, lines))
    return picture(width, 24 + 20 * len(lines), (text(16, 28 + 20 * row, line) for row, line in enumerate(lines)))
