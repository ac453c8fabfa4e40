"""In which processes the cases run. Each part names one of the public functions here, which yields its records."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib import util
from itertools import groupby
from queue import SimpleQueue
from typing import Any

from ...backends.threads import get_num_threads
from .cases import Case
from .contestants import ENTRIES, OURS, PEERS
from .contestants.session import Player
from .parts import PARTS
from .record import Record
from .worker import Worker, call

LIMIT = 60.0  # Seconds for a case on the GPU, and as many again for a process to start.


def _with_progress(cases: Sequence[Case]) -> Iterator[Case]:
    from tqdm import tqdm

    for case in (bar := tqdm(cases, leave=False, disable=None)):
        bar.set_description(case.name[:40])
        yield case


def _others_cpu_seconds() -> float:
    """Of all processes but this one and its finished workers. A busy machine spoils the figures, so the report says."""
    import psutil

    everyone = psutil.cpu_times()
    return everyone.user + everyone.system + getattr(everyone, "nice", 0) - sum(os.times()[:4])


def apart(cases: Sequence[Case], arguments: Namespace, about: dict[str, Any]) -> Iterator[Record]:
    """Each contestant has a process of its own, and a new one for each number of threads."""
    asked = PEERS if arguments.peers is None else arguments.peers
    for name in (name for name in asked if not util.find_spec(ENTRIES[name].needs)):
        about["absent"][name] = f"it is not installed (pip install {ENTRIES[name].needs})."
    names = [
        name
        for name, entry in ENTRIES.items()
        if (name not in PEERS or name in asked) and name not in about["absent"]
        if name == OURS or any(case.kind in entry.kinds for case in cases)
    ]
    start, others = time.perf_counter(), _others_cpu_seconds()
    for threads in arguments.threads or sorted({1, get_num_threads()}):
        with ExitStack() as stack:
            players = {name: stack.enter_context(closing(Player(name, threads))) for name in names}
            for name in names:
                try:
                    about["versions"][ENTRIES[name].needs if name in PEERS else OURS] = players[name].do("version")
                except RuntimeError as error:
                    if name not in PEERS:
                        raise
                    about["absent"][name] = str(error)
                    del players[name]
            for case in _with_progress(cases):
                part = PARTS["cpu"][case.kind]
                for record in call(part.measure, case, arguments.rounds or part.rounds, players):
                    yield replace(record, threads=threads)
    about["cores_used_by_others"] = max(0.0, _others_cpu_seconds() - others) / (time.perf_counter() - start)


def together(cases: Sequence[Case], arguments: Namespace, about: dict[str, Any]) -> Iterator[Record]:
    """Both sides of a case share a process, and have the GPU to themselves.

    Compiling takes far longer than racing. So with --jobs, so many processes first rehearse their cases side by side,
    which compiles the kernels of both libraries. A case is then measured by the process that has its kernels loaded.
    """
    parts, idle = PARTS["cuda"], SimpleQueue[Worker]()
    workers = [Worker() for _ in range(min(arguments.jobs or 1, 2 * len(cases)))]
    owners = dict.fromkeys(cases, workers[0])

    def ask(worker: Worker, function: str, case: Case, *args: Any) -> Any:
        seconds = (arguments.limit or LIMIT) + (LIMIT if worker.process is None else 0)
        return worker.ask("parts.peer:hosted", function, case, *args, limit=seconds * parts[case.kind].patience)

    def rehearse(function: str, case: Case) -> None:
        worker = idle.get()
        if function == parts[case.kind].rehearse[0]:
            owners[case] = worker
        with suppress(RuntimeError):  # What fails here is reported when it is measured.
            ask(worker, function, case)
        idle.put(worker)

    with ExitStack() as stack:
        for worker in workers:
            idle.put(stack.enter_context(closing(worker)))
        if len(workers) > 1:
            tasks = [(function, case) for case in cases for function in parts[case.kind].rehearse]
            tasks.sort(key=lambda task: -parts[task[1].kind].patience)  # The longest go first.
            with ThreadPoolExecutor(len(workers)) as threads:
                list(threads.map(lambda task: rehearse(*task), tasks))
        try:
            about["versions"] |= ask(workers[0], "parts.peer:versions", cases[0])
        except RuntimeError as error:
            raise RuntimeError(f"The races cannot start: {error}. Is this PyTorch built for CUDA?") from None
        for case in _with_progress(cases):
            part = parts[case.kind]
            try:
                yield from ask(owners[case], part.measure, case, arguments.rounds or part.rounds)
            except RuntimeError as error:
                yield Record(case.kind, case.name, refused=str(error))


def alone(cases: Sequence[Case], arguments: Namespace, about: dict[str, Any]) -> Iterator[Record]:
    """Each part has a new process, so it may change any setting there."""
    for kind, group in groupby(cases, lambda case: case.kind):
        part = PARTS[arguments.device][kind]
        options = {name: value for name in part.options if (value := getattr(arguments, name)) is not None}
        with closing(Worker()) as worker:
            for case in _with_progress(list(group)):
                try:
                    yield from worker.ask(part.measure, case, arguments.rounds or part.rounds, **options)
                except RuntimeError as error:
                    yield Record(kind, case.name, refused=str(error))


def here(cases: Sequence[Case], arguments: Namespace, about: dict[str, Any]) -> Iterator[Record]:
    """In the command's own process, which is the one that `mpiexec` has made a rank."""
    for case in cases:
        part = PARTS[arguments.device][case.kind]
        yield from call(part.measure, case, arguments.rounds or part.rounds)
