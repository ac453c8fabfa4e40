"""How many passes through the banks of shared memory one access by a warp takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.simulator import costs
from tinygrad_edu_kernels.table import override

from ._counting import for_each_warp, test_count

HINTS = (
    "An address counts bytes. Its word is `address // 4`, and that word's bank is the remainder after dividing by 32.",
    "Threads that want the same word are served together, so count each word once. The busiest bank decides.",
)


def solution(addresses: list[int]) -> int:
    banks = [word % 32 for word in {address // 4 for address in addresses}]
    return max(banks.count(bank) for bank in banks)


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    test_count(part, solution, "passes", random)


def overrides(part: Callable[..., Any]) -> list[override]:
    def passes(addresses: Any, nbytes: int, reads: bool) -> Any:
        cost, least = costs.passes(addresses, nbytes, reads)
        return cost if nbytes > costs.BANK_BYTES else for_each_warp(part, addresses), least  # Vectors have other rules.

    return [override(costs.passes, passes)]
