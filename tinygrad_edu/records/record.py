"""What every record can do."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from typing import Any

from .draw.slide import Frame


def plain(value: Any) -> Any:
    """Only what strict JSON can hold: NaN, infinities and complex numbers become text."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    unwritable = isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if unwritable else value


class Record(ABC):
    def to_dict(self) -> dict[str, Any]:
        """The record as data that `json.dumps` accepts."""
        return plain(self)

    @abstractmethod
    def to_dot(self) -> str:
        """The picture in Graphviz's language."""

    @abstractmethod
    def to_svg(self) -> str:
        """The picture."""

    def panes(self) -> dict[str, Any]:
        """The data from which the workbench draws it, by the names of its panes."""
        return {"picture": self.to_svg()}

    def _steps(self) -> int:
        """If it can be stepped through."""
        return 0

    def _frame(self, step: int | None) -> Frame:
        """For a slide. Steps count from 1."""
        return Frame(self.to_svg())

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"image/svg+xml": self.to_svg(), "text/plain": repr(self)}
