"""Puts pictures on slides of 1280 x 720. In a series, every picture has the same place and scale."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from .. import style
from ..text import printable
from . import svg

WIDTH, HEIGHT, MARGIN = 1280, 720, 24
_TITLE, _NOTE, _MOST_NOTES, _MOST_ZOOM = 26, 20, 7, 2.2


class Frame(NamedTuple):
    picture: str
    title: str = ""
    notes: Sequence[str] = ()  # Lines of code.


def size_of(picture: str) -> tuple[float, float]:
    width, height = re.findall(r'viewBox="0 0 (\S+) (\S+)"', picture)[0]
    return float(width), float(height)


def shapes_of(picture: str) -> str:
    """Without its rules for a dark theme: a slide looks the same wherever it is shown."""
    return re.sub(r"^<svg[^>]*>(<style>.*?</style>)?|</svg>$", "", picture)


def _wrapped(notes: Sequence[str], width: float, most: int) -> list[str]:
    letters = int(width / (_NOTE * style.LETTER_WIDTH))
    lines = [part for line in notes for part in textwrap.wrap(line, letters, subsequent_indent="    ")]
    return lines if len(lines) <= most else [*lines[: most - 1], f"… and {len(lines) - most + 1} more lines"]


def room_above(notes: Sequence[Sequence[str]], has_title: bool) -> tuple[float, float]:
    """For a picture that has the longest of these notes below it."""
    rows = max(len(_wrapped(each, WIDTH - 2 * MARGIN, _MOST_NOTES)) for each in notes)
    return WIDTH - 2 * MARGIN, HEIGHT - 2 * MARGIN - 44 * has_title - (1.35 * _NOTE * rows + 12) * bool(rows)


def slides(frames: Sequence[Frame], notes_beside: bool = False) -> list[str]:
    width, height = map(max, zip(*(size_of(frame.picture) for frame in frames)))
    has_title = any(frame.title for frame in frames)
    is_beside = notes_beside and width < 1.3 * height and any(frame.notes for frame in frames)
    across, down = room_above([() if is_beside else frame.notes for frame in frames], has_title)
    scale = min(across / width, down / height, _MOST_ZOOM)
    top = MARGIN + 44 * has_title
    x, y = MARGIN + (0 if is_beside else (across - width * scale) / 2), top + (down - height * scale) / 2
    left, first = (x + width * scale + MARGIN, top + 60) if is_beside else (MARGIN, top + down + 12 + _NOTE)

    def slide(frame: Frame) -> str:
        shapes = [
            f'<rect width="100%" height="100%" fill="{style.BACKGROUND}"/>',
            f'<svg x="{x:.1f}" y="{y:.1f}" width="{width * scale:.1f}" height="{height * scale:.1f}" '
            f'viewBox="0 0 {width} {height}">{shapes_of(frame.picture)}</svg>',
            svg.text(MARGIN, MARGIN + _TITLE, printable(frame.title, 77), size=_TITLE),
        ]
        for row, line in enumerate(_wrapped(frame.notes, WIDTH - MARGIN - left, 20 if is_beside else _MOST_NOTES)):
            start = left + (len(line) - len(line.lstrip())) * _NOTE * style.LETTER_WIDTH
            colour = "faint" if line.startswith("#") else "gradient"
            shapes.append(svg.text(start, first + 1.35 * _NOTE * row, line.strip(), colour, _NOTE))
        size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{style.CODE_FONT}">{"".join(shapes)}</svg>'

    return list(map(slide, frames))
