"""The record of where the time went."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .draw import svg
from .record import Record
from .text import printable

_ROWS = 16  # Ops past so many share one row.


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def amount(count: float, unit: str) -> str:
    power = next((power for power in (4, 3, 2, 1) if count >= 0.9995 * 1000**power), 0)
    return f"{count / 1000**power:.3g} {['', 'k', 'M', 'G', 'T'][power]}{unit}"


@dataclass(frozen=True)
class Served:
    """One of the user's ops that a compiled kernel does the work of."""

    call: int  # Its id. For a gradient, that of the call in forward.
    op: str  # Such as "relu" or "gradient of relu".
    source: str


@dataclass(frozen=True)
class Event:
    """One kernel. Times are in seconds. `nbytes` is the least that it could move: each operand once."""

    op: str
    primitive: str
    shapes: str
    start: float
    seconds: float
    flops: int
    nbytes: int
    device: str
    thread: int
    call: int  # The id of the call that ran it, as in `te.record`.
    serves: tuple[Served, ...] = ()  # If it is a kernel of a compiled step.
    backend: str = ""
    product: tuple[int, ...] = ()  # If it multiplies matrices: m, n and k.

    def pane(self) -> dict[str, Any]:
        names = "op", "primitive", "shapes", "start", "seconds", "flops", "nbytes", "backend", "product"
        serves = [f"{each.op} in {each.source.partition(': ')[2] or each.source}" for each in self.serves]
        return {name: getattr(self, name) for name in names} | {"serves": serves, "items": []}


@dataclass(frozen=True)
class OpTotal:
    name: str
    kernels: int
    seconds: float
    flops: int
    nbytes: int

    @property
    def speed(self) -> float:
        """In FLOPs a second."""
        return self.flops / self.seconds if self.seconds else 0.0

    @property
    def intensity(self) -> float:
        """In FLOPs a byte."""
        return self.flops / self.nbytes if self.nbytes else 0.0


def _total(name: str, parts: Any) -> OpTotal:
    kernels = sum(getattr(part, "kernels", 1) for part in parts)
    return OpTotal(name, kernels, *(sum(getattr(x, field) for x in parts) for field in ("seconds", "flops", "nbytes")))


@dataclass(frozen=True, repr=False)
class Profile(Record):
    events: tuple[Event, ...]
    seconds: float  # Of the whole block.
    compiling_seconds: float = 0.0  # They count in no other figure.

    @cached_property
    def ops(self) -> tuple[OpTotal, ...]:
        """The slowest comes first."""
        groups: dict[str, list[Event]] = {}
        for event in self.events:
            groups.setdefault(event.op, []).append(event)
        return tuple(sorted((_total(*group) for group in groups.items()), key=lambda op: -op.seconds))

    def _rows(self) -> list[tuple[OpTotal, list[str]]]:
        ops = list(self.ops)
        if len(ops) > _ROWS:
            ops[_ROWS - 1 :] = [_total(f"{len(ops) - _ROWS + 1} other ops", ops[_ROWS - 1 :])]
        between = max(0.0, self.seconds - sum(op.seconds for op in ops))
        rows = []
        for op in (*ops, OpTotal("Python between kernels", 0, between, 0, 0)):
            counts = [str(op.kernels), amount(op.flops, ""), amount(op.nbytes, "B"), f"{op.speed / 1e9:.1f}"]
            share = f"{op.seconds / (self.seconds or 1):.0%}"
            rows.append((op, [printable(op.name, 38), duration(op.seconds), share, *(counts if op.kernels else ())]))
        return rows

    def _title(self) -> str:
        compiling = (
            f", not counting {duration(self.compiling_seconds)} to compile them" if self.compiling_seconds else ""
        )
        return f"{len(self.events):,} kernels in {duration(self.seconds)}{compiling}"

    _HEADINGS = ("op", "time", "share", "kernels", "FLOPs", "bytes", "GFLOP/s")

    def __repr__(self) -> str:
        table = [self._HEADINGS, *(cells for _, cells in self._rows())]
        width = max(len(name) for name, *_ in table)
        lines = (name.ljust(width) + "".join(cell.rjust(9) for cell in cells) for name, *cells in table)
        return "\n".join([self._title(), *lines])

    def panes(self) -> dict[str, Any]:
        return {"kernels": [event.pane() for event in self.events]} if self.events else super().panes()

    def to_svg(self) -> str:
        rows = self._rows()
        left, longest = 24 + 7.4 * max(len(cells[0]) for _, cells in rows), max(op.seconds for op, _ in rows) or 1
        shapes = [svg.text(12, 20, self._title())]
        for number, (op, (name, *cells)) in enumerate([(None, list(self._HEADINGS)), *rows]):
            y, colour = 44 + 18 * number, "ink" if op else "faint"
            shapes.append(svg.text(12, y, name, colour, 11))
            shapes += [svg.text(left + 196 + 68 * at, y, cell, colour, 11, "end") for at, cell in enumerate(cells)]
            if op:
                fill = "line" if not op.kernels else "gradient" if op.name.endswith(" backward") else "value"
                shapes.append(svg.box(left, y - 10, 130 * op.seconds / longest, 12, fill, fill))
        return svg.picture(left + 550, 56 + 18 * len(rows), shapes)

    def to_dot(self) -> str:
        """Each op, and the primitives that its time went to."""
        import graphviz

        dot, spent = graphviz.Digraph(node_attr={"shape": "box"}, graph_attr={"rankdir": "LR"}), dict[Any, float]()
        numbers = {op.name: f"op{number}" for number, op in enumerate(self.ops)}
        for event in self.events:
            spent[event.op, event.primitive] = spent.get((event.op, event.primitive), 0) + event.seconds
        for op in self.ops:
            dot.node(numbers[op.name], graphviz.escape(f"{op.name}: {duration(op.seconds)}"))
        for (name, primitive), seconds in spent.items():
            dot.edge(numbers[name], primitive, duration(seconds))
        return dot.source

    def to_chrome_trace(self) -> dict[str, Any]:
        """In the Trace Event Format, whose unit is the microsecond."""
        events = [
            {
                "name": event.op,
                "cat": event.primitive,
                "ph": "X",
                "pid": 0,
                "tid": event.thread,
                "ts": event.start * 1e6,
                "dur": event.seconds * 1e6,
                "args": {"device": event.device, "shapes": event.shapes, "flops": event.flops, "bytes": event.nbytes},
            }
            for event in self.events
        ]
        return {"traceEvents": events, "displayTimeUnit": "ms"}
