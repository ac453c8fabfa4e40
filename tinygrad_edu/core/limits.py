"""A size that would keep Python busy for hours is refused at once. docs/limits.md lists the bounds."""

from __future__ import annotations

import numbers
from typing import Any

MOST_PIECES = 10_000_000  # That one tensor is cut into.
MOST_LAYERS = 10_000  # In one recurrent or Transformer module.
MOST_BINS = 100_000  # Results of adaptive pooling along one dimension.
MOST_SAMPLES = 100_000_000  # In a batch, or in a random order, which is held as a list.


def checked_count(name: str, count: Any, least: int = 1, most: int = MOST_SAMPLES) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or not least <= int(count) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {count!r}.")
    return int(count)
