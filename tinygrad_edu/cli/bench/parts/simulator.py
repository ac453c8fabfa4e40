"""The simulator's findings beside a real GPU's. `ncu` and `compute-sanitizer` watch this file as a program."""

from __future__ import annotations

import csv
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tinygrad_edu_kernels import cuda, gpu, tasks
from tinygrad_edu_kernels.cuda import Launch, ladder
from tinygrad_edu_kernels.simulator import simulate

from ..cases import Case
from ..record import Record

ODD = {"m": 45, "n": 59, "k": 77, "rows": 45, "columns": 77, "height": 45, "width": 77}
COUNTED = ["gemm/uncoalesced", "vector_add/uncoalesced", "transpose/unpadded", "transpose/no_tile"]
# The GPU's assembler merges four neighbouring reads of shared memory into one, which the PTX does not show. These two
# variants leave it no choice: the first forbids merging, and the second is merged already.
COUNTED += ["gemm/uncoalesced/unmerged", "gemm/uncoalesced/merged"]
EDITS = {
    "unmerged": {"__shared__ float": "volatile __shared__ float"},
    "merged": {
        "__shared__ float": "__shared__ alignas(16) float",
        "step++)": "step += 4)",
        "total += a_tile[y][step] * b_tile[step][x];": "{ float4 four = *(float4*)&a_tile[y][step]; "
        + "".join(f"total += four.{part} * b_tile[step + {at}][x]; " for at, part in enumerate("xyzw"))
        + "}",
    },
}
FAULTY = ["gemm/no_first_barrier", "gemm/no_second_barrier", "gemm/no_bounds_check", "gemm/reference"]
FAULTY += ["reduction/no_barrier", "vector_add/no_bounds_check", "ladder/warp_tiles"]
COUNTERS = {
    "sectors": [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st", "red", "atom")],
    "bank_conflicts": [f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")],
}


def launch_of(case: str) -> Launch:
    (family, name, *variant), random = case.split("/"), np.random.default_rng(0)
    if case == "ladder/softmax":
        x, y, rows, columns = tasks.load("softmax").arguments(ODD, random)
        return cuda.softmax(x, y, rows, columns)
    task = tasks.load("gemm" if family == "ladder" else family)
    sizes = ODD | ({"n": 3001} if family in ("vector_add", "reduction") else {})
    args = task.arguments(sizes, random)
    if family == "ladder":
        return ladder.matmul(name, args[:3], *args[3:])
    source = task.wrong.get(name, task.reference)
    for old, new in EDITS[variant[0]].items() if variant else ():
        source = source.replace(old, new)
    return task.launch(source, sizes, args)


def under(tool: list[str], cases: list[str]) -> str:
    if not shutil.which(tool[0]):
        raise RuntimeError(f"`{tool[0]}` is not on the PATH. It comes with the CUDA toolkit.")
    return subprocess.run([*tool, sys.executable, "-m", __name__, *cases], capture_output=True, text=True).stdout


def compare_counts() -> Iterator[Record]:
    cases = [f"ladder/{name}" for name in (*ladder.RUNGS, "softmax")]
    cases += [f"{name}/reference" for name in tasks.names()] + COUNTED
    metrics = ",".join(metric for group in COUNTERS.values() for metric in group)
    report = under(["ncu", "--csv", "--page", "raw", "--clock-control", "none", "--metrics", metrics], cases)
    launches = list(csv.DictReader(line for line in report.splitlines() if line.startswith('"')))[1:]
    if len(launches) != len(cases):
        raise RuntimeError(f"ncu could not read the counters: {report[-260:]}")
    for case, counters in zip(cases, launches):
        costs = simulate(*(ours := launch_of(case))).costs
        gpu.run(real := launch_of(case))
        difference = max(abs(x - y).max() for x, y in zip(ours.args, real.args) if getattr(x, "dtype", 0) == np.float32)
        figures = {"largest_difference": float(difference)}
        for name, group in COUNTERS.items():
            counted = sum(int(counters[metric].replace(",", "")) for metric in group)
            figures |= {f"our_{name}": int(getattr(costs, name)), f"the_GPU's_{name}": counted}
        yield Record("simulator", case, figures=figures)


def compare_faults(case: str) -> Record:
    found = {"ours": ", ".join(sorted({fault.kind for fault in simulate(*launch_of(case)).faults})) or "none"}
    for tool in ("memcheck", "racecheck"):
        summary = re.search(r"SUMMARY: (.*)", under(["compute-sanitizer", "--tool", tool], [case]))
        found[tool] = summary[1] if summary else "did not run"
    return Record("simulator", case, figures=found)


def measure(case: Case, rounds: int) -> Iterator[Record]:
    yield from compare_counts()
    with ThreadPoolExecutor() as pool:
        yield from pool.map(compare_faults, FAULTY)


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # CuPy's pool rounds sizes up, which would hide a small overrun.
    for watched in sys.argv[1:]:
        gpu.run(launch_of(watched))
