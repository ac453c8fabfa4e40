"""The record of how a tensor lies over its storage, and its picture."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import style
from .record import Record
from .text import escape, format_numbers

MOST_ROWS, MOST_COLUMNS, MOST_MATRICES, MOST_CELLS = 8, 12, 4, 96
_WIDTH, _HEIGHT, _PER_LINE = 52, 36, 12


def shown_indices(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The elements that the picture has room for."""
    matrices = itertools.islice(itertools.product(*(range(min(n, MOST_MATRICES)) for n in shape[:-2])), MOST_MATRICES)
    limits = (MOST_ROWS, MOST_COLUMNS)[2 - len(shape[-2:]) :]
    for matrix in matrices:
        for cell in itertools.product(*(range(min(n, limit)) for n, limit in zip(shape[-2:], limits))):
            yield matrix + cell


@dataclass(frozen=True, repr=False)
class Strides(Record):
    """A tensor's cells above the storage that they are read from. Large tensors show their first cells."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage_size: int  # In elements.
    cells: tuple[tuple[tuple[int, ...], int, Any], ...]  # Index, place in the storage, and value.
    storage_start: int
    storage: tuple[Any, ...]  # The values from `storage_start` on.

    def __repr__(self) -> str:
        return f"shape {self.shape}, strides {self.strides}, offset {self.offset}, in a storage of {self.storage_size}"

    def to_dot(self) -> str:
        places = "|".join(
            f"<p{at}>{format_numbers(value)}" for at, value in enumerate(self.storage, self.storage_start)
        )
        lines = ["digraph {", "node [shape=record]", f'storage [label="{places}"]']
        for number, (index, place, _) in enumerate(self.cells):
            lines.append(f'cell{number} [label="{list(index)}"]')
            if place - self.storage_start < len(self.storage):
                lines.append(f"cell{number} -> storage:p{place}")
        return "\n".join([*lines, "}"])

    def to_svg(self) -> str:
        parts: list[str] = []

        def text(
            x: float, y: float, words: str, colour: str = style.INK, size: int = 13, anchor: str = "start"
        ) -> None:
            attributes = f'x="{x}" y="{y}" fill="{colour}" font-size="{size}" text-anchor="{anchor}"'
            parts.append(f"<text {attributes}>{escape(words, 120)}</text>")

        def cell(x: int, y: int, value: Any, note: str, used: bool) -> None:
            fill, line = (style.VALUE_FILL, style.VALUE) if used else (style.PLAIN_FILL, style.LINE)
            box = f'x="{x}" y="{y}" width="{_WIDTH - 3}" height="{_HEIGHT - 3}"'
            parts.append(f'<rect {box} rx="3" fill="{fill}" stroke="{line}"/>')
            number = format_numbers(value)
            size = min(13, 84 // len(number))
            text(x + _WIDTH / 2 - 1.5, y + 15, number, style.INK if used else style.FAINT, size, "middle")
            text(x + _WIDTH / 2 - 1.5, y + 28, note, style.VALUE if used else style.FAINT, 10, "middle")

        text(12, 22, f"tensor: shape {self.shape}, strides {self.strides}, offset {self.offset}")
        y = 32
        for matrix, group in itertools.groupby(self.cells, key=lambda each: each[0][:-2]):
            if matrix:
                text(12, y + 10, f"[{', '.join(map(str, matrix))}, :, :]", style.FAINT, 11)
                y += 16
            for index, place, value in group:
                row, column = (0, 0, *index)[-2:]
                cell(12 + column * _WIDTH, y + row * _HEIGHT, value, f"@{place}", True)
            y += (row + 1) * _HEIGHT + 4

        uses = Counter(place for _, place, _ in self.cells)
        whole = len(self.storage) == self.storage_size
        text(12, y + 18, f"storage: {self.storage_size} elements" + ("" if whole else f", {len(self.storage)} shown"))
        y += 28
        for number, value in enumerate(self.storage):
            place = self.storage_start + number
            note = f"@{place}" + (f" ×{uses[place]}" if uses[place] > 1 else "")
            cell(12 + number % _PER_LINE * _WIDTH, y + number // _PER_LINE * _HEIGHT, value, note, place in uses)
        height = y + -(-len(self.storage) // _PER_LINE) * _HEIGHT + 8
        width = 21 + _PER_LINE * _WIDTH
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'font-family="{style.FONT}"><rect width="100%" height="100%" fill="{style.BACKGROUND}"/>'
            f"{''.join(parts)}</svg>"
        )
