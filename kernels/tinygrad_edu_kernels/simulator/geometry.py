"""The shape of a launch, and how its threads are numbered."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from .ptx import Values
from .trace import Thread

WARP = 32  # The threads of a block run in groups of this many.
MOST_IN_BLOCK = 1024


def _checked(what: str, sizes: int | Sequence[int], limits: tuple[int, ...]) -> tuple[int, ...]:
    try:
        given = [operator.index(size) for size in np.atleast_1d(np.array(sizes, object))]
    except TypeError:
        given = []
    if not (1 <= len(given) <= 3 and all(1 <= size <= limit for size, limit in zip(given, limits))):
        raise ValueError(f"The {what} must be one to three whole numbers, from 1 up to {limits}, and is {sizes!r}.")
    return tuple(given)


@dataclass(frozen=True)
class Geometry:
    """Threads are numbered block by block, with x changing fastest. A block is padded to whole warps."""

    grid: tuple[int, ...]
    block: tuple[int, ...]

    @classmethod
    def of(cls, grid: int | Sequence[int], block: int | Sequence[int]) -> Geometry:
        geometry = cls(_checked("grid", grid, (2**31 - 1, 65535, 65535)), _checked("block", block, (1024, 1024, 64)))
        if prod(geometry.block) > MOST_IN_BLOCK:
            raise ValueError(f"A block has at most {MOST_IN_BLOCK} threads, and {block} is {prod(geometry.block)}.")
        return geometry

    @cached_property
    def lanes(self) -> int:
        return -(-prod(self.block) // WARP) * WARP

    def thread(self, number: int) -> Thread:
        block, index = (
            tuple(map(int, np.unravel_index(place, sizes, order="F")))
            for place, sizes in zip(divmod(int(number), self.lanes), (self.grid, self.block))
        )
        return Thread(block, index)

    def built_in_registers(self, threads: Values) -> dict[str, Values]:
        registers: dict[str, Values] = {"%laneid": threads % WARP, "%warpid": threads % self.lanes // WARP}
        for name, place, sizes in zip(("ctaid", "tid"), np.divmod(threads, self.lanes), (self.grid, self.block)):
            for axis, size in zip("xyz", (*sizes, 1, 1)):
                place, registers[f"%{name}.{axis}"] = np.divmod(place, size)
                registers[f"%n{name}.{axis}"] = np.array([size])
        own = 1 << threads % WARP
        masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "ge": -own, "gt": -2 * own}
        registers |= {f"%lanemask_{name}": mask for name, mask in masks.items()}
        return {name: value.astype(np.uint32) for name, value in (registers | {"WARP_SZ": np.array([WARP])}).items()}
