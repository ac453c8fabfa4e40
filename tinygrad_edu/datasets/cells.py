"""From a column's cells to numbers. The whole column must fit one way of writing them, and only one."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Column, fold

ORDERS = ("ymd", "dmy", "mdy")
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
CURRENCY = r"[A-Z]{0,2}[$¢£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|kr\.?|zł"
AMOUNT = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>{CURRENCY}|) ?(?P<digits>[+-]?[.,]?\d[\d.,' ]*?(?:[eE][+-]?\d+)?)"
    rf"(?P<minus>-(?!\w)|) ?(?P<after>%|{CURRENCY}|(?!st|nd|rd|th)°?[^\W\d_]+(?:/\w+)?|)"
)
DIGITS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}' ]\d\d)*([{other}' ]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}
DATE = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})[-/. ]+(\d\d?|[A-Za-z]{3,9})[-/., ]+(\d{1,4})(?:(?:T|,? +)(\d.*))?")
LIST = re.compile(r"\d+(,[1-9]\d*)?")  # As `1,2` might be, and `1,05` or `-1,2` is not.
LARGEST = float(np.finfo(np.float32).max)
TYPED = str.maketrans("−–’．\xa0\u202f\u2009", "--'.   ")
WAYS_OUT = "Correct it, name it as --missing, --ignore the column, or read the column as --categories."


def amount(cell: str, mark: str) -> tuple[float, str] | None:
    """The value and unit of `-1,234.50`, `(12)`, `$3` or `45%`, if `mark` is the decimal mark. None if it has none."""
    if cell.removeprefix("-").replace(mark, "", 1).isdecimal():  # Nearly every cell, so these take a short cut.
        return float(cell.replace(",", ".")), ""
    cell = cell.translate(TYPED).removeprefix("'").removeprefix("=").strip('"')  # A spreadsheet's marks for text.
    if re.fullmatch(r"[+-]?inf(inity)?", cell, re.IGNORECASE):
        return float(cell), ""
    in_brackets = cell.startswith("(") and cell.endswith(")")  # An accountant's minus.
    parts = AMOUNT.fullmatch(cell[1:-1] if in_brackets else cell) if len(cell) < 60 else None
    if not parts or not DIGITS[mark].fullmatch(parts["digits"]):
        return None
    value = float(re.sub(rf"[^\deE+\-{mark}]", "", parts["digits"]).replace(",", "."))
    sign, unit = -1 if in_brackets or "-" in (parts["sign"], parts["minus"]) else 1, parts["before"] + parts["after"]
    return sign * value / (100 if unit == "%" else 1), unit


def date(cell: str, order: str) -> float | None:
    """Days since 1970, if its parts are in that order. None if it is no date."""
    if not (parts := DATE.fullmatch(cell)):
        return None
    if parts[1].isalpha() or parts[2].isalpha() or len(parts[1]) == 4:  # Such a date shows its own order.
        order = "mdy" if parts[1].isalpha() else "ymd" if len(parts[1]) == 4 else "dmy"
    year, month, day = (parts[order.index(letter) + 1] for letter in "ymd")
    clock = (parts[4] or "0:00").upper().removesuffix(" UTC")
    try:
        if clock.endswith("M"):
            clock = (
                f"{datetime.strptime(clock.replace(' ', ''), '%I:%M' + ':%S' * (clock.count(':') - 1) + '%p'):%H:%M:%S}"
            )
        year = year if len(year) == 4 else str(datetime.strptime(year, "%y").year)
        month = month if month.isdigit() else str([name.startswith(month.lower()) for name in MONTHS].index(True) + 1)
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{'0' if clock[1:2] == ':' else ''}{clock}")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400


def kind_of(column: Column) -> str:
    """What half or more of its different cells are, judged on a thousand of them."""
    some = column.distinct[:: len(column.distinct) // 1000 + 1]
    for kind, parse, ways in (("numbers", amount, ".,"), ("dates", date, ORDERS)):
        if sum(any(parse(cell, way) is not None for way in ways) for cell in some) >= len(some) / 2 > 0:
            return kind
    return "categories"


def marks_of(columns: list[Column], delimiter: str) -> dict[Column, str]:
    """The decimal marks that each column could have. A file has one: `2.5` and `1,234.5` show it, `1.234` does not."""

    def shown_by(column: Column) -> str | None:
        marked = [cell for cell in column.distinct if "." in cell or "," in cell]
        readings = [(amount(cell, "."), amount(cell, ",")) for cell in marked[:: len(marked) // 1000 + 1]]
        return mode(["." if point else "," for point, comma in readings if bool(point) != bool(comma)] or [None])

    shown = {column: shown_by(column) for column in columns}
    commas = [cell for column in columns if shown[column] == "," for cell in column.distinct]
    if commas and ("." in shown.values() or (delimiter != ";" and all(map(LIST.fullmatch, commas)))):
        column = next(column for column in columns if shown[column] == ",")
        cell = next(cell for cell in column.distinct if "," in cell)
        raise column.error(cell, "could be a number or a list. Say --decimal comma, or read it as --categories.")

    def likely(column: Column) -> str:
        points = "." in shown.values() or (delimiter == "," and "," not in "".join(column.distinct))
        mark = "," if commas else "." if points else ""
        marked = [cell for cell in column.distinct if mark in cell]
        # Beside `950`, or with a currency, `1.000` may well be a thousand, whatever other columns have.
        doubt = marked and (len(marked) < len(set(column.distinct) - {"0"}) or re.search(CURRENCY, marked[0]))
        return mark if mark and not doubt else ".,"

    return {column: shown[column] or likely(column) for column in columns}


def numbers(column: Column, marks: str) -> NDArray[np.float64]:
    """NaN where a value is missing."""
    unclear = "could have a decimal mark or a thousands mark. Say which with --decimal point or --decimal comma."
    reading = _only(
        column, [{cell: amount(cell, mark) for cell in column.distinct} for mark in marks], "number", unclear
    )
    units: dict[str, str] = {}
    for cell, (value, unit) in reading.items():
        if abs(value) > LARGEST:
            raise column.error(cell, "is too large to compute with. Correct it, or name it as --missing.")
        if value and units.setdefault(unit, cell) and len(units) > 1:  # Zero is the same in every unit.
            raise column.error(cell, f"is not in the unit of {next(iter(units.values()))!r}. {WAYS_OUT}")
    return np.array([reading[cell][0] if cell in reading else math.nan for cell in column.cells], np.float64)


def dates(column: Column, given: str | None) -> NDArray[np.float64]:
    given = "ymd" if all(cell[:4].isdigit() for cell in column.distinct) else given
    readings = [{cell: date(cell, order) for cell in column.distinct} for order in ([given] if given else ORDERS)]
    unclear = "could have the day or the month first, or the year. Say which with --dates dmy, mdy or ymd."
    days = _only(column, readings, "date", unclear)
    # Only the differences are kept, so the century does not matter while it is the same for all.
    short = next((cell for cell in days if not re.search(r"(?<![:+\d])\d{4}", cell[:20])), None)
    if short and max(days.values()) - min(days.values()) > 50 * 365:
        raise column.error(short, "could be in either century. Write years with four digits, or --ignore the column.")
    return np.array([days.get(cell, math.nan) for cell in column.cells], np.float64)


def _only(column: Column, readings: list[dict[str, Any]], kind: str, unclear: str) -> dict[str, Any]:
    """Of the ways to read each cell, the one that fits them all."""
    if not (whole := [reading for reading in readings if None not in reading.values()]):
        best = min(readings, key=lambda reading: list(reading.values()).count(None))
        usual = next((f" like {cell!r}" for cell, value in best.items() if value is not None), "")
        raise column.error(next(cell for cell in best if best[cell] is None), f"is not a {kind}{usual}. {WAYS_OUT}")
    if cell := next((cell for other in whole[1:] for cell in other if other[cell] != whole[0][cell]), None):
        raise column.error(cell, unclear)
    return whole[0]


def categories(column: Column) -> NDArray[np.object_]:
    """Spellings that differ only in case are an error: `yes` and `Yes` are one answer, `AA` and `Aa` two genotypes."""
    spellings: dict[str, str] = {}
    for cell in column.distinct:
        if (first := spellings.setdefault(fold(cell), cell)) != cell:
            remedy = f"Spell them alike, or keep them apart with --categories {column.name!r}."
            raise column.error(cell, f"differs from {first!r} only in case or spacing. {remedy}")
    return np.array(column.cells, object)
