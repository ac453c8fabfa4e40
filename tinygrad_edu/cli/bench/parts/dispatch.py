"""What it costs to get from `a @ b` to the kernel and back."""

from __future__ import annotations

import statistics
from time import perf_counter
from typing import Any

from tinygrad_edu_kernels.cpu import driver

from .... import ops


def overhead(size: int, rounds: int = 300) -> dict[str, float]:
    """The median seconds of a whole product, and two measures of the part that is not the kernel's work.

    "alone" is the same product with no pieces of work given to its kernel. "in_place" is the time outside the launch
    in the real product, which is longer: each kernel pushes the interpreter and its data out of the cache.
    """
    a, b, launch, inside = ops.randn(size, size), ops.randn(size, size), driver.launch, list[float]()

    def timed(*args: Any) -> None:
        start = perf_counter()
        launch(*args)
        inside.append(perf_counter() - start)

    def products(stand_in: Any) -> list[float]:
        times, driver.launch = [], stand_in
        try:
            for _ in range(rounds):
                start = perf_counter()
                a @ b
                times.append(perf_counter() - start)
        finally:
            driver.launch = launch
        return times

    wholes, idle = products(timed), products(lambda kernel, words, count, parts: launch(kernel, words, 0, parts))
    outside = statistics.median(whole - part for whole, part in zip(wholes, inside))
    return {"size": size, "seconds": statistics.median(wholes), "alone": statistics.median(idle), "in_place": outside}
