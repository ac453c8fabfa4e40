"""The gate that an answer has to pass, and timing in turns."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

from .ours import te
from .peer import torch

TURN_SECONDS = 0.03

Runs = dict[str, Callable[[], Any]]


class Disagreement(Exception):
    pass


def as_torch(x: Any) -> Any:
    """One of either library's tensors, with no copy to the host."""
    if not isinstance(x, te.Tensor):
        return x.detach()
    return torch.from_dlpack((x.float() if x.dtype.is_narrow else x).detach())


def check(who: str, found: Any, wanted: Any, tolerance: float) -> None:
    """`tolerance` is a share of the largest value."""
    found, wanted = as_torch(found), as_torch(wanted)
    if found.shape != wanted.shape:
        raise Disagreement(f"{who} has shape {tuple(found.shape)}, and not {tuple(wanted.shape)}")
    error, largest = (found - wanted).abs().max().item(), wanted.abs().max().item()
    if not error <= tolerance * largest:
        raise Disagreement(f"{who} is off by {error:.2g}, in values of up to {largest:.2g}")


def _turn(run: Callable[[], Any], count: int) -> float:
    te.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        run()
    te.cuda.synchronize()
    return (time.perf_counter() - start) / count


def in_turns(runs: Runs, rounds: int, times: int = 1, seconds: float = TURN_SECONDS, least: int = 3) -> dict[str, Any]:
    """A turn takes about so many `seconds`, and at `least` so many runs. Each run does the work so many `times`."""
    counts = {name: max(least, int(seconds / _turn(run, least))) for name, run in runs.items()}
    turns: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[:: -1 if number % 2 else 1]:  # Nobody always follows the same other.
            if sum(turns[name]) < 10 * seconds or least > 1:
                turns[name].append(_turn(runs[name], counts[name]) / times)
    return {name: summary(times) for name, times in turns.items()}


def summary(times: list[float]) -> dict[str, float]:
    return {"best": min(times), "median": statistics.median(times), "worst": max(times)}
