"""The record of one call in a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .profile import Event, duration
from .text import bytes_text, printable

_ROWS = 60  # Of a longer run, the table shows both ends.


@dataclass(frozen=True)
class CallRecord:
    """One op as the user wrote it, the gradient of one, or the update of one parameter."""

    id: int  # Its nodes in a graph, its kernels in a profile and its buffers in a layout have it as their `call`.
    op: str
    phase: str  # "forward", "backward" or "optimizer".
    module: str | None  # The path of the innermost module that was running.
    source: str  # The user's line. In backward, it is that of forward.
    shape: tuple[int, ...] | None  # Of its result, or of the gradient that it was given. None if there was no tensor.
    kernels: tuple[Event, ...]
    seconds: float  # Of its kernels and of the Python around them.
    allocated_bytes: int  # Of all new tensors, whether or not they outlived it.
    undoes: int | None  # In backward: the id of the call whose gradient it computes.


@dataclass(frozen=True)
class Failure:
    """What ended a run. If no op raised it, only `source` and `message` are known."""

    call: int | None
    op: str | None
    module: str | None
    source: str
    message: str

    def __str__(self) -> str:
        who = " in module ".join(filter(None, (self.op, self.module))) or "The program"
        return f"{who} ({self.source}) raised {self.message}"


def as_table(calls: Sequence[CallRecord]) -> str:
    def cells(call: CallRecord) -> list[str]:
        shape = "" if call.shape is None else "×".join(map(str, call.shape)) or "scalar"
        names = call.phase, printable(call.op, 28), printable(call.module or "", 28), shape
        return [*names, str(len(call.kernels)), duration(call.seconds), bytes_text(call.allocated_bytes)]

    hidden, half = len(calls) - _ROWS, _ROWS // 2
    shown = [*calls[:half], *calls[-half:]] if hidden > 0 else calls
    rows = [["phase", "op", "module", "shape", "kernels", "time", "allocated"], *map(cells, shown)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<<>>>", widths)) for row in rows]
    if hidden > 0:
        lines.insert(half + 1, f"... and {hidden:,} more, which are in .calls")
    return "\n".join(lines)
