"""CUDA kernels, as .cu files. `$name` marks what is filled in for each op and dtype."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Hole(NamedTuple):
    """An argument that is not known yet: which `value` of a list it will be, plus an `offset` of the same type."""

    value: int
    offset: int | float


class Launch(NamedTuple):
    """All that it takes to run a kernel, on a GPU or in the simulator."""

    source: str
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    args: tuple[Any, ...]  # A plain tuple among them is a struct of 64-bit fields: pointers, numbers and `words`.
    shared_bytes: int = 0

    def changed(self, change: Callable[[Any], Any]) -> Launch:
        """With each argument changed, or each field of one that has fields. None is a null pointer."""

        def of_argument(x: Any) -> Any:
            if type(x) is tuple:
                return tuple(map(of_argument, x))
            return x._replace(pointer=change(x.pointer)) if hasattr(x, "pointer") else change(0 if x is None else x)

        return self._replace(args=tuple(map(of_argument, self.args)))


class Chip(NamedTuple):
    capability: int  # 75 for a T4, 90 for an H100.
    processors: int
    shared_bytes: int  # The most that a block can have.

    def targeting(self, code: str) -> str:
        """So that a later chip, or the simulator, can run what this one would."""
        return f"#define CHIP {self.capability}\n{code}"


class Code(NamedTuple):
    """Generated elementwise code: a struct's fields for its operands, their loads, and the work on element `i`."""

    fields: str
    loads: str
    statements: str


@cache
def read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def source(kernel: str, *headers: str, **parts: object) -> str:
    """Complete CUDA C for the kernel in the file of that name."""
    parts = {name: str(part).lower() if isinstance(part, bool) else part for name, part in parts.items()}
    text = "".join(map(read, [*headers, f"{kernel}.cu"]))
    for indent, name in re.findall(r"^( +)\$(\w+)$", text, re.MULTILINE):  # Several lines keep the first one's indent.
        parts[name] = str(parts[name]).replace("\n", f"\n{indent}")
    return read("common.cuh") + Template(text).substitute(parts)


def words(*numbers: int) -> bytes:
    """Several fields of a struct. Those that stay the same from launch to launch are packed once."""
    return struct.pack(f"{len(numbers)}q", *numbers)


def inverse(size: int) -> tuple[int, int]:
    """(index * magic >> 32) + index >> shift is index // size, below 2**31 (Granlund and Montgomery)."""
    shift = (size - 1).bit_length()
    return 2**32 * (2**shift - size) // size + 1, shift


@lru_cache(maxsize=8192)
def record(words: tuple[int, ...]) -> NDArray[Any]:
    """A struct of 64-bit words. CuPy and the simulator pass an array of one record by value."""
    return np.array([(words,)], dtype=[("words", np.int64, len(words))])


def softmax(x: Any, y: Any, rows: int, columns: int, type_name: str = "float") -> Launch:
    """A block has 8 warps, and so takes 8 rows."""
    return Launch(source("softmax", type=type_name), "softmax", (-(-rows // 8),), (256,), (x, y, rows, columns))
