"""Checks both sides' answers, and then times them in turns. It runs in a process of its own, since it loads PyTorch."""

from __future__ import annotations

import itertools
import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.dispatch import backends
from ...training.models import GPT
from .. import cases, networks
from ..worker import CHECKED_RUNS
from . import ours, peer
from .cases import Race, chosen
from .ours import te
from .peer import torch

TURN_SECONDS, IN_A_GRAPH = 0.03, 10

#: As a share of the largest value: of a product, and of a step's first and last checked logits.
TOLERANCES = {"float32": (1e-5, 1e-4, 1e-2), "bfloat16": (2**-8, 3e-2, 5e-2)}

Runs = dict[str, Callable[[], Any]]


class Disagreement(Exception):
    pass


def _check(who: str, found: Any, wanted: NDArray[Any], tolerance: float) -> None:
    error, largest = np.abs(found.float().numpy(force=True) - wanted).max(), np.abs(wanted).max()
    if not error <= tolerance * largest:
        raise Disagreement(f"{who} is off by {error:.2g}, in values of up to {largest:.2g}")


def _turn(run: Callable[[], Any], count: int) -> float:
    te.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        run()
    te.cuda.synchronize()
    return (time.perf_counter() - start) / count


def _in_turns(runs: Runs, rounds: int, times: int = 1) -> dict[str, dict[str, float]]:
    counts = {name: max(3, int(TURN_SECONDS / min(_turn(run, 2) for _ in range(2)))) for name, run in runs.items()}
    turns: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[:: -1 if number % 2 else 1]:  # Nobody always follows the same other.
            turns[name].append(_turn(runs[name], counts[name]) / times)
    return {name: {"best": min(x), "median": statistics.median(x), "worst": max(x)} for name, x in turns.items()}


def _kernels(race: Race, rounds: int, peer_name: str, function: Callable[..., Any], *shapes: Any) -> dict[str, Any]:
    random, graphs = np.random.default_rng(0), {}
    values = [random.standard_normal(shape, np.float32) for shape in shapes]
    for name, side, library in ((peer_name, peer, torch), ("ours", ours, te)):
        inputs = [library.tensor(x, device="cuda").to(getattr(library, race.dtype)) for x in values]
        if library is torch:
            exact = function(torch, *(x.double() for x in inputs)).numpy(force=True)
        with te.use_rung(f"cuda/{race.rung}") if race.rung else nullcontext():
            _check(name, function(library, *inputs), exact, TOLERANCES[race.dtype][0])
            graphs[name] = side.repeated(partial(function, library, *inputs), IN_A_GRAPH), inputs
    return _in_turns({name: graph for name, (graph, _) in graphs.items()}, rounds, IN_A_GRAPH)


def gemm(race: Race, rounds: int) -> dict[str, Any]:
    seconds = _kernels(race, rounds, "cuBLAS", lambda library, a, b: a @ b, race.sizes * 2, race.sizes * 2)
    return {"flops": 2 * race.sizes[0] ** 3, "seconds": seconds}


def conv2d(race: Race, rounds: int) -> dict[str, Any]:
    *x, filters = race.sizes

    def forward(library: Any, x: Any, w: Any) -> Any:
        return library.nn.functional.conv2d(x, w, padding=1)

    seconds = _kernels(race, rounds, "cuDNN", forward, x, (filters, x[1], 3, 3))
    return {"flops": 18 * int(np.prod(race.sizes)), "seconds": seconds}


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
        wanted = logits["PyTorch eager"].float().numpy(force=True)
        for name, found in logits.items():
            _check(f"in step {number + 1}, {name}", found, wanted, TOLERANCES[race.dtype][1 + (number > 0)])
    return {"seconds": _in_turns(runs, rounds)}


def dispatch(race: Race, rounds: int) -> dict[str, Any]:
    """The lookup, and all of Python's time for the call. While the GPU is busy, neither delays it."""
    a = te.randn(*race.sizes * 2, device="cuda")
    whole, device, python = _in_turns({"ours": lambda: a @ a}, rounds), a.device, []
    lookup = min(timeit.repeat(lambda: backends[device].matmul, number=10_000, repeat=rounds)) / 10_000
    for _ in range(rounds):
        te.cuda.synchronize()
        python.append(timeit.timeit(lambda: a @ a, number=20) / 20)
    return {"seconds": whole, "lookup_seconds": lookup, "python_seconds": statistics.median(python)}


def main(path: str, rounds: str, *words: str) -> None:
    from tqdm import tqdm

    versions = {"ours": te.__version__, "torch": torch.__version__, "CUDA": torch.version.cuda}
    versions["cuDNN"] = torch.backends.cudnn.version()
    found: dict[str, Any] = {
        "device": te.cuda.get_device_name(),
        "versions": versions,
        "rounds": int(rounds),
        "races": [],
    }
    for race in tqdm(chosen(words), leave=False, disable=None):
        try:
            outcome = {"gemm": gemm, "conv2d": conv2d, "step": step, "dispatch": dispatch}[race.kind](race, int(rounds))
        except Disagreement as error:
            outcome = {"refused": str(error)}
        found["races"].append({"kind": race.kind, "name": race.name, **outcome})
    with open(path, "w", encoding="utf-8") as file:
        json.dump(found, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
