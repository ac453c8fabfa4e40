"""How many sectors of global memory one access by a warp moves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.simulator import costs
from tinygrad_edu_kernels.table import override

from ._counting import for_each_warp, test_count

HINTS = (
    "Sector 0 holds the bytes 0 to 31, and sector 1 the bytes 32 to 63. Which holds byte 100?",
    "A sector comes once, however many threads want something from it. Those between the wanted ones do not come.",
)


def solution(addresses: list[int]) -> int:
    return len({address // 32 for address in addresses})


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    test_count(part, solution, "sectors", random)


def overrides(part: Callable[..., Any]) -> list[override]:
    def sectors(addresses: Any, nbytes: int) -> Any:
        return for_each_warp(part, addresses), costs.sectors(addresses, nbytes)[1]

    return [override(costs.sectors, sectors)]
