"""Runs PyTorch's op samples on some backends, and rewrites their columns in docs/ops.md: `op_table.py BACKEND ...`."""

import multiprocessing
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import op_db  # noqa: E402
import tinygrad_edu as te  # noqa: E402
from tinygrad_edu.core import dispatch  # noqa: E402

PAGE, EVERY = ROOT / "docs/ops.md", 8
HEAD = f"""# Ops by backend

`python tools/op_table.py BACKEND` writes this page. For each op that is offered, it runs every {EVERY}th of PyTorch's
own float32 samples, in value and gradient. "yes" means that they agree, "no" that the backend refuses them with a
clear error, and "wrong" that one differs. [Differences from PyTorch](pytorch.md) has the tolerance.
"""


def verdict(task: tuple[str, str]) -> str:
    backend, name = task
    device = dispatch.load(backend).device.type
    if device == "cpu":
        te.use_backend(backend)
        dispatch.load("simd").smallest = 0  # Otherwise samples this small would all be handed to NumPy.
    try:
        agreed, refused = op_db.check_entry(op_db.entries()[name], device, EVERY)
    except Exception as error:
        print(f"{backend}, {name}: {error!r:.400}", flush=True)
        return "wrong"
    return "no" if refused and not agreed else "yes"


def read() -> dict[str, dict[str, str]]:
    """For each backend, the verdict on each op."""
    text = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| ")]
    return {
        backend: {name: row[at] for row in rows[1:] for name in re.findall(r"`(.*?)`", row[-1])}
        for at, backend in enumerate(rows[0][:-1] if rows else ())
    }


def write(columns: dict[str, dict[str, str]]) -> None:
    backends, groups = sorted(columns, key=dispatch.names().index), defaultdict(list)
    for name in sorted(op_db.entries()):
        groups[tuple(columns[backend].get(name, "not run") for backend in backends), op_db.family(name)].append(name)
    lines = [f"| {' | '.join(backends)} | Ops |", "|---" * (len(backends) + 1) + "|"]
    for (verdicts, _), names in sorted(groups.items(), reverse=True):
        lines.append(f"| {' | '.join(verdicts)} | {', '.join(f'`{name}`' for name in names)} |")
    lines.append(f"| {' | '.join(str(list(columns[each].values()).count('yes')) for each in backends)} | in all |")
    PAGE.write_text("\n".join([HEAD, *lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    ops, found = list(op_db.entries()), read()
    with multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
        for each in sys.argv[1:]:
            found[each] = dict(zip(ops, pool.map(verdict, [(each, name) for name in ops], 2)))
            write(found)
