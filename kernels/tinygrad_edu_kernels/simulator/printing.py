"""`printf` and `assert`, the two functions that a kernel calls and the driver supplies."""

from __future__ import annotations

import re

import numpy as np

from .errors import SimulationError
from .ptx import Instruction, Values
from .wave import Wave

MOST_PRINTS = 2000
_FIELD = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(h*|l*|z)([diuxXocfFeEgGsp%])")


def _text(wave: Wave, address: int, lane: int) -> str:
    return wave.memory.bytes_at(address, lane).partition(b"\0")[0].decode(errors="replace")


def _formatted(wave: Wave, lane: int, template: int, arguments: int) -> str:
    packed, position = wave.memory.bytes_at(arguments, lane), 0

    def fill(field: re.Match[str]) -> str:
        nonlocal position
        flags, length, letter = field.groups()
        size = 8 if letter in "fFeEgGsp" or length[:1] in ("l", "z") else 4
        start = position + -position % size
        if letter == "%" or start + size > len(packed):
            return "%" if letter == "%" else field[0]
        kind, position = "f" if letter in "fFeEgG" else "i" if letter in "di" else "u", start + size
        value = np.frombuffer(packed, f"{kind}{size}", 1, start).item()
        return f"%{flags}{letter.replace('p', '#x')}" % (_text(wave, value, lane) if letter == "s" else value)

    return _FIELD.sub(fill, _text(wave, template, lane))


def call(wave: Wave, instruction: Instruction, name: str, addresses: list[Values]) -> None:
    def argument(position: int, lane: int) -> int:
        return int.from_bytes(wave.memory.bytes_at(int(addresses[position][0]), lane)[:8], "little")

    if name == "__assertfail":
        lane = wave.active[0]
        claim = _text(wave, argument(0, lane), lane)
        raise SimulationError(f"Line {instruction.line}: assert({claim}) fails in {wave.who(lane)}.")
    if name != "vprintf":
        raise SimulationError(f"Line {instruction.line} calls `{name}`, which the simulator does not cover.")
    printed = wave.run.printed
    for lane in wave.active[: max(MOST_PRINTS - len(printed), 0)].tolist():
        printed.append(_formatted(wave, lane, argument(1, lane), argument(2, lane)))
        if len(printed) == MOST_PRINTS:
            printed.append(f"(Only the first {MOST_PRINTS} calls of printf are kept.)\n")
