"""The lower rungs of the matmul ladder, and how each is launched. products.py has the upper ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from . import Launch, record, source

#: For each rung, from the slowest up: the side of a block's tile of C, and the block's threads.
RUNGS = {
    "naive": (16, (16, 16)),
    "coalesced": (16, (16, 16)),
    "shared_tiles": (16, (16, 16)),
    "register_tiles": (64, (16, 16)),
    "warp_tiles": (64, (256,)),
}
LARGE_TILE = 128  # The last of them takes these once there are enough of them to occupy a large GPU.
ENOUGH_BLOCKS = 128

NO_BATCH = (1, 1, *[0] * 23)  # The words of a Nest<2> with one position.


@cache
def _source(rung: str, type_name: str, tile: int, a_along_k: bool, b_along_k: bool) -> str:
    parts = {"tile": tile, "a_along_k": str(a_along_k).lower(), "b_along_k": str(b_along_k).lower()}
    return source(rung, "matmul.cuh", type=type_name, **parts)


def matmul(
    rung: str,
    pointers: Sequence[Any],
    m: int,
    n: int,
    k: int,
    strides: Sequence[int] | None = None,
    matrices: int = 1,
    batch: Sequence[int] = NO_BATCH,
    type_name: str = "float",
) -> Launch:
    """C = A @ B, for `pointers` to the three. `strides` are A's two and then B's two, if they are not packed."""
    tile, block = RUNGS[rung]
    a_row, a_k, b_k, b_column = strides or (k, 1, n, 1)

    def blocks(tile: int) -> int:
        return matrices * -(-m // tile) * -(-n // tile)

    if rung == "warp_tiles" and min(m, n) > tile and blocks(LARGE_TILE) >= ENOUGH_BLOCKS:
        tile = LARGE_TILE
    code = _source(rung, type_name, tile, a_k == 1, b_k == 1 and b_column != 1)
    return Launch(code, rung, (blocks(tile),), block, (*pointers, record((m, n, k, a_row, a_k, b_k, b_column, *batch))))
