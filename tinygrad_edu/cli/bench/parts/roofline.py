"""Nsight Compute's counters for each rung and for the other kernels of a step. `ncu` watches this file as a program."""

from __future__ import annotations

import csv
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ....core import dispatch
from ....nn import functional as F
from ..cases import Case
from ..record import Record
from .ladder import products_of
from .ours import te

SIZE = 4096
SHARES = {
    "multiply-add_units_share": "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "tensor_cores_share": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "L1_and_shared_share": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "global_memory_share": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
}
TIME, BYTES = "gpu__time_duration.sum", "dram__bytes.sum"
STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")


def kernels() -> Iterator[tuple[str, str, int, Callable[[], Any]]]:
    """A title, the name of the kernel to look at, its FLOPs, and a function that launches it."""
    for name, run, _ in products_of(SIZE):
        yield name, name.split(",")[0], 2 * SIZE**3, run
    x, w = te.randn(16, 32, 32, 32, device="cuda"), te.randn(64, 32, 3, 3, device="cuda")
    yield "convolution, 16 x 32 x 32 x 32 to 64", "fitted_tiles", 18 * 64 * x.numel(), lambda: F.conv2d(x, w, padding=1)
    x, w = (
        each.bfloat16() for each in (te.randn(512, 256, 8, 8, device="cuda"), te.randn(256, 256, 3, 3, device="cuda"))
    )
    on_hopper = dispatch.load("cuda").chip.capability == 90  # type: ignore[attr-defined]
    rung = "warp_groups" if on_hopper else "async_copies"
    yield "convolution, bfloat16", rung, 18 * 256 * x.numel(), lambda: F.conv2d(x, w, padding=1)

    q, k, v, dy = te.randn(4, 16, 12, 1024, 64, device="cuda").bfloat16().requires_grad_()
    attend = partial(F.scaled_dot_product_attention, q, k, v, is_causal=True)
    backward, product = partial(te.autograd.grad, attend(), (q, k, v), dy, True), 1024 * q.numel()
    yield "causal attention, bfloat16", "hopper_attention" if on_hopper else "attention", 2 * product, attend
    if on_hopper:
        yield "its dq", "hopper_attention_dq", 3 * product, backward
        yield "its dk and dv", "hopper_attention_dkv", 4 * product, backward
    else:
        yield "its backward", "attention_backward", 5 * product, backward
    rows, other = te.randn(2, 2**17, 384, device="cuda")
    yield "a sum of two tensors", "map", rows.numel(), lambda: rows + other
    yield "sums of rows", "reduce", rows.numel(), lambda: rows.sum(1)
    yield "sums of columns", "reduce", rows.numel(), lambda: rows.sum(0)


def launch_each() -> None:
    backend: Any = dispatch.load("cuda")
    runtime = backend.library.cuda.runtime
    for title, name, flops, run in kernels():
        with te.Pool("cuda"):
            run()
            draft = backend._draft([run])  # It holds the launch's scratch.
            launch = next(node.launch for node in draft.nodes if node.launch.name == name)
            runtime.profilerStart(), backend._start(launch), runtime.profilerStop()
        print(json.dumps({"title": title, "flops": flops}), file=sys.stderr)


def measure(case: Case, rounds: int) -> Iterator[Record]:
    if not shutil.which("ncu"):
        raise RuntimeError("Nsight Compute's `ncu` is not on the PATH. It comes with the CUDA toolkit.")
    options = (
        "--profile-from-start off --clock-control none --section WarpStateStats --csv --page raw --print-units base"
    )
    metrics = ",".join([TIME, BYTES, *SHARES.values()])
    command = ["ncu", *options.split(), "--metrics", metrics, sys.executable, "-m", __name__]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"ncu failed: {done.stdout[-140:]} {done.stderr[-140:]}")
    lines = (done.stdout + done.stderr).splitlines()
    _, *rows = csv.DictReader(line for line in lines if line.startswith('"'))  # The first has the units.
    for kernel, row in zip((json.loads(line) for line in lines if line.startswith("{")), rows, strict=True):
        value = {key: float(x.replace(",", "")) for key, x in row.items() if re.fullmatch(r"[\d,]+\.?\d*", x)}
        stalls = {found[1]: x for key, x in value.items() if (found := STALL.fullmatch(key))}
        first = sorted(stalls.keys() - {"selected"}, key=stalls.__getitem__)[:-3:-1]
        flops, nbytes, nanoseconds = kernel["flops"], value[BYTES], value[TIME]
        rates = {
            "FLOPs_a_byte": flops / nbytes,
            "TFLOP/s": flops / nanoseconds / 1e3,
            "TB/s": nbytes / nanoseconds / 1e3,
        }
        shares = {name: value.get(metric, float("nan")) / 100 for name, metric in SHARES.items()}
        waits = ", ".join(f"{x} {stalls[x] / sum(stalls.values()):.0%}" for x in first)
        yield Record(case.kind, kernel["title"], figures={**rates, **shares, "its_warps_wait_for": waits})


if __name__ == "__main__":
    launch_each()
