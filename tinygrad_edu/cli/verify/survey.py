"""Runs the cases on each backend that works here, and sums up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import ops
from ...compiler.target import replaying_backend
from ...core import dispatch, dtypes
from ...core.dispatch import Backend
from .cases import CASES, Case
from .checks import TOLERANCES, check, running_on

DTYPES = {name: getattr(dtypes, name.replace("bool", "bool_")) for case in CASES for name in case.dtypes}


def _holds(backend: Backend, name: str) -> bool:
    """A backend says so when a dtype is not among its own."""
    try:
        with running_on(backend):
            ops.ones(2, dtype=DTYPES[name], device=backend.device)
    except (TypeError, RuntimeError):
        return False
    return True


def _suits(case: Case, backend: Backend) -> bool:
    return case.only_on in (None, backend.name) and not (
        case.compiled and replaying_backend(backend.device) is not backend
    )


def _row(case: Case, backend: Backend, name: str) -> dict[str, Any]:
    row: dict[str, Any] = {"backend": backend.name, "kernel": case.kernel, "case": case.name, "dtype": name}
    try:
        with np.errstate(all="ignore"):
            findings = list(check(case, backend, DTYPES[name]))
    except Exception as error:  # A broken kernel can raise anything, and the others should still be checked.
        return row | {"checks": 1, "share_of_tolerance": None, "failures": [f"{type(error).__name__}: {error}"]}
    failures = [f"{x.check}: off by {x.error:.2g}, and {x.tolerance:.2g} is allowed" for x in findings if not x.passed]
    share = max((x.error / x.tolerance for x in findings if x.tolerance), default=0.0)
    return row | {
        "checks": len(findings),
        "share_of_tolerance": share if share < np.inf else None,
        "failures": failures,
    }


def survey(backends: Sequence[str], kernels: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    from tqdm import tqdm

    found: dict[str, Any] = {"tolerances": TOLERANCES, "absent": {}, "lacking": {}, "rows": []}
    for backend_name in backends:
        try:
            backend = dispatch.load(backend_name)
        except (RuntimeError, ImportError) as error:
            found["absent"][backend_name] = str(error)
            continue
        lacking = found["lacking"][backend_name] = [x for x in names if x != "float32" and not _holds(backend, x)]
        cases = [case for case in CASES if case.kernel in kernels and _suits(case, backend)]
        work = [(case, name) for case in cases for name in case.dtypes if name in names and name not in lacking]
        found["rows"] += [
            _row(case, backend, name) for case, name in tqdm(work, backend_name, leave=False, disable=None)
        ]
    return found | {"passed": bool(found["rows"]) and not any(row["failures"] for row in found["rows"])}


def table(found: dict[str, Any]) -> str:
    groups = defaultdict(list)
    for row in found["rows"]:
        groups[row["backend"], row["kernel"]].append(row)
    lines = [f"{'Backend':9}{'Kernel':17}{'Dtypes':>6}{'Checks':>8}  Worst error, of what is allowed"]
    for (backend, kernel), rows in groups.items():
        failed, worst = sum(bool(row["failures"]) for row in rows), max(row["share_of_tolerance"] or 0 for row in rows)
        verdict = f"✗ {failed} of {len(rows)} cases fail" if failed else f"{worst:.0%}"
        counts = f"{len({row['dtype'] for row in rows}):6}{sum(row['checks'] for row in rows):8}"
        lines.append(f"{backend:9}{kernel:17}{counts}  {verdict}")
    for row in found["rows"]:
        lines += [
            f"✗ {row['backend']}, {row['kernel']}, {row['case']}, {row['dtype']}: {x}" for x in row["failures"][:1]
        ]
    lines += [f"{name} was not checked: {reason}" for name, reason in found["absent"].items()]
    lines += [f"{name} has no {', '.join(lacking)}." for name, lacking in found["lacking"].items() if lacking]
    lines.append(
        "Allowed: " + ", ".join(f"{name} {x:g}" for name, x in found["tolerances"].items()) + "; integers exact."
    )
    checks = sum(row["checks"] for row in found["rows"])
    return "\n".join(
        [*lines, f"All {checks:,} checks pass." if found["passed"] else "FAILED" if checks else "Nothing was checked."]
    )
