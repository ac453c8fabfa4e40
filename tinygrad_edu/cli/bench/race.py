"""Checks every contestant's answers, and then times those that are right, in turns."""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.dispatch import use_backend
from .cases import Case
from .contestants import ENTRIES, OURS, OURS_COMPILED
from .contestants.ours import Reference
from .worker import Session, Worker

Results = list[list[NDArray[Any]]]

#: As a share of the largest value. Adam turns a rounding error in a tiny gradient into a full step, so logits drift.
TOLERANCE, TOLERANCE_AFTER_TRAINING = 1e-4, 1e-2
TURN_SECONDS = 0.05


def reference(case: Case) -> Results:
    """From the `numpy` backend, which shares no kernel with `simd`."""
    with use_backend("numpy"):
        return Session(Reference("cpu", 1, False)).start(case, case.inputs())


def disagreement(case: Case, found: Results, wanted: Results) -> str | None:
    """What is wrong, if anything. A class only counts as the top one if it leads by more than rounding explains."""
    later = TOLERANCE_AFTER_TRAINING if case.kind == "step" else TOLERANCE
    for when, tolerance, results, rights in zip(("first", "last"), (TOLERANCE, later), found, wanted):
        if [x.shape for x in results] != [x.shape for x in rights]:
            return f"the {when} run's results have shapes {[x.shape for x in results]}"
        for result, right in zip(results, rights):
            error, largest = np.abs(result - right).max(), np.abs(right).max()
            if not error <= tolerance * largest:
                return f"the {when} run is off by {error:.2g}, in values of up to {largest:.2g}"
            if case.kind == "step":
                chosen = np.take_along_axis(right, result.argmax(-1)[:, None], -1)[:, 0]
                if wrong := np.count_nonzero(right.max(-1) - chosen > tolerance * largest / 4):
                    return f"in the {when} run, top-1 differs for {wrong} of {len(right)} samples"
    return None


def race(case: Case, wanted: Results, workers: Sequence[Worker], rounds: int) -> dict[str, dict[str, Any]]:
    """For each contestant, its seconds a run and their spread, or why it has none."""
    outcomes: dict[str, dict[str, Any]] = {}
    times: dict[Worker, list[float]] = {}
    for worker in (each for each in workers if case.kind in ENTRIES[each.name].kinds):
        try:
            wrong = disagreement(case, worker.ask("start", case, case.inputs()), wanted)
        except RuntimeError as error:
            outcomes[worker.name] = {"failed": str(error)}
            continue
        outcomes[worker.name] = {"refused": wrong}
        if not wrong:
            times[worker] = []
    for number in range(rounds):
        for worker in list(times)[:: -1 if number % 2 else 1]:  # Nobody always follows the same other.
            if number < 3 or min(times[worker]) < 20 * min(map(min, times.values())):  # Else the order is clear.
                times[worker].append(worker.ask("turn", TURN_SECONDS))
    for worker, turns in times.items():
        outcomes[worker.name] = {"best": min(turns), "median": statistics.median(turns), "worst": max(turns)}
    return outcomes


def dispatch(workers: Sequence[Worker], size: int = 512) -> dict[str, float]:
    return next(worker for worker in workers if worker.name == OURS).ask("dispatch", size)


def first_steps(case: Case, device: str, threads: int) -> dict[str, float]:
    """In a new process with an empty kernel cache, and then in another that finds the cache filled."""
    seconds = {}
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "cached"):
            with closing(Worker(OURS_COMPILED, device, threads, TINYGRAD_EDU_CACHE=cache)) as worker:
                seconds[state] = worker.ask("until_replay", case, case.inputs())
    return seconds
