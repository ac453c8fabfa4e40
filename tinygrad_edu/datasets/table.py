"""Finds the table in a CSV file: its delimiter, its row of names, and which rows are data."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from .decoding import read_text

DELIMITERS = ",;\t|"
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum(me)?:?|gesamt:?|average:?", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # In the file, from 1: a spreadsheet's row number.
    cells: list[str]


@dataclass(frozen=True)
class Column:
    path: Path
    name: str
    lines: list[int]
    cells: list[str]

    def error(self, index: int, problem: str) -> ValueError:
        cell = self.cells[index] if len(self.cells[index]) < 40 else self.cells[index][:37] + "..."
        return ValueError(f"{self.path}, row {self.lines[index]}, column {self.name!r}: {cell!r} {problem}")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    columns: list[Column]
    notes: list[str]

    def column(self, name: str) -> Column:
        found = [column for column in self.columns if column.name == name]
        found = found or [column for column in self.columns if fold(column.name) == fold(name)]
        if not found:
            raise _no_such_column(self.path, name, [column.name for column in self.columns])
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]


def fold(text: str) -> str:
    """The same for spellings that differ only in case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: Path, known_name: str, encoding: str | None = None) -> Table:
    """`known_name` is one column's name. The row that has it is the header, and whatever is above is a title."""
    text = read_text(path, 250, encoding)
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    delimiter, header = _find_header(path, text, known_name)
    rows = _rows(path, text, delimiter, header.line)
    rows = [row for row in rows if row.line > header.line and row.cells != header.cells]  # Joined files repeat it.
    remarks = [str(row.line) for row in _take_remarks(rows, header)]
    listed = ", ".join(remarks[:10]) + ", ..." * (len(remarks) > 10)
    notes = [f"Left out as a total or a remark: row {listed}."] if remarks else []
    if not rows:
        raise ValueError(f"{path} has no data under the column names in row {header.line}.")
    _check_widths(path, header, rows, delimiter)
    columns, lines = [], [row.line for row in rows]
    for place, name in enumerate(header.cells):
        cells = [row.cells[place] if place < len(row.cells) else "" for row in rows]
        if name:
            columns.append(Column(path, name, lines, cells))
        elif any(cells):  # Usually the row numbers that pandas and R put first.
            notes.append(f"Left out column {place + 1}, which has no name.")
    return Table(path, delimiter, columns, notes)


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _tidy(cells: list[str]) -> list[str]:
    return [cell.translate(INVISIBLE).strip() for cell in cells]


def _find_header(path: Path, text: str, known_name: str) -> tuple[str, Row]:
    lines = [line[:100_000] for line in text.split("\n", 100)[:100]]
    candidates = []
    for delimiter in DELIMITERS:
        for index in range(len(lines)):
            reader = _reader("\n".join(lines[index : index + 10])[:130_000], delimiter)  # A name may have a line break.
            candidates.append((delimiter, Row(index + 1, _tidy(next(reader, [])))))

    def filled(candidate: tuple[str, Row]) -> int:
        return sum(map(bool, candidate[1].cells))

    named = [each for each in candidates if fold(known_name) in map(fold, each[1].cells) and filled(each)]
    if not named:
        raise _no_such_column(path, known_name, max(candidates, key=filled)[1].cells)
    return max(named, key=filled)  # A title may also say the name, but with less beside it.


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
    text = re.sub(rf'(?<=") +(?=[{re.escape(delimiter)}\n]|\Z)', "", text)  # Padding after a closing quote.
    reader, rows, line = _reader(text, delimiter, strict=True), [], first
    try:
        for cells in reader:
            if any(cells := _tidy(cells)):
                rows.append(Row(line, cells))
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {line}: a quotation mark is not closed where its cell ends ({error}). "
            'Inside quotes, write " as "".'
        ) from None
    return rows


def _take_remarks(rows: list[Row], header: Row) -> list[Row]:
    """Removes and returns the comments among the data, and the totals and footnotes under it."""

    def is_footer(row: Row) -> bool:
        said = [cell for cell in row.cells if cell]
        if len(said) == 1 < len(header.cells):
            return re.search(r"[^\W\d_]{2}|```", said[0]) is not None
        # If other rows say "average" too, it is one of the column's values.
        return bool(TOTAL.fullmatch(said[0])) and sum(said[0] in other.cells for other in rows) == 1

    def is_comment(row: Row) -> bool:
        return row.cells[0].startswith("#") and len(row.cells) < len(header.cells)

    remarks = [row for row in rows if is_comment(row)]
    rows[:] = [row for row in rows if not is_comment(row)]
    footers = next((count for count, row in enumerate(reversed(rows)) if not is_footer(row)), 0)
    if 0 < footers <= 10:
        remarks += rows[-footers:]
        del rows[-footers:]
    return remarks


def _check_widths(path: Path, header: Row, rows: list[Row], delimiter: str) -> None:
    """A row with a cell too many or too few has shifted, and nothing says from where."""
    named = max(place for place, name in enumerate(header.cells) if name) + 1
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    for row in rows:
        if any(row.cells[len(header.cells) :]) or (any(row.cells[named:]) and len(row.cells) > usual):
            advice = f"Put quotes around any cell that has a {delimiter!r} in it."
        elif len(row.cells) < named:
            advice = "Mark each missing value with an empty cell."
        else:
            continue
        raise ValueError(
            f"{path}, row {row.line}: there are {len(row.cells)} cells, but row {header.line} names {named} columns. "
            + advice
        )
