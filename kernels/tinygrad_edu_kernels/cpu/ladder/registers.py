"""Rung 5: the three inner loops become the SIMD microkernel, and the panel is as wide as its tile.

Rung 4 loads and stores an element of C for every multiply-add. The microkernel keeps a tile of C in vector registers
for the panel's whole depth, and uses each vector of B that it loads for several rows.
"""

from typing import Any

from ..intrinsics import arithmetic
from ..machine import ROWS
from ..matrices import corner
from ..microkernel import microkernel

TILES = {"tile_k": 128}


@arithmetic
def multiply(c: Any, a: Any, b: Any, m: int, n: int, k: int, panel: Any, tile_n: int, tile_k: int) -> None:
    for left in range(0, n, tile_n):
        for first in range(0, k, tile_k):
            width, depth = min(tile_n, n - left), min(tile_k, k - first)
            for step in range(depth):
                for column in range(width):
                    panel[step, column] = b[first + step, left + column]
            for row in range(0, m, ROWS):
                sizes, strip, tile = (min(ROWS, m - row), width, depth), corner(a, row, first), corner(c, row, left)
                microkernel(sizes, strip, a.stride, 1, panel.elements, tile, c.stride, True)
