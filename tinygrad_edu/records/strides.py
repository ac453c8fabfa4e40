"""The record of how a tensor lies over its storage, and its picture."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .draw import svg
from .record import Record
from .text import counted, format_numbers

MOST_ROWS, MOST_COLUMNS, MOST_MATRICES, MOST_PLACES = 6, 12, 4, 96
_WIDTH, _HEIGHT, _PER_LINE, _MARGIN = 68, 38, 12, 12


def shown_indices(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The elements that the picture has room for."""
    sizes = [min(n, limit) for n, limit in zip(shape[::-1], (MOST_COLUMNS, MOST_ROWS))][::-1]
    matrices = itertools.product(*(range(min(n, MOST_MATRICES)) for n in shape[:-2]))
    for matrix in itertools.islice(matrices, min(MOST_MATRICES, MOST_PLACES // max(math.prod(sizes), 1))):
        for cell in itertools.product(*map(range, sizes)):
            yield matrix + cell


@dataclass(frozen=True, repr=False)
class Strides(Record):
    """A tensor's cells above the storage that they are read from. Large tensors show their first cells."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage_size: int  # In elements.
    cells: tuple[tuple[tuple[int, ...], int, Any], ...]  # Index, place in the storage, and value.
    storage: tuple[tuple[int, Any], ...]  # Place and value: of all if they are few, or else of those in `cells`.
    caption: str = ""

    def __repr__(self) -> str:
        return f"shape {self.shape}, strides {self.strides}, offset {self.offset}, in a storage of {self.storage_size}"

    def to_dot(self) -> str:
        places = "|".join(f"<p{place}>{format_numbers(value)}" for place, value in self.storage)
        lines = ["digraph {", "node [shape=record]", f'storage [label="{places}"]']
        for number, (index, place, _) in enumerate(self.cells):
            lines += [f'cell{number} [label="{list(index)}"]', f"cell{number} -> storage:p{place}"]
        return "\n".join([*lines, "}"])

    def panes(self) -> dict[str, Any]:
        return {"picture": self.to_svg(), "hint": "Point at a cell to see where it lies."}

    def _address(self, index: tuple[int, ...], place: int) -> str:
        terms = "".join(f" + {i} × {stride}" for i, stride in zip(index, self.strides))
        return f"{list(index)} is at {self.offset}{terms} = {place}"

    def to_svg(self) -> str:
        heading = f"tensor: shape {self.shape}, strides {self.strides}, offset {self.offset}"
        if len(self.cells) < math.prod(self.shape):
            heading += f", first {len(self.cells)} cells"
        shapes, y = [svg.text(_MARGIN, 22, heading)], 32
        for matrix, cells in itertools.groupby(self.cells, key=lambda cell: cell[0][:-2]):
            if matrix:
                shapes.append(svg.text(_MARGIN, y + 10, f"[{', '.join(map(str, matrix))}, :, :]", "faint", 11))
                y += 16
            for index, place, value in cells:
                row, column = (0, 0, *index)[-2:]
                shapes.append(_cell(column, y + row * _HEIGHT, place, value, 1, self._address(index, place)))
            y += (row + 1) * _HEIGHT + 4

        uses = Counter(place for _, place, _ in self.cells)
        shown = "" if len(self.storage) == self.storage_size else ", of which those that the cells above read"
        shapes.append(svg.text(_MARGIN, y + 18, f"storage: {counted(self.storage_size, 'element')}{shown}"))
        for number, (place, value) in enumerate(self.storage):
            line, column = divmod(number, _PER_LINE)
            note = f"place {place} is read by {counted(uses[place], 'cell')} above"
            shapes.append(_cell(column, y + 28 + line * _HEIGHT, place, value, uses[place], note))
        y += 36 + -(-len(self.storage) // _PER_LINE) * _HEIGHT
        shapes += [svg.text(_MARGIN, y + 6, self.caption, "faint", 10)] if self.caption else []
        width = max(_PER_LINE * _WIDTH - 3, len(heading) * 7.3) + 2 * _MARGIN
        return svg.picture(width, y + 16 * bool(self.caption), shapes)


def _cell(column: int, y: float, place: int, value: Any, uses: int, note: str) -> str:
    x, number = _MARGIN + column * _WIDTH, format_numbers(value, 3)
    where = f"@{place} ×{uses}" if uses > 1 else f"@{place}"
    fill, line, ink, faint = ("value-fill", "value", "ink", "value") if uses else ("plain-fill", "line", *["faint"] * 2)
    middle = x + (_WIDTH - 3) / 2
    return (
        f'<g class="cell" data-place="{place}"><title>{note}</title>'
        + svg.box(x, y, _WIDTH - 3, _HEIGHT - 3, fill, line, 'rx="3"')
        + svg.text(middle, y + 15, number, ink, 12, "middle")
        + svg.text(middle, y + 30, where, faint, 12, "middle")
        + "</g>"
    )
