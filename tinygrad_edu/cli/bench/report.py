"""Turns the measurements into ratios, and into tables in Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from ...records.profile import duration
from .contestants import OURS, OURS_COMPILED

Run = dict[str, Any]  # All that was measured with one number of threads.

_TITLES = {"gemm": "Product, m x n x k", "op": "Forward and backward", "step": "Training step"}


def ratios(run: Run, kind: str, ours: str, peers: Sequence[str]) -> dict[str, float]:
    """For each case, our speed over that of the fastest of `peers`."""
    found = {}
    for case in (each for each in run["cases"] if each["kind"] == kind):
        times = {name: outcome["best"] for name, outcome in case["contestants"].items() if "best" in outcome}
        if ours in times and (theirs := [times[name] for name in peers if name in times]):
            found[case["name"]] = min(theirs) / times[ours]
    return found


def summary(run: Run) -> dict[str, str]:
    def each(found: dict[str, float]) -> str:
        return ", ".join(f"{name} {ratio:.2f}" for name, ratio in found.items())

    lines = {}
    if found := ratios(run, "gemm", OURS, ("numpy", "torch")):
        words = f"geometric mean {statistics.geometric_mean(found.values()):.2f}, lowest {min(found.values()):.2f}"
        lines["Products, over the faster of NumPy and PyTorch"] = words
    if found := ratios(run, "step", OURS_COMPILED, ("torch",)):
        lines["Compiled step, over PyTorch eager"] = each(found)
    if found := ratios(run, "step", OURS_COMPILED, ("torch.compile",)):
        lines["Compiled step, over torch.compile"] = f"geometric mean {statistics.geometric_mean(found.values()):.2f}"
    if found := ratios(run, "step", OURS, ("torch",)):
        lines["Eager step, over PyTorch eager"] = each(found)
    if cost := run.get("dispatch"):
        for measure, words in (("alone", "Dispatch alone"), ("in_place", "Dispatch between kernels")):
            share = f"{cost[measure] / cost['seconds']:.1%} ({duration(cost[measure])})"
            lines[f"{words}, of a {cost['size']} x {cost['size']} product"] = share
    if first := run.get("first_steps"):
        lines["Compiling the GPT step"] = f"{first['cold']:.1f} s cold, {first['cached']:.1f} s from the disk cache"
    return lines


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "|".join("-" * (width + 2) for width in widths) + "|", *lines[1:]])


def _cell(case: dict[str, Any], name: str) -> str:
    outcome = case["contestants"].get(name, {})
    if "best" not in outcome:
        return next(iter(outcome), "")
    return f"{case['flops'] / outcome['best'] / 1e9:.0f}" if case["kind"] == "gemm" else duration(outcome["best"])


def _threads(run: Run) -> str:
    return f"{run['threads']} thread{'s' if run['threads'] > 1 else ''}"


def _sections(report: dict[str, Any]) -> Iterator[str]:
    runs, machine = report["runs"], report["machine"]
    versions = "; ".join(f"{name} {version}" for name, version in report["versions"].items())
    yield f"{machine['name']}, {machine['instructions']}, {machine['cores']} cores. {versions}."
    summaries = [summary(run) for run in runs]
    if measures := list(dict.fromkeys(measure for each in summaries for measure in each)):
        rows = [[measure, *(each.get(measure, "") for each in summaries)] for measure in measures]
        yield _table([["Measure", *map(_threads, runs)], *rows])
    for kind, title in _TITLES.items():
        by_case = list(zip(*([case for case in run["cases"] if case["kind"] == kind] for run in runs)))
        if by_case:
            names = list(by_case[0][0]["contestants"])
            rows = [
                [cases[0]["name"], *(" / ".join(_cell(x, name) for x in cases) for name in names)] for cases in by_case
            ]
            yield f"{'GFLOP/s' if kind == 'gemm' else 'Times'} with {' / '.join(map(_threads, runs))}:"
            yield _table([[title, *names], *rows])
    timed = [x for run in runs for case in run["cases"] for x in case["contestants"].values() if "best" in x]
    if timed:
        spread = statistics.median(outcome["median"] / outcome["best"] - 1 for outcome in timed)
        yield f"Each is the best of up to {report['rounds']} turns. The median turn was typically {spread:.0%} slower."
    if (busy := report["cores_used_by_others"]) > 0.2:
        yield f"Other programs kept {busy:.1f} cores busy meanwhile, so these figures are unreliable."
    yield from (f"{name} did not run: {why}" for name, why in report["absent"].items())
    yield from problems(report)


def problems(report: dict[str, Any], only: Sequence[str] | None = None) -> list[str]:
    """Why some contestants got no time."""
    found = (
        f"No time for {name} on {case['name']}: {outcome.get('refused') or outcome['failed']}"
        for run in report["runs"]
        for case in run["cases"]
        for name, outcome in case["contestants"].items()
        if "best" not in outcome and (only is None or name in only)
    )
    return list(dict.fromkeys(found))


def markdown(report: dict[str, Any]) -> str:
    return "\n\n".join(_sections(report))
