"""What was measured on one case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

Outcomes = dict[str, dict[str, Any]]  # For each contestant, its best, median and worst seconds, or why it has none.


@dataclass
class Record:
    kind: str  # The name of its part.
    name: str
    contestants: Outcomes = field(default_factory=dict)
    #: All that is not a contestant's time. A name that ends in _seconds, _bytes or _share is printed in that unit.
    figures: dict[str, Any] = field(default_factory=dict)
    flops: int = 0
    note: str = ""  # For below the table.
    refused: str = ""  # Why the whole case has no result.
    threads: int | None = None  # If --threads set them.
