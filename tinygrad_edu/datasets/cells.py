"""From a column's cells to numbers, whichever way its numbers or dates are written."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from .table import Column, fold

MISSING = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "<na>", "\\n"}
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|kr\.?|zł)"
DRESSED = re.compile(rf"([+-]?) ?{CURRENCY}? ?([+-]?[\d.,][\d.,' ]*?(?:[eE][+-]?\d+)?)(-?) ?(%?){CURRENCY}?")
PLAIN = re.compile(r"[+-]?\d+(?:([.,])(\d+))?")
DIGITS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}' ]\d\d)*([{other}' ]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}
NUMERIC_DATE = re.compile(r"(\d{1,4})[-/.] ?(\d\d?)[-/.] ?(\d{1,4})(?:,? +(.+))?")
NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")

Parser = Callable[[str], float | None]


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def number(cell: str, mark: str) -> float | None:
    """What `-1,234.50`, `(12)`, `$3` or `45%` is worth if `mark` is the decimal mark. None if it is no number."""
    if plain := PLAIN.fullmatch(cell):  # Nearly every cell, so these take a short cut.
        if plain[1] in (None, mark):
            return float(cell.replace(",", "."))
        if len(plain[2]) != 3:
            return None
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").replace("’", "'")
    cell = cell.removeprefix("'").removeprefix("=").strip('"')  # Two ways to make a spreadsheet keep it as text.
    if cell.lower().lstrip("+-") in ("inf", "infinity"):
        return float(cell) if len(cell) - len(cell.lstrip("+-")) < 2 else None
    in_brackets = cell.startswith("(") and cell.endswith(")")  # An accountant's minus.
    parts = DRESSED.fullmatch(cell[1:-1] if in_brackets else cell) if len(cell) < 60 else None
    if not parts or not DIGITS[mark].fullmatch(parts[2]):
        return None
    try:
        value = float(re.sub(rf"[^\deE+\-{mark}]", "", parts[2]).replace(",", "."))
    except ValueError:
        return None
    return (-value if in_brackets or "-" in (parts[1], parts[3]) else value) / (100 if parts[4] else 1)


def date(cell: str, day_first: bool) -> float | None:
    """Days since 1970. None if it is no date."""
    try:
        if re.match(r"\d{4}-\d\d-\d\d", cell):
            moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
        elif parts := NUMERIC_DATE.fullmatch(cell):
            first, second, third, time = parts.groups()
            order = "%Y %m %d" if len(first) == 4 else "%d %m " if day_first else "%m %d "
            order += "" if len(first) == 4 else "%Y" if len(third) == 4 else "%y"
            moment = _moment(f"{first} {second} {third}", time, [order])
        elif parts := re.fullmatch(r"(\w+)[-. ]+(\w+)[-,. ]+(\d{4}|\d\d)(?:,? +(.+))?", cell):
            moment = _moment(" ".join(parts.groups()[:3]), parts[4], NAMED_MONTH)
        else:
            return None
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)) / timedelta(days=1)


def _moment(day: str, time: str | None, formats: Iterable[str]) -> datetime:
    for day_format in formats:
        for time_format in TIMES if time else [""]:
            try:
                return datetime.strptime(f"{day} {time or ''}", f"{day_format} {time_format}")
            except ValueError:
                continue
    raise ValueError(day)


def _distinct(column: Column) -> list[str]:
    return [cell for cell in dict.fromkeys(column.cells) if not is_missing(cell)]


def _mostly(column: Column, first: Parser, second: Parser) -> bool:
    """Judged on a thousand cells, spread over the column."""
    cells = [cell for cell in column.cells if not is_missing(cell)]
    some = cells[:: len(cells) // 1000 + 1]
    return sum(first(cell) is not None or second(cell) is not None for cell in some) > len(some) / 2


def _with_point(cell: str) -> float | None:
    return number(cell, ".")


def _with_comma(cell: str) -> float | None:
    return number(cell, ",")


def _day_first(cell: str) -> float | None:
    return date(cell, True)


def _month_first(cell: str) -> float | None:
    return date(cell, False)


def holds_numbers(column: Column) -> bool:
    return _mostly(column, _with_point, _with_comma)


def holds_dates(column: Column) -> bool:
    return _mostly(column, _day_first, _month_first)


def marks_shown(column: Column) -> set[str]:
    """The decimal marks that some cell proves: `2.5` and `1,234.5` do, `1.234` does not."""
    readings = ((_with_point(cell), _with_comma(cell)) for cell in _distinct(column) if not cell.isdigit())
    return {"," if point is None else "." for point, comma in readings if (point is None) != (comma is None)}


def numbers(column: Column, marks: set[str], delimiter: str) -> NDArray[np.float64]:
    """NaN where a value is missing. `marks` are the decimal marks that the user or the file vouches for."""
    if not marks and delimiter == "," and not any("," in cell for cell in column.cells):
        marks = {"."}  # Commas part the cells, and no cell has one.
    parsers = [parser for mark, parser in ((".", _with_point), (",", _with_comma)) if mark in (marks or ".,")]
    ambiguous = "could have a decimal mark or a thousands mark. Say which with --decimal point or --decimal comma."
    values = _read(column, parsers, "number", ambiguous)
    if len(huge := np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)):
        raise column.error(huge[0], "is too large to compute with. Correct it, or leave the cell empty.")
    return values


def dates(column: Column) -> NDArray[np.float64]:
    ambiguous = "could have the day or the month first. Write dates as 2024-12-31, or --ignore the column."
    return _read(column, [_day_first, _month_first], "date", ambiguous)


def _read(column: Column, parsers: Iterable[Parser], kind: str, ambiguous: str) -> NDArray[np.float64]:
    """Reads the whole column in each way. It must work in one of them, or give the same in both."""
    cells = _distinct(column)
    readings = [{cell: parser(cell) for cell in cells} for parser in parsers]
    whole = [reading for reading in readings if None not in reading.values()]
    if not whole:
        best = min(readings, key=lambda reading: sum(value is None for value in reading.values()))
        odd = next(cell for cell, value in best.items() if value is None)
        usual = next((f" like {cell!r}" for cell, value in best.items() if value is not None), "")
        raise column.error(
            column.cells.index(odd),
            f"is not a {kind}{usual}. Correct it, leave the cell empty, or --ignore the column.",
        )
    if unclear := next((cell for cell in cells if whole[0][cell] != whole[-1][cell]), None):
        raise column.error(column.cells.index(unclear), ambiguous)
    return np.array([whole[0].get(cell, math.nan) for cell in column.cells], np.float64)


def categories(column: Column) -> NDArray[np.object_]:
    """Spellings that differ only in case or spacing become the first of them. An empty cell is a category too."""
    spellings: dict[str, str] = {}
    named = {cell: spellings.setdefault(fold(cell), cell) for cell in dict.fromkeys(column.cells)}
    return np.array([named[cell] for cell in column.cells], object)
