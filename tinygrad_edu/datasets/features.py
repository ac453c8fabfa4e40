"""From columns of numbers and of categories to a model's inputs.

Every mean, spread and list of categories comes from the training rows alone. Otherwise the held-out rows would have
shaped the model's inputs, and would no longer be a fair test.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.exchange import adopt
from .split import Examples, Split, hold_out_a_fifth

FEWEST_ROWS = 10
MOST_CATEGORIES = 1000  # Of one column.
MOST_INPUTS = 250_000_000  # Rows times features: a gigabyte.

Values = NDArray[Any]


def tabular(
    columns: Iterable[tuple[str, Values]],
    targets: Values,
    classes: tuple[str, ...] = (),
    notes: Iterable[str] = (),
    commonest: int | None = None,
) -> Split:
    """A column is floats, with NaN where one is missing, or else categories."""
    train, test = hold_out_a_fifth(len(targets))
    features: list[tuple[str, Values]] = []
    notes, room = list(notes), MOST_INPUTS // len(targets)
    for name, values in columns:
        inputs = (
            _standardised(name, values, train) if values.dtype.kind == "f" else _one_hot(name, values, train, commonest)
        )
        features += (made := list(islice(inputs, room + 1)))
        if len(features) > room:
            raise ValueError(
                f"With column {name!r}, the {len(targets):,} rows pass the limit of {MOST_INPUTS:,} inputs in all. "
                "Use fewer rows, or --ignore a column that has many categories."
            )
        if not made:
            notes.append(f"Left out column {name!r}: its values are all the same, or never repeat.")
        elif values.dtype.kind == "f" and (missing := np.isnan(values).sum()):
            notes.append(f"Filled {missing:,} missing in column {name!r} with its mean.")
    if not features:
        raise ValueError(" ".join(["No column is left to predict the target from.", *notes]))
    targets = targets.astype(np.int64) if classes else _narrowed(targets)[:, None]

    def examples(rows: Values) -> Examples:
        inputs = np.stack([values[rows] for _, values in features], 1).astype(np.float32, copy=False)
        return Examples(adopt(inputs), adopt(targets[rows]))

    return Split(examples(train), examples(test), classes, tuple(name for name, _ in features), tuple(notes))


def _narrowed(targets: Values) -> Values:
    """float32, unless its seven digits would blur the differences, as they do for seconds since 1970."""
    narrow = targets.astype(np.float32)
    return narrow if np.abs(narrow - targets).max() <= 1e-4 * targets.std() else targets


def _standardised(name: str, values: Values, train: Values) -> Iterator[tuple[str, Values]]:
    """Mean 0 and spread 1. That a value is missing can itself say something, so it gets an input too."""
    missing = np.isnan(values)
    known = values[train][~missing[train]]
    if len(known) and known.min() < known.max():
        yield name, np.where(missing, 0, (values - known.mean()) / known.std()).astype(np.float32)
    if len(known) and missing[train].any():
        yield f"{name} is missing", missing


def _one_hot(name: str, values: Values, train: Values, commonest: int | None) -> Iterator[tuple[str, Values]]:
    """One input of 0 or 1 for each category. One seen only once, like a name, could only be memorised."""
    counts = Counter(values[train].tolist())
    common = sorted(value for value, count in counts.most_common(commonest) if 1 < count < len(train))
    if len(common) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(common):,} categories, and the limit is {MOST_CATEGORIES:,}. "
            "Group them into fewer, or --ignore the column."
        )
    numbers = {value: number for number, value in enumerate(common)}
    codes = np.array([numbers.get(value, -1) for value in values.tolist()])
    for value, number in numbers.items():
        yield f"{name}={value}", codes == number
