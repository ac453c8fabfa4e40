"""Rung 4: the tile of B is first copied into a panel of its own.

A cache keeps each address in one of only a few places. Rows of B that lie a power of two apart all want the same
ones, and push each other out though the cache is not full. The rows of a panel follow each other, and so spread evenly.
"""

from typing import Any

from ..intrinsics import arithmetic

TILES = {"tile_n": 1024, "tile_k": 64}  # It fits in level 2.


@arithmetic
def multiply(c: Any, a: Any, b: Any, m: int, n: int, k: int, panel: Any, tile_n: int, tile_k: int) -> None:
    for left in range(0, n, tile_n):
        for first in range(0, k, tile_k):
            width, depth = min(tile_n, n - left), min(tile_k, k - first)
            for step in range(depth):
                for column in range(width):
                    panel[step, column] = b[first + step, left + column]
            for row in range(m):
                for step in range(depth):
                    factor = a[row, first + step]
                    for column in range(width):
                        c[row, left + column] += factor * panel[step, column]
