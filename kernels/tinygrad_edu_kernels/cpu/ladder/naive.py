"""Rung 1: the definition, as three loops.

Each addition waits for the one before it, and B is read down a column, where every element is in another cache line.
"""

from typing import Any

from ..intrinsics import arithmetic

TILES: dict[str, int] = {}


@arithmetic
def multiply(c: Any, a: Any, b: Any, m: int, n: int, k: int, panel: Any, tile_n: int, tile_k: int) -> None:
    """C += A @ B. Every rung takes these arguments, and the last three are for the higher ones."""
    for row in range(m):
        for column in range(n):
            accumulator = c[row, column]
            for step in range(k):
                accumulator += a[row, step] * b[step, column]
            c[row, column] = accumulator
