"""The result of grading: text for the learner, and JSON for a teacher."""

from __future__ import annotations

import dataclasses
import textwrap
from dataclasses import dataclass, field
from typing import Any

from ..text import printable


@dataclass(repr=False)
class Grade:
    """True if the submission passed."""

    task: str
    seed: int  # Grading with the same seed draws the same sizes and inputs.
    passed: bool = False
    reason: str | None = None  # One word for why not.
    message: str = ""
    line: int | None = None
    checks: dict[str, str] = field(default_factory=dict)  # Those that it passed, each with what was seen.
    measured: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return printable(repr(self), cross="FAILED")

    def __repr__(self) -> str:
        lines = [f"✓ {check}: {seen}" for check, seen in self.checks.items()]
        lines += [] if self.passed else f"✗ {self.reason}: {self.message}".splitlines()
        lines += [f"{self.task}: {'passed' if self.passed else 'not passed yet'}."]
        return "\n".join(textwrap.fill(line, 110, subsequent_indent="  ") for line in lines)
