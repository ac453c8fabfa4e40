"""Runs races in processes of their own, which load PyTorch, and stops one that takes too long.

Compiling takes far longer than racing. So all processes first rehearse their races side by side, which compiles the
kernels of both libraries. Then one at a time has the GPU to itself, checks the answers, and is timed.
"""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from .cases import Race

LIMIT, FOR_A_MODEL = 60.0, 10  # Seconds for a race, and how many times as many for one of a whole model.
_MODELS = ("compiled", "eager")


def _answer(task: str, race: Race, rounds: int) -> dict[str, Any]:
    from . import layers, steps, sweeping, training
    from .ours import te
    from .peer import torch

    if task == "versions":
        versions = {"ours": te.__version__, "torch": torch.__version__, "CUDA": torch.version.cuda}
        return {"device": te.cuda.get_device_name(), "versions": versions | {"cuDNN": torch.backends.cudnn.version()}}
    ways: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        **dict.fromkeys(layers.LAYERS, (layers.rehearse, layers.measure)),
        **dict.fromkeys(_MODELS, (training.rehearse_ours, training.measure)),
        "step": (steps.rehearse_step, steps.step),
        "dispatch": (lambda race: None, steps.dispatch),
        "sweep": (sweeping.rehearse, sweeping.sweep),
    }
    rehearse, measure = ways[race.kind]
    try:
        if task == "measure":
            return measure(race, rounds)
        return (training.rehearse_peer if task == "rehearse the peer" else rehearse)(race) or {}
    finally:
        if race.kind != "sweep" or te.cuda.memory_reserved() + torch.cuda.memory_reserved() > 2**31:
            training.tidy()


def _serve(line: Any) -> None:
    from . import peer
    from .timing import Disagreement, te

    peer.set_up()
    while True:
        try:
            line.send(_answer(*line.recv()))
        except EOFError:
            return
        except Disagreement as error:
            line.send({"refused": str(error)})
        except Exception as error:  # Either library can raise anything, and the other races should still be run.
            te.cuda.synchronize()  # If the GPU has faulted, this ends the process, and the next race gets a new one.
            line.send({"refused": f"{type(error).__name__}: {error}"[:300]})


class Worker:
    def __init__(self, serve: Callable[[Any], None] = _serve) -> None:
        self._serve = serve
        self._process: Any = None
        self._line: Any = None

    def ask(self, task: str, race: Race, rounds: int, limit: float) -> dict[str, Any]:
        if self._process is None:
            context: Any = multiprocessing.get_context("spawn")
            self._line, theirs = context.Pipe()
            self._process = context.Process(target=self._serve, args=(theirs,))
            self._process.start()
            theirs.close()
            limit += LIMIT  # Starting takes its time too.
        limit *= FOR_A_MODEL if race.kind in _MODELS else 1
        try:
            self._line.send((task, race, rounds))
            if self._line.poll(limit):
                return self._line.recv()
            why = f"it was stopped after {limit:g} s"
        except (EOFError, OSError):
            why = "its process ended, with the error above"
        self.close()
        return {"refused": why}

    def close(self) -> None:
        if process := self._process:
            process.kill(), process.join(), self._line.close()
        self._process = None


def rehearse(races: Sequence[Race], workers: Sequence[Worker], limit: float) -> dict[Race, Worker]:
    """Returns who has each race's kernels loaded. What fails here is reported when it is measured."""
    idle, owners = SimpleQueue[Worker](), dict[Race, Worker]()
    for worker in workers:
        idle.put(worker)

    def run(task: str, race: Race) -> None:
        worker = idle.get()
        if task == "rehearse the peer" or race.kind != "compiled":  # Ours are on disk, for any process to find.
            owners[race] = worker
        worker.ask(task, race, 0, limit)
        idle.put(worker)

    tasks = [("rehearse the peer", race) for race in races if race.kind == "compiled"]
    tasks += [("rehearse", race) for race in sorted(races, key=lambda race: race.kind not in _MODELS)]
    with ThreadPoolExecutor(len(workers)) as threads:
        list(threads.map(run, *zip(*tasks)))
    return owners


def results(races: Sequence[Race], rounds: int, jobs: int, limit: float) -> Generator[dict[str, Any], None, None]:
    """First the GPU and the versions, and then each race's outcome."""
    workers = [Worker() for _ in range(min(jobs, 2 * len(races)))]
    try:
        owners = rehearse(races, workers, limit) if len(workers) > 1 else dict.fromkeys(races, workers[0])
        yield workers[0].ask("versions", races[0], rounds, limit)
        for race in races:
            yield {"kind": race.kind, "name": race.name, **owners[race].ask("measure", race, rounds, limit)}
    finally:
        for worker in workers:
            worker.close()
