"""Each rung of the CUDA ladder against cuBLAS, in float32 with TF32 off. Needs a GPU.

python benchmarks/cuda_ladder.py [SIZE ...]
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupy import cublas

import tinygrad_edu as te
from tinygrad_edu_kernels import gpu
from tinygrad_edu_kernels.cuda import ladder


def measure(size: int) -> dict[str, float]:
    """TFLOP/s. No kernel is timed unless it matches the product in float64."""
    a, b = cupy.random.default_rng(0).standard_normal((2, size, size), np.float32)
    c, exact = cupy.empty_like(a), a.astype(np.float64) @ b.astype(np.float64)
    starts: dict[str, Callable[[], Any]] = {
        rung: gpu.prepare(ladder.matmul(rung, (a, b, c), size, size, size))[0] for rung in ladder.RUNGS
    }
    starts["cuBLAS"] = partial(cublas.gemm, "N", "N", a, b, c)
    for name, start in starts.items():
        c.fill(np.nan)
        start()
        if not (error := float(cupy.linalg.norm(c - exact) / cupy.linalg.norm(exact))) < 1e-5:  # TF32 gives 3e-4.
            raise SystemExit(f"{name} is off by {error:.1e} at size {size}.")
    rounds = [[gpu.seconds(start, launches=max(2, 2**35 // size**3)) for start in starts.values()] for _ in range(3)]
    return dict(zip(starts, 2 * size**3 / np.median(rounds, 0) / 1e12))


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [1024, 2048, 4096]
    columns = [measure(size) for size in sizes]
    print(f"{te.cuda.get_device_name()}: TFLOP/s, and the share of cuBLAS's, at {sizes}")
    for name in columns[0]:
        print(f"{name:16}", *(f"{each[name]:6.1f} ({each[name] / each['cuBLAS']:.2f})" for each in columns))


if __name__ == "__main__":
    main()
