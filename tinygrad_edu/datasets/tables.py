"""The user's own table, with one column to predict from the others. What could be read in two ways is an error."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from functools import partial
from itertools import compress, takewhile
from pathlib import Path
from typing import Literal

import numpy as np

from . import cells
from .features import FEWEST_ROWS, MOST_CATEGORIES, Values, tabular
from .split import Split
from .table import MISSING, Column, find, read_table

MOST_NUMBERED_CLASSES = 10
MARKS = {"point": ".", "comma": ","}
NAMELESS = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # With what pandas and R then call such a column.
ROW_NUMBER = re.compile(r"(?i:id|index|level_0|rownames)|X(\.\d)?")
TOTAL = re.compile(r"\b(grand |sub-?)?(totals?|sum(me)?|gesamt|average|mean)\b:?( \(.*\))?", re.IGNORECASE)
_equal = partial(math.isclose, rel_tol=1e-3)  # A total is often rounded.


def csv(
    path: str | os.PathLike[str],
    target: str,
    *,
    ignore: str | Iterable[str] = (),
    categories: str | Iterable[str] = (),
    missing: str | Iterable[str] = (),
    predict: Literal["class", "number"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    encoding: str | None = None,
) -> Split:
    """A CSV file, with a fifth of its rows held out. Numbers and dates are standardised, and text becomes one-hot.

    Unless `predict` says otherwise, `target` is a class if it is text or has at most ten different whole numbers.
    `categories` are columns to take exactly as written, and `missing` are cells to take as empty. Where a file needs
    one of these, or `decimal` or `dates`, an error says so. The result's `notes` say what was left out.
    """
    if predict not in ("class", "number", None) or decimal not in (*MARKS, None) or dates not in (*cells.ORDERS, None):
        raise ValueError(
            'predict is "class" or "number", decimal "point" or "comma", and dates "dmy", "mdy" or "ymd"; '
            f"not {predict!r}, {decimal!r}, {dates!r}."
        )
    columns, delimiter, remarks = read_table(Path(path).expanduser(), target, encoding)
    wanted = find(columns, target)
    ignored, as_written = ([find(columns, name) for name in _listed(names)] for names in (ignore, categories))
    for column in columns if (blanks := _listed(missing)) else ():
        column.keep(column.lines, ["" if cell in blanks else cell for cell in column.cells])
    numeric = wanted not in as_written and (predict == "number" or cells.kind_of(wanted) == "numbers")
    notes = _keep_examples(columns, wanted, numeric, remarks)

    kinds = {wanted: "numbers" if numeric else "categories"}
    for place, column in enumerate(columns, 1):
        if column is wanted or column in ignored or not (column.name or column.distinct):
            continue
        counts = ROW_NUMBER.fullmatch(column.name) and len(set(filter(str.isdecimal, column.cells))) == len(
            column.cells
        )
        if counts or NAMELESS.fullmatch(column.name):  # In a sorted file, a row's number gives its target away.
            notes.append(f"Left out column {place}, {column.name!r}: it has no name, or only numbers the rows.")
        else:
            kinds[column] = "categories" if column in as_written else cells.kind_of(column)
    amounts = [column for column in kinds if kinds[column] == "numbers"]
    marks = dict.fromkeys(amounts, MARKS[decimal]) if decimal else cells.marks_of(amounts, delimiter)

    def read(column: Column) -> Values:
        if column in marks:
            return cells.numbers(column, marks[column])
        if kinds[column] == "dates":
            return cells.dates(column, dates)
        return np.array(column.cells, object) if column in as_written else cells.categories(column)

    if wanted not in as_written and (odd := next((cell for cell in wanted.cells if cell.lower() in MISSING), None)):
        raise wanted.error(odd, f"could be a class, or none. Say --categories {wanted.name!r} or --missing {odd!r}.")
    targets, classes = _targets(wanted, read(wanted), predict)
    del kinds[wanted]
    worded = [repr(column.name) for column in kinds if kinds[column] == "categories"]
    notes += [f"Read as categories, not amounts: {', '.join(worded)}."] if worded else []
    return tabular(((column.name, read(column)) for column in kinds), targets, classes, notes)


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _keep_examples(columns: list[Column], target: Column, numeric: bool, remarks: list[int]) -> list[str]:
    """Takes out the rows of totals and those with no target, and returns notes on them."""
    remarks = sorted(remarks + [target.lines[row] for row in _totals(columns, target.cells if numeric else [])])
    empty = [
        line for line, cell in zip(target.lines, target.cells) if not cell or (numeric and cell.lower() in MISSING)
    ]
    keep = np.isin(target.lines, remarks + empty, invert=True).tolist()
    if sum(keep) < FEWEST_ROWS:
        raise ValueError(
            f"{target.path} has {sum(keep)} rows with a value for {target.name!r}, and needs {FEWEST_ROWS}."
        )
    lines = list(compress(target.lines, keep))
    for column in columns:
        column.keep(lines, list(compress(column.cells, keep)))
    listed = ", ".join(map(str, remarks[:10])) + (", ..." if len(remarks) > 10 else "")
    notes = [f"Left out as a total or a remark: row {listed}."] if remarks else []
    return notes + [f"Left out {len(empty):,} with no {target.name!r}, starting at row {line}." for line in empty[:1]]


def _totals(columns: list[Column], amounts: list[str]) -> set[int]:
    """Rows that sum up others. A word alone does not show it: "Total Recall" is a film, and "average" a rating."""
    rows = zip(*(column.cells for column in columns))
    labels = [next((cell for cell in row if cell and not cell.isdecimal()), "") for row in rows]
    upwards = reversed(range(len(labels)))
    found = set(takewhile(lambda row: TOTAL.fullmatch(labels[row]) and labels.count(labels[row]) == 1, upwards))
    worded = [row for row, label in enumerate(labels) if TOTAL.search(label)]
    for mark in ".," if amounts else "":
        values, ends = np.array([(cells.amount(cell, mark) or [0.0])[0] for cell in amounts]).clip(-1e99, 1e99), [-1]
        for row in worded:  # A subtotal is the sum since the last one, and so is every row that has its label.
            ends += [row] if values[row] and _equal(values[row], values[ends[-1] + 1 : row].sum()) else []
        ordinary = {labels[row] for row in set(worded) - {*ends, len(labels) - 1}}
        found |= {row for row in ends[1:] if labels[row] not in ordinary}
        for row in (0, len(values) - 1):  # At an end: a mean with a word for it, or a sum that is far above the rest.
            rest = np.delete(values, [row, *found])
            is_mean = row in worded and labels[row] not in ordinary and _equal(values[row] * len(rest), rest.sum())
            is_sum = _equal(values[row], rest.sum()) and abs(values[row]) > 4 * abs(rest).max(initial=0)
            found |= {row} if is_mean or is_sum else set()
    return found


def _targets(column: Column, values: Values, predict: str | None) -> tuple[Values, tuple[str, ...]]:
    kinds, first, numbers = np.unique(values, return_index=True, return_inverse=True)
    if values.dtype.kind == "f":
        whole = (kinds == kinds.round()).all()
        as_number = predict == "number" or (predict is None and not (whole and len(kinds) <= MOST_NUMBERED_CLASSES))
        if abs(kinds).max() >= 2**53 or not (as_number or whole):  # Past 16 digits; or classes such as 3.1 and 3.10.
            for cell in (cell for cell, kind in zip(column.cells, numbers) if cell != column.cells[first[kind]]):
                raise column.error(cell, "differs from another target, but not as a number. Read it as --categories.")
        if as_number and len(kinds) > 1:
            return values, ()
    if len(kinds) == 1:
        raise column.error(column.cells[0], "is the target in every row, so there is nothing to learn.")
    if len(kinds) > (most := MOST_CATEGORIES if predict else min(len(values) // 2, MOST_CATEGORIES)):
        problem = f"is one of {len(kinds):,} targets: too many classes, past {most:,}. Say --predict number or class."
        raise column.error(column.cells[0], problem)
    return numbers, tuple(kind if isinstance(kind, str) else f"{kind:.16g}" for kind in kinds)
