"""What one tiny kernel costs on the vulkan backend, op by op and in a compiled step, and how fast its matmul is."""

import time
from collections.abc import Callable
from typing import Any

import tinygrad_edu as te
from tinygrad_edu.core import dispatch

CHAIN, SIDE = 200, 2048


def chain(x: te.Tensor) -> te.Tensor:
    for _ in range(CHAIN):
        x = x + 1
    return x


def fastest(run: Callable[[], Any], right: float) -> float:
    times = []
    for _ in range(7):
        started = time.perf_counter()
        assert run().flatten()[0].item() == right
        times.append(time.perf_counter() - started)
    return min(times)


tiny, square, replayed = (
    te.zeros(4, device="vulkan"),
    te.ones(SIDE, SIDE, device="vulkan"),
    te.compile(chain, fuse=False),
)
print(vars(dispatch.load("vulkan"))["signature"])
print(f"op by op: {fastest(lambda: chain(tiny), CHAIN) / CHAIN * 1e6:.0f} µs a kernel")
print(f"replayed: {fastest(lambda: replayed(tiny), CHAIN) / CHAIN * 1e6:.0f} µs a kernel")
print(f"matmul at {SIDE}: {2 * SIDE**3 / fastest(lambda: square @ square, SIDE) / 1e9:,.0f} GFLOP/s")
