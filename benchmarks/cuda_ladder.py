"""Each rung of the CUDA ladder, in TFLOP/s. Needs a GPU. `tinygrad-edu bench --device cuda` has the peers.

python benchmarks/cuda_ladder.py [SIZE ...]
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import tinygrad_edu as te
from tinygrad_edu.cli.bench.gpu.ours import repeated
from tinygrad_edu.core import dispatch, primitives
from tinygrad_edu_kernels import gpu
from tinygrad_edu_kernels.cuda import ladder, products

RUNGS = [(rung, "float32") for rung in (*ladder.RUNGS, "fitted_tiles")]
RUNGS += [(rung, "float16") for rung in ("half_pairs", "tensor_cores")]
RUNGS += [("async_copies", name) for name in ("bfloat16", "TF32", "float8_e4m3fn")] + [("warp_groups", "bfloat16")]


def products_of(size: int) -> Iterator[tuple[str, Callable[[], te.Tensor], Any]]:
    """For each rung that this GPU has: its name, a function that runs it, and the operands. 8-bit B lies along k."""
    backend: Any = dispatch.load("cuda")
    for rung, name in RUNGS:
        dtype = getattr(te, name.replace("TF32", "float32"))
        a, b = te.randn(2, size, size, device="cuda").to(dtype)
        b = b.T if dtype.itemsize == 1 else b
        operand = products.packed("float" if dtype is te.float32 else name, size, size)
        if rung in (*ladder.RUNGS, *products.able_rungs(operand, operand, backend.chip, name == "TF32")):
            backend.rung, te.backends.cuda.matmul.allow_tf32 = rung, name == "TF32"  # type: ignore[attr-defined]
            result = te.bfloat16 if dtype.itemsize == 1 else dtype
            yield f"{rung}, {name}", lambda a=a, b=b, result=result: primitives.matmul(a, b, result), (a, b)  # type: ignore[misc]
    backend.rung = None
    te.set_float32_matmul_precision("highest")


def measure(size: int) -> Iterator[tuple[str, float]]:
    """No kernel is timed unless it matches cuBLAS's product in float64."""
    import cupy

    for name, run, operands in products_of(size):
        a, b, c = (cupy.asarray(x.double()) for x in (*operands, run()))
        error = float(cupy.linalg.norm(c - (exact := a @ b)) / cupy.linalg.norm(exact))
        if not error < (1e-5 if "float32" in name else 3e-3):
            raise SystemExit(f"{name} is off by {error:.1e} at size {size}.")
        yield name, 2 * size**3 / (gpu.seconds(repeated(run, 2), 5, 1) / 2) / 1e12


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [1024, 2048, 4096]
    columns = [dict(measure(size)) for size in sizes]
    print(f"{te.cuda.get_device_name()}: TFLOP/s at {sizes}")
    for name in columns[0]:
        print(f"{name:28}", *(f"{each[name]:6.1f}" for each in columns))


if __name__ == "__main__":
    main()
