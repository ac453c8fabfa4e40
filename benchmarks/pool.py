"""Getting and freeing one block on the GPU: from `te.Pool`, and by cudaMalloc and cudaFree."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import cupy

import tinygrad_edu as te


def microseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    for _ in range(50):
        action()
    return (time.perf_counter() - started) / 50 * 1e6


def raw(nbytes: int) -> None:
    cupy.cuda.runtime.free(cupy.cuda.runtime.malloc(nbytes))


if __name__ == "__main__":
    pool, resident = te.Pool("cuda"), te.ones(1, device="cuda")  # As in any real program, the GPU is not empty.
    print(f"{te.cuda.get_device_name()}\n| Size | cudaMalloc and cudaFree | Pool | Ratio |")
    for name, nbytes in {"1 KB": 2**10, "64 KB": 2**16, "1 MB": 2**20, "16 MB": 2**24, "1 GB": 2**30}.items():
        rounds = [[microseconds(partial(each, nbytes)) for each in (raw, pool.allocate)] for _ in range(7)]
        theirs, ours = map(statistics.median, zip(*rounds))
        print(f"| {name} | {theirs:.1f} µs | {ours:.1f} µs | {theirs / ours:.1f} |")
    print(pool.stats())
