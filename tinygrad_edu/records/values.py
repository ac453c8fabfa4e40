"""What is shown of a tensor's elements: the numbers if they are few, and otherwise a heat map and a histogram."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.table import replaceable

from . import style
from .text import format_numbers

MOST_ROWS, MOST_COLUMNS = 8, 6  # Of numbers that are written out.
MAP_ROWS, MAP_COLUMNS, BINS = 18, 54, 24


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


@dataclass(frozen=True)
class Summary:
    shape: tuple[int, ...]
    numbers: tuple[tuple[str, ...], ...] | None  # Rows of text, if few enough.
    facts: str = ""
    heat: tuple[tuple[int | None, ...], ...] = ()  # From -9 to 9 of the largest magnitude, or None if not finite.
    histogram: tuple[int, ...] = ()
    limits: tuple[str, ...] = ()  # The lowest and the highest element.


def summarise(values: NDArray[Any]) -> Summary:
    """The last dimension gives the columns, and all others the rows."""
    shape = values.shape
    table = values.reshape(math.prod(shape[:-1]), math.prod(shape[-1:]))
    if not table.size or (len(table) <= MOST_ROWS and table.shape[1] <= MOST_COLUMNS):
        return Summary(shape, tuple(tuple(map(format_numbers, row)) for row in table.tolist() if row))
    facts = ["magnitudes"] if table.dtype.kind == "c" else []
    table = (np.abs(table) if facts else table).astype(np.float64)
    finite = table[np.isfinite(table)]
    scale = np.abs(finite).max(initial=0) or 1.0
    counts = {"NaN": np.isnan(table).sum(), "infinite": np.isinf(table).sum(), "zero": (table == 0).sum()}
    if finite.size:
        facts += [f"mean {(finite / scale).mean() * scale:.3g}", f"size {size_of(finite):.3g}"]
    facts += [f"{count:,} of {table.size:,} {what}" for what, count in counts.items() if count]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    places = (finite / scale - low / scale) / (high / scale - low / scale) if high > low else finite * 0 + 0.5
    histogram = np.bincount(np.minimum((places * BINS).astype(int), BINS - 1), minlength=BINS)
    if (tiles := _tiled(table, shape)).size < table.size:
        facts.append("the map shows the first matrices")
    table = tiles
    heat = tuple(
        tuple(round(9 * cell) if math.isfinite(cell) else None for cell in row)
        for row in _shrunk(table / scale).tolist()
    )
    return Summary(shape, None, ", ".join(facts), heat, tuple(histogram.tolist()), (f"{low:.3g}", f"{high:.3g}"))


def _tiled(table: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Images and attention heads, in four or more dimensions, lie side by side with a gap: the first few of them."""
    if len(shape) < 4 or min(shape[-2:]) < 2:
        return table
    matrices = table.reshape(-1, *shape[-2:])
    across = max(1, min(len(matrices), MAP_COLUMNS // (shape[-1] + 1)))
    down = max(1, min(len(matrices) // across, MAP_ROWS // (shape[-2] + 1)))
    spaced = np.pad(matrices[: across * down], [(0, 0), (0, 1), (0, 1)])
    return np.block([[spaced[row * across + column] for column in range(across)] for row in range(down)])[:-1, :-1]


def _shrunk(table: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each cell shows the most extreme element of its block, so that one outlier or NaN is never averaged away."""
    low = high = table
    for axis, most in enumerate((MAP_ROWS, MAP_COLUMNS)):
        starts = np.linspace(0, table.shape[axis], min(most, table.shape[axis]), endpoint=False).astype(int)
        low, high = np.minimum.reduceat(low, starts, axis), np.maximum.reduceat(high, starts, axis)
    return np.where(high >= -low, high, low)
