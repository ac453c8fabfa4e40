"""What it costs to get from `a @ b` to the kernel and back."""

from __future__ import annotations

import statistics
from time import perf_counter
from typing import Any

from tinygrad_edu_kernels.cpu import matmul

from .. import ops


def overhead(size: int, device: str, rounds: int = 500) -> tuple[float, float]:
    """The median seconds of a whole product, and of the part of it that is spent outside the launch of its kernel.

    Both are taken around the real kernel, so Python runs as it does in practice, with its data pushed out of the cache.
    """
    a, b, launch, inside = ops.randn(size, size), ops.randn(size, size), matmul.launch, [0.0]

    def timed(*args: Any) -> None:
        start = perf_counter()
        launch(*args)
        inside[0] = perf_counter() - start

    times = []
    matmul.launch = timed  # type: ignore[assignment]
    try:
        for _ in range(rounds):
            start = perf_counter()
            a @ b
            times.append((whole := perf_counter() - start, whole - inside[0]))
    finally:
        matmul.launch = launch
    wholes, outsides = zip(*times)
    return statistics.median(wholes), statistics.median(outsides)
