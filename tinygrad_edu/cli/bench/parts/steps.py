"""Races of the small reference networks' steps, and the cost of dispatch."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.dispatch import backends
from ....training.models import GPT
from .. import cases, networks
from ..cases import Case
from ..gate import CHECKED_RUNS, check
from ..record import Record
from ..timing import in_turns
from . import ours, peer
from .ours import te
from .peer import as_torch, torch, turns

#: As a share of the largest value: of a step's first and last checked logits.
TOLERANCES = {"float32": (1e-4, 1e-2), "bfloat16": (3e-2, 5e-2)}


def workload(case: Case) -> tuple[Any, Callable[..., Any], NDArray[Any], NDArray[Any]]:
    """Our module, the same network as a function, and some batches of inputs and labels."""
    if case.name == "GPT-10M":
        te.manual_seed(0)
        x, labels = np.random.default_rng(0).integers(65, size=(2, cases.BATCHES, 64, 256))
        return GPT(65, 256, 384, 6, 6), partial(networks.gpt, layers=6, heads=6), x, labels.reshape(len(x), -1)
    inputs = case.inputs()
    return cases.model(case), getattr(networks, case.function), inputs["x"], inputs["labels"]


def over_batches(library: Any, step: Callable[..., Any], *data: NDArray[Any]) -> Callable[[], Any]:
    return networks.over_batches(step, partial(library.tensor, device="cuda"), *data)


def rehearse(case: Case) -> None:
    module, _, *data = workload(case)
    run = over_batches(te, ours.step(module, case.dtype), *data)
    for _ in range(CHECKED_RUNS):
        run()


def measure(case: Case, rounds: int) -> Iterator[Record]:
    module, network, *data = workload(case)
    weights = {name: x.numpy(force=True).copy() for name, x in module.named_parameters()}
    runs = {
        "PyTorch eager": over_batches(torch, peer.step(network, weights, case.dtype, False), *data),
        "PyTorch with CUDA graphs": over_batches(torch, peer.step(network, weights, case.dtype, True), *data),
        "ours": over_batches(te, ours.step(module, case.dtype), *data),
    }
    for number in range(CHECKED_RUNS):
        logits = {name: as_torch(run()[0]) for name, run in runs.items()}
        wanted = logits["PyTorch eager"].float()
        for name, found in logits.items():
            check(f"in step {number + 1}, {name}", found, wanted, TOLERANCES[case.dtype][number > 0])
    yield Record(case.kind, case.name, in_turns(turns(runs), rounds))


def dispatch(case: Case, rounds: int) -> Iterator[Record]:
    """The lookup, and all of Python's time for the call. While the GPU is busy, neither delays it."""
    a = te.randn(*case.sizes * 2, device="cuda")
    whole, device = in_turns(turns({"ours": lambda: a @ a}), rounds), a.device
    lookup = min(timeit.repeat(lambda: backends[device].matmul, number=10_000, repeat=rounds)) / 10_000
    python = statistics.median(timeit.repeat(lambda: a @ a, te.cuda.synchronize, number=20, repeat=rounds)) / 20
    yield Record(case.kind, case.name, whole, {"lookup_seconds": lookup, "python_seconds": python})
