"""The FLOPs and the bytes of a matrix product, as the profiler counts them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...inspection.profiling import work
from ..exercise import Socket, Wrong

HINTS = (
    "C has m * n elements, and each is a sum of k products.",
    "A multiplication and an addition are two FLOPs, even where one instruction does both.",
    "At the least, A and B are read once and C is written once. A float32 has four bytes.",
)


def solution(m: int, n: int, k: int) -> tuple[int, int]:
    return 2 * m * n * k, 4 * (m * k + k * n + m * n)


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    m, n, k = random.permutation(np.arange(2, 12))[:3].tolist()
    found, (flops, nbytes), here = part(m, n, k), solution(m, n, k), f"For m = {m}, n = {n} and k = {k}"
    if not isinstance(found, tuple) or len(found) != 2:
        raise Wrong(f"It must return two numbers, the FLOPs and the bytes, and returned {found!r}.")
    if found[0] != flops:
        raise Wrong(f"{here}, there are {flops} FLOPs, not {found[0]}. Each product is also added to an accumulator.")
    if found[1] != nbytes:
        advice = (
            "That is the number of elements." if 4 * found[1] == nbytes else "Count each of the three matrices once."
        )
        raise Wrong(f"{here}, there are {nbytes} bytes, not {found[1]}. {advice}")


def sockets(part: Callable[..., Any]) -> list[Socket]:
    def counter(own: Callable[..., int], which: int) -> Callable[..., int]:
        def count(primitive: str, args: Sequence[Any]) -> int:
            if primitive != "matmul" or len(args) > 3 or args[0].ndim != 2 or args[0].dtype.itemsize != 4:
                return own(primitive, args)
            return part(*args[0].shape, args[1].shape[1])[which]

        return count

    return [(work, "flops", counter(work.flops, 0)), (work, "least_bytes", counter(work.least_bytes, 1))]
