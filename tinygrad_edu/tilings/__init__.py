"""`te.tiling`: runs a matmul kernel, and records how it moves through its matrices."""

from __future__ import annotations

import numbers
from importlib import import_module
from typing import Any

from ..records.tiling import Tiling

#: A kernel is named "family/rung". Each family is a module here, with `RUNGS` and `record(rung, m, n, k, **options)`.
FAMILIES = ("cuda",)


def names() -> list[str]:
    return [f"{family}/{rung}" for family in FAMILIES for rung in import_module(f".{family}", __name__).RUNGS]


def tiling(kernel: str, *, m: int = 32, n: int = 32, k: int = 32, **options: Any) -> Tiling:
    """The record of an m x k by k x n product, for `te.explore`.

    `kernel` is a name such as "cuda/shared_tiles", or the CUDA C of a kernel for the task `gemm`. For CUDA, the
    option `block` is the number of the block to follow: by default the first, or the first with a fault.
    """
    if not all(isinstance(size, numbers.Integral) and size > 0 for size in (m, n, k)):
        raise ValueError(f"m, n and k must be whole numbers from 1 up, and are {m!r}, {n!r} and {k!r}.")
    if isinstance(kernel, str) and "__global__" in kernel:
        family, rung = "cuda", kernel
    elif kernel in names():
        family, rung = kernel.split("/")
    else:
        raise ValueError(f"There is no kernel {kernel!r}. Give CUDA C, or one of: {', '.join(names())}.")
    return import_module(f".{family}", __name__).record(rung, int(m), int(n), int(k), **options)
