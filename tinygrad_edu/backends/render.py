"""Writes an elementwise `Program` in a backend's own language."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import DType, Kind, Number
from ..core.expr import Program

#: Operators that Python and C write alike.
INFIX: dict[str | tuple[str, Kind], str] = {
    op: f"{{0}} {symbol} {{1}}"
    for op, symbol in {
        "add": "+",
        "sub": "-",
        "mul": "*",
        "div": "/",
        "lt": "<",
        "le": "<=",
        "eq": "==",
        "ne": "!=",
        "and": "&",
        "or": "|",
        "xor": "^",
        "shl": "<<",
        "shr": ">>",
    }.items()
}


@dataclass(frozen=True)
class Language:
    """Templates, in which {0}, {1} and {2} are the arguments and {type} is the result's type."""

    statement: str  # Of {name}, {type} and {value}.
    call: str  # For an op with no spelling of its own: of {op} and {args}.
    spellings: Mapping[Any, str]  # By op, or by op and the dtype or kind of its last argument, and of its result.
    type_name: Callable[[DType], str]
    literal: Callable[[Number], str]

    def values(self, program: Program) -> dict[int, str]:
        """The right-hand side of each instruction. The inputs are called v0, v1 and so on."""
        found = {}
        for position, (op, dtype, args, value) in enumerate(program.instructions):
            if op == "constant":
                found[position] = self.spellings["cast"].format(self.literal(value), type=self.type_name(dtype))
            elif op != "input":
                names = [f"v{arg}" for arg in args]
                last = program.instructions[args[-1]].dtype
                keys = (op, last, dtype), (op, last), (op, last.kind), op
                template = next((self.spellings[key] for key in keys if key in self.spellings), self.call)
                found[position] = template.format(*names, op=op, args=", ".join(names), type=self.type_name(dtype))
        return found

    def statements(self, program: Program) -> list[str]:
        """Code that leaves its answer in `result`."""
        last = len(program.instructions) - 1
        return [
            self.statement.format(
                name="result" if position == last else f"v{position}",
                type=self.type_name(program.instructions[position].dtype),
                value=value,
            )
            for position, value in self.values(program).items()
        ]
