"""Races of the small reference networks' steps, and the cost of dispatch."""

from __future__ import annotations

import itertools
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.dispatch import backends
from ....training.models import GPT
from .. import cases, networks
from ..worker import CHECKED_RUNS
from . import ours, peer
from .cases import Race
from .ours import te
from .peer import torch
from .timing import check, in_turns

#: As a share of the largest value: of a step's first and last checked logits.
TOLERANCES = {"float32": (1e-4, 1e-2), "bfloat16": (3e-2, 5e-2)}


def workload(race: Race) -> tuple[Any, Callable[..., Any], NDArray[Any], NDArray[Any]]:
    """Our module, the same network as a function, and some batches of inputs and labels."""
    if race.name == "GPT-10M":
        te.manual_seed(0)
        x, labels = np.random.default_rng(0).integers(65, size=(2, cases.BATCHES, 64, 256))
        return GPT(65, 256, 384, 6, 6), partial(networks.gpt, layers=6, heads=6), x, labels.reshape(len(x), -1)
    (case,) = (case for case in cases.CASES if case.name == race.name)
    inputs = case.inputs()
    return cases.model(case), getattr(networks, case.function), inputs["x"], inputs["labels"]


def over_batches(library: Any, step: Callable[..., Any], *data: NDArray[Any]) -> Callable[[], Any]:
    batches = itertools.cycle([[library.tensor(x, device="cuda") for x in batch] for batch in zip(*data)])
    return lambda: step(*next(batches))


def rehearse_step(race: Race) -> None:
    module, _, *data = workload(race)
    run = over_batches(te, ours.step(module, race.dtype), *data)
    for _ in range(CHECKED_RUNS):
        run()


def step(race: Race, rounds: int) -> dict[str, Any]:
    module, network, *data = workload(race)
    weights = {name: x.numpy(force=True).copy() for name, x in module.named_parameters()}
    runs = {
        "PyTorch eager": over_batches(torch, peer.step(network, weights, race.dtype, False), *data),
        "PyTorch with CUDA graphs": over_batches(torch, peer.step(network, weights, race.dtype, True), *data),
        "ours": over_batches(te, ours.step(module, race.dtype), *data),
    }
    for number in range(CHECKED_RUNS):
        logits = {name: run() for name, run in runs.items()}
        wanted = logits["PyTorch eager"].float()
        for name, found in logits.items():
            check(f"in step {number + 1}, {name}", found, wanted, TOLERANCES[race.dtype][number > 0])
    return {"seconds": in_turns(runs, rounds)}


def dispatch(race: Race, rounds: int) -> dict[str, Any]:
    """The lookup, and all of Python's time for the call. While the GPU is busy, neither delays it."""
    a = te.randn(*race.sizes * 2, device="cuda")
    whole, device, python = in_turns({"ours": lambda: a @ a}, rounds), a.device, []
    lookup = min(timeit.repeat(lambda: backends[device].matmul, number=10_000, repeat=rounds)) / 10_000
    for _ in range(rounds):
        te.cuda.synchronize()
        python.append(timeit.timeit(lambda: a @ a, number=20) / 20)
    return {"seconds": whole, "lookup_seconds": lookup, "python_seconds": statistics.median(python)}
