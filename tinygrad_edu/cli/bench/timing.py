"""The timer. Contestants take turns, so that a busy moment favours none of them."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from .record import Outcomes

Times = dict[str, list[float]]


def turn(run: Callable[[], Any], count: int = 1, seconds: float = 0, wait: Callable[[], Any] = lambda: None) -> float:
    """The mean time of a run, over at least `count` runs and so many `seconds`. `wait` lets a device finish."""
    wait()
    start = perf_counter()
    for _ in range(count):
        run()
    while seconds and perf_counter() - start < seconds:
        run()
        count += 1
    wait()
    return (perf_counter() - start) / count


def in_turns(
    turns: Mapping[str, Callable[[], float]],
    rounds: int,
    units: int = 1,
    has_enough: Callable[[str, Times], bool] = lambda name, times: False,
) -> Outcomes:
    """Each of `turns` gives the time of a run. If a run does so many `units` of work, the result is for one of them."""
    times: Times = {name: [] for name in turns}
    for number in range(rounds):
        for name in list(turns)[:: -1 if number % 2 else 1]:  # Nobody always follows the same other.
            if not has_enough(name, times):
                times[name].append(turns[name]() / units)
    return {name: {"best": min(x), "median": statistics.median(x), "worst": max(x)} for name, x in times.items()}
