"""Finds the table in a CSV file: its delimiter, its row of names, and which rows are data."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .decoding import read_text

MEGABYTES, MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 250, 5_000_000, 25_000, 100_000_000
MISSING = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"}
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


class Row(NamedTuple):
    line: int  # In the file, from 1: a spreadsheet's row number.
    cells: list[str]


@dataclass(eq=False)
class Column:
    path: Path
    name: str
    lines: list[int]
    cells: list[str]

    @cached_property
    def distinct(self) -> list[str]:
        """Each value once, but for those that say that there is none."""
        return [cell for cell in dict.fromkeys(self.cells) if cell.lower() not in MISSING]

    def keep(self, lines: list[int], cells: list[str]) -> None:
        self.lines, self.cells = lines, cells
        vars(self).pop("distinct", None)

    def error(self, cell: str, problem: str) -> ValueError:
        line, shown = self.lines[self.cells.index(cell)], cell if len(cell) < 40 else cell[:37] + "..."
        return ValueError(f"{self.path}, row {line}, column {self.name!r}: {shown!r} {problem}")


def fold(text: str) -> str:
    """The same for spellings that differ only in case or spacing."""
    return " ".join(text.casefold().split())


def find(columns: list[Column], name: str) -> Column:
    found = [column for column in columns if column.name == name]
    found = found or [column for column in columns if fold(column.name) == fold(name)]
    if not found:
        raise _no_such_column(columns[0].path, name, [column.name for column in columns])
    if len(found) > 1:
        raise ValueError(f"{found[0].path} has {len(found)} columns named {name!r}. Rename all but one.")
    return found[0]


def read_table(path: Path, known_name: str, encoding: str | None) -> tuple[list[Column], str, list[int]]:
    """The columns, the delimiter, and the rows that were remarks.

    `known_name` is one column's name. The row that has it is the header, and whatever is above is a title.
    """
    text = read_text(path, MEGABYTES, encoding)
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    delimiter, header = _find_header(path, text, known_name)
    height, width = text.count("\n"), len(header.cells)
    if height > MOST_ROWS or width > MOST_COLUMNS or max(height * width, text.count(delimiter)) > MOST_CELLS:
        raise ValueError(
            f"{path} has {height:,} rows of {width:,} columns. The limits are {MOST_ROWS:,} rows, {MOST_COLUMNS:,} "
            f"columns and {MOST_CELLS:,} cells: use a part of it."
        )
    rows = [row for row in _rows(path, text, delimiter, header.line) if row.cells != header.cells]  # Joined files.
    remarks = {row.line for row in rows if row.cells[0].startswith("#") and len(row.cells) < width}
    for row in reversed(rows[-10:]):  # Footnotes: words in the first cell, and nothing beside them.
        if width == 1 or any(row.cells[1:]) or not re.search(r"[^\W\d_]{2}|```", row.cells[0]):
            break
        remarks.add(row.line)
    if not (rows := [row for row in rows if row.line not in remarks]):
        raise ValueError(f"{path} has no data under the column names in row {header.line}.")
    _check_widths(path, header, rows, delimiter)
    lines, cells = [row.line for row in rows], zip(*(row.cells + [""] * (width - len(row.cells)) for row in rows))
    return [Column(path, name, lines, list(its)) for name, its in zip(header.cells, cells)], delimiter, sorted(remarks)


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _tidy(cells: list[str]) -> list[str]:
    return [(cell if cell.isascii() else cell.translate(INVISIBLE)).strip() for cell in cells]


def _find_header(path: Path, text: str, known_name: str) -> tuple[str, Row]:
    lines, named, widest = text[:2_000_000].split("\n", 100)[:100], [], [""]
    for index in range(len(lines)):
        for delimiter in ",;\t|":
            try:  # A name may have a line break.
                cells = _tidy(next(_reader("\n".join(lines[index : index + 10]), delimiter), []))
            except csv.Error:  # With the wrong delimiter, a cell can be longer than `csv` allows.
                continue
            widest = max(widest, cells, key=len)
            if known_name.strip() and fold(known_name) in map(fold, cells):
                named.append((delimiter, Row(index + 1, cells)))
    if not named:
        raise _no_such_column(path, known_name, widest)
    # A title may also say the name, but with less beside it. The first column often has no name.
    return max(named, key=lambda candidate: sum(map(bool, candidate[1].cells[1:])))


def _no_such_column(path: Path, name: str, names: list[str]) -> ValueError:
    close = get_close_matches(name, names, 1)
    listed = ", ".join(repr(each[:40]) for each in names[:30] if each)
    advice = (
        f"Did you mean {close[0]!r}?" if close else "It needs a row of names, parted by commas, semicolons or tabs."
    )
    return ValueError(f"{path} has no column {name!r}. Its columns seem to be: {listed}. {advice}")


def _rows(path: Path, text: str, delimiter: str, first: int) -> list[Row]:
    """The rows from line `first` on that are not empty."""
    text = text.split("\n", first - 1)[-1]
    text = re.sub(rf'" +(?=[{re.escape(delimiter)}\n]|\Z)', '"', text)  # Padding after a closing quote.
    reader, rows, line = _reader(text, delimiter, strict=True), [], first
    try:
        for cells in reader:
            if any(cells := _tidy(cells)):
                rows.append(Row(line, cells))
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {line}: a quotation mark is not closed where its cell ends, or the cell is too long "
            f'({error}). Inside quotes, write " as "".'
        ) from None
    return rows


def _check_widths(path: Path, header: Row, rows: list[Row], delimiter: str) -> None:
    """A row with a cell too many or too few has shifted, and nothing says from where."""
    named = max(place for place, name in enumerate(header.cells) if name) + 1
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    for row in rows:
        if any(row.cells[len(header.cells) :]) or (any(row.cells[named:]) and len(row.cells) > usual):
            advice = f"Name every column, and put quotes around any cell that has a {delimiter!r} in it."
        elif len(row.cells) < named:
            advice = "Mark each missing value with an empty cell."
        else:
            continue
        raise ValueError(
            f"{path}, row {row.line}: there are {len(row.cells)} cells, but row {header.line} names {named} columns. "
            + advice
        )
