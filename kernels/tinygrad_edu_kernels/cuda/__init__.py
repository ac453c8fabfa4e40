"""CUDA kernels, as .cu files. `$name` marks what is filled in for each op and dtype."""

from __future__ import annotations

from functools import cache, lru_cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Launch(NamedTuple):
    """All that it takes to run a kernel, on a GPU or in the simulator."""

    source: str
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    args: tuple[Any, ...]
    shared_bytes: int = 0


@cache
def read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def source(kernel: str, *headers: str, **parts: object) -> str:
    """Complete CUDA C for the kernel in the file of that name."""
    return read("common.cuh") + Template("".join(map(read, [*headers, f"{kernel}.cu"]))).substitute(parts)


@lru_cache(maxsize=8192)
def record(words: tuple[int, ...]) -> NDArray[Any]:
    """A struct of 64-bit words. CuPy and the simulator pass an array of one record by value."""
    return np.array([(words,)], dtype=[("words", np.int64, len(words))])


def softmax(x: Any, y: Any, rows: int, columns: int, type_name: str = "float") -> Launch:
    """A block has 8 warps, and so takes 8 rows."""
    return Launch(source("softmax", type=type_name), "softmax", (-(-rows // 8),), (256,), (x, y, rows, columns))
