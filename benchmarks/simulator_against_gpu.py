"""Puts the simulator's findings beside those of a real GPU. Needs one, with `ncu` and `compute-sanitizer`.

python benchmarks/simulator_against_gpu.py
"""

from __future__ import annotations

import csv
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tinygrad_edu_kernels import cuda, gpu, tasks
from tinygrad_edu_kernels.cuda import Launch, ladder
from tinygrad_edu_kernels.simulator import simulate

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
    return subprocess.run([*tool, sys.executable, __file__, *cases], capture_output=True, text=True).stdout


def compare_counts() -> None:
    cases = [f"ladder/{name}" for name in (*ladder.RUNGS, "softmax")]
    cases += [f"{name}/reference" for name in tasks.names()] + COUNTED
    metrics = ",".join(metric for group in COUNTERS.values() for metric in group)
    report = under(["ncu", "--csv", "--page", "raw", "--clock-control", "none", "--metrics", metrics], cases)
    launches = list(csv.DictReader(line for line in report.splitlines() if line.startswith('"')))[1:]
    if len(launches) != len(cases):
        raise SystemExit(f"ncu could not read the counters:\n{report}")
    print(f"{'ours / the GPU':28}{'largest difference':>20}{'sectors':>20}{'bank conflicts':>20}")
    for case, counters in zip(cases, launches):
        costs = simulate(*(ours := launch_of(case))).costs
        gpu.run(real := launch_of(case))
        difference = max(abs(x - y).max() for x, y in zip(ours.args, real.args) if getattr(x, "dtype", 0) == np.float32)
        pairs = [
            f"{getattr(costs, name)} / {sum(int(counters[metric].replace(',', '')) for metric in group)}"
            for name, group in COUNTERS.items()
        ]
        print(f"{case:28}{difference:20.1e}", *(f"{pair:>19}" for pair in pairs))


def compare_faults(case: str) -> str:
    faults = simulate(*launch_of(case)).faults
    found = [f"ours {sorted({fault.kind for fault in faults})}"]
    for tool in ("memcheck", "racecheck"):
        summary = re.search(r"SUMMARY: (.*)", under(["compute-sanitizer", "--tool", tool], [case]))
        found.append(f"{tool} {summary[1] if summary else 'did not run'}")
    return f"{case:28}{'; '.join(found)}"


def main() -> None:
    if cases := sys.argv[1:]:  # This is the run that a tool is watching.
        import cupy

        cupy.cuda.set_allocator(None)  # CuPy's pool rounds sizes up, which would hide a small overrun.
        for case in cases:
            gpu.run(launch_of(case))
        return
    compare_counts()
    with ThreadPoolExecutor() as pool:
        print(*pool.map(compare_faults, FAULTY), sep="\n")


if __name__ == "__main__":
    main()
