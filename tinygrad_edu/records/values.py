"""The one number that stands for a gradient, and how an edge shows it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.table import replaceable

from . import style
from .text import format_numbers


class Level(NamedTuple):
    label: str
    below: float
    colour: str
    width: float
    dashes: str


#: How an edge shows the size of its gradient. The scale is fixed, so that two pictures can be compared.
LEVELS = (
    Level("0", math.ulp(0), style.LINE, 1, "1 3"),
    Level("<1e-8", 1e-8, "#2f6fd0", 1, "5 3"),
    Level("<1e-5", 1e-5, "#4d9be6", 1.7, ""),
    Level("<0.01", 1e-2, "#a99d72", 2.5, ""),
    Level("<10", 1e1, "#e6a23c", 3.4, ""),
    Level("<1e4", 1e4, "#e0701a", 4.5, ""),
    Level("more", math.inf, "#b84a00", 6, ""),
    Level("NaN, inf", math.nan, "#a84fd6", 4, "3 3"),
)


def level_of(size: float) -> int:
    return next((number for number, level in enumerate(LEVELS) if size < level.below), len(LEVELS) - 1)


@replaceable
def size_of(values: NDArray[Any]) -> float:
    """The root of the mean square. It is finite exactly if every element is."""
    sizes = np.abs(values, dtype=np.float64 if values.dtype.kind != "c" else None)
    largest = float(sizes.max(initial=0))
    return largest * math.sqrt(np.square(sizes / largest).mean()) if 0 < largest < math.inf else largest


def short_gradient(numbers: Any, size: float) -> str:
    """One short line: up to four numbers, or else the size."""
    if numbers is None or np.size(numbers) > 4:
        return f"grad size {size:.2g}"
    return "grad " + format_numbers(numbers, 3 if np.ndim(numbers) else 4).replace("\n", "")
