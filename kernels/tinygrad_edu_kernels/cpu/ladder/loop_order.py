"""Rung 2: the two inner loops change places.

The innermost now walks along a row of B and a row of C. It uses all of each cache line, and since no addition waits
for another, the compiler does a whole vector of them at once.
"""

from typing import Any

from ..intrinsics import arithmetic

TILES: dict[str, int] = {}


@arithmetic
def multiply(c: Any, a: Any, b: Any, m: int, n: int, k: int, panel: Any, tile_n: int, tile_k: int) -> None:
    for row in range(m):
        for step in range(k):
            factor = a[row, step]
            for column in range(n):
                c[row, column] += factor * b[step, column]
