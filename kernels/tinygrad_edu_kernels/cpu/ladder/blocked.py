"""Rung 3: one tile of B at a time.

Rung 2 reads the whole of B again for each row of A. Here all rows of A use one tile while it is still in the cache,
so B comes from far away only once.
"""

from typing import Any

from ..intrinsics import arithmetic

TILES = {"tile_n": 1024, "tile_k": 64}  # It fits in level 2.


@arithmetic
def multiply(c: Any, a: Any, b: Any, m: int, n: int, k: int, panel: Any, tile_n: int, tile_k: int) -> None:
    for left in range(0, n, tile_n):
        for first in range(0, k, tile_k):
            width, depth = min(tile_n, n - left), min(tile_k, k - first)
            for row in range(m):
                for step in range(depth):
                    factor = a[row, first + step]
                    for column in range(width):
                        c[row, left + column] += factor * b[first + step, left + column]
