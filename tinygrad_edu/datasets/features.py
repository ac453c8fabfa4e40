"""From columns of numbers and of categories to a model's inputs.

Every mean, spread and list of categories comes from the training rows alone. Otherwise the held-out rows would have
shaped the model's inputs, and would no longer be a fair test.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.exchange import from_numpy
from .split import Examples, Split, hold_out_a_fifth

MOST_CATEGORIES = 100  # Of one column. The rarer ones get no input of their own.

Values = NDArray[Any]


def tabular(
    columns: Iterable[tuple[str, Values]], targets: Values, classes: tuple[str, ...] = (), notes: Iterable[str] = ()
) -> Split:
    """A column is floats, with NaN where one is missing, or else categories."""
    train, test = hold_out_a_fifth(len(targets))
    features: list[tuple[str, Values]] = []
    notes = list(notes)
    for name, values in columns:
        made = list((_standardised if values.dtype.kind == "f" else _one_hot)(name, values, train))
        features += made
        if not made:
            notes.append(f"Left out column {name!r}: its values are all the same, or never repeat.")
        elif values.dtype.kind == "f" and (missing := np.isnan(values).sum()):
            notes.append(f"Filled {missing:,} missing in column {name!r} with its mean.")
    if not features:
        raise ValueError(" ".join(["No column is left to predict the target from.", *notes]))
    targets = targets.astype(np.int64) if classes else targets.astype(np.float32)[:, None]

    def examples(rows: Values) -> Examples:
        inputs = np.stack([values[rows] for _, values in features], 1).astype(np.float32, copy=False)
        return Examples(from_numpy(inputs), from_numpy(targets[rows]))

    return Split(examples(train), examples(test), classes, tuple(name for name, _ in features), tuple(notes))


def _standardised(name: str, values: Values, train: Values) -> Iterator[tuple[str, Values]]:
    """Mean 0 and spread 1. That a value is missing can itself say something, so it gets an input too."""
    missing = np.isnan(values)
    known = values[train][~missing[train]]
    if len(known) and known.min() < known.max():
        yield name, np.where(missing, 0, (values - known.mean()) / known.std()).astype(np.float32)
    if len(known) and missing[train].any():
        yield f"{name} is missing", missing


def _one_hot(name: str, values: Values, train: Values) -> Iterator[tuple[str, Values]]:
    """One input of 0 or 1 for each common category. One seen only once, like a name, could only be memorised."""
    counts = Counter(values[train].tolist())
    common = sorted(value for value, count in counts.most_common(MOST_CATEGORIES) if 1 < count < len(train))
    numbers = {value: number for number, value in enumerate(common)}
    codes = np.array([numbers.get(value, -1) for value in values.tolist()])
    for value, number in numbers.items():
        yield f"{name}={value}", codes == number
