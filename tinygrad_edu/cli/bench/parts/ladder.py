"""Each rung of the CUDA ladder, in short bursts. The part `gemm` has the peers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tinygrad_edu_kernels import gpu
from tinygrad_edu_kernels.cuda import ladder, products

from ....core import dispatch, primitives
from ..cases import Case
from ..gate import check_norm
from ..record import Record
from ..timing import in_turns
from .ours import repeated, te

RUNGS = [(rung, "float32") for rung in (*ladder.RUNGS, "fitted_tiles")]
RUNGS += [(rung, "float16") for rung in ("half_pairs", "tensor_cores")]
RUNGS += [("async_copies", name) for name in ("bfloat16", "TF32", "float8_e4m3fn")] + [("warp_groups", "bfloat16")]


def products_of(size: int) -> Iterator[tuple[str, Callable[[], Any], Any]]:
    """For each rung that this GPU has: its name, a function that runs it, and the operands. 8-bit B lies along k."""
    backend: Any = dispatch.load("cuda")
    for rung, name in RUNGS:
        dtype = getattr(te, name.replace("TF32", "float32"))
        a, b = te.randn(2, size, size, device="cuda").to(dtype)
        b = b.T if dtype.itemsize == 1 else b
        operand = products.packed("float" if dtype is te.float32 else name, size, size)
        if rung in (*ladder.RUNGS, *products.able_rungs(operand, operand, backend.chip, name == "TF32")):
            backend.rung, te.backends.cuda.matmul.allow_tf32 = rung, name == "TF32"
            result = te.bfloat16 if dtype.itemsize == 1 else dtype
            yield f"{rung}, {name}", partial(primitives.matmul, a, b, result), (a, b)
    backend.rung = None
    te.set_float32_matmul_precision("highest")


def measure(case: Case, rounds: int) -> Iterator[Record]:
    """A kernel must match cuBLAS's product in float64. Its one turn is the median of `rounds`, by the GPU's clock."""
    import cupy

    (size,) = case.sizes
    for name, run, operands in products_of(size):
        a, b, c = (cupy.asarray(x.double()) for x in (*operands, run()))
        check_norm(name, c, a @ b, 1e-5 if "float32" in name else 3e-3)
        times = in_turns({"ours": partial(gpu.seconds, repeated(run, 2), rounds, 1)}, 1, units=2)
        yield Record(case.kind, f"{name}, {size}", times, flops=2 * size**3)
