"""Measures what a device can do at best: its arithmetic, and how fast bytes come from each level of memory."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter

from ... import cuda, ops
from ...records.roofline import Roof


def _fastest(run: Callable[[], object], rounds: int) -> float:
    """In seconds. Whatever else the machine does can only slow a round down, and the first one compiles."""
    times = []
    for _ in range(rounds):
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return min(times)


def _of_cpu() -> tuple[str, Roof, tuple[Roof, ...]]:
    from tinygrad_edu_kernels.cpu import driver, limits, machine

    def rate(trial: limits.Trial, rounds: int) -> float:
        return trial.amount / _fastest(trial.run, rounds)

    _, level_2, level_3 = (cache.nbytes for cache in machine.caches())
    threads = driver.threads()
    memories = (
        Roof("main memory", rate(limits.streaming(max(6 * level_3, 2**27), 1), 6)),
        Roof("level 2 cache", rate(limits.streaming(threads * level_2 // 2, 100), 30)),
    )
    name = f"{machine.cpu_name()}, {threads} thread{'s' if threads > 1 else ''}"
    return name, Roof(f"{machine.INSTRUCTIONS} multiply-adds", rate(limits.arithmetic(), 30)), memories


def _of_gpu() -> tuple[str, Roof, tuple[Roof, ...]]:
    """By the engine's own kernels, at sizes that suit them best. Reading an element waits for the kernel."""
    square, long = ops.ones(4096, 4096, device="cuda"), ops.ones(2**27, device="cuda")
    product = _fastest(lambda: (square @ square)[0, 0].item(), 5)
    stream = _fastest(lambda: long.mul_(1)[0].item(), 5)
    memory = Roof("global memory", 2 * 4 * long.numel() / stream)
    return cuda.get_device_name(), Roof("a large matmul", 2 * 4096**3 / product), (memory,)


def measure(device: str) -> tuple[str, Roof, tuple[Roof, ...]]:
    """The device's name, its float32 FLOPs a second, and its bytes a second from the farthest memory on."""
    return _of_cpu() if device == "cpu" else _of_gpu()
