"""Time this engine against its peers, once their answers agree."""

from __future__ import annotations

import argparse
import json
import os
import platform
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib import metadata, util
from pathlib import Path
from typing import Any

from ...backends.threads import get_num_threads
from ...serialization.files import check_report, write_report
from . import race, report
from .cases import CASES, Case
from .contestants import ENTRIES, OURS, OURS_COMPILED
from .gpu import command as on_gpu
from .gpu.cases import KINDS
from .worker import Worker

_PEERS = [name for name in ENTRIES if name not in (OURS, OURS_COMPILED)]
_EXTRAS = ("dispatch", "compile-time")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "gemm, op, step, dispatch, compile-time, or the start of a case's name, such as GPT or conv2d"
    what += f". With --device cuda: {', '.join(KINDS)}, or a kind and a part of a name, such as sweep:cumsum"
    parser.add_argument("only", nargs="*", metavar="WHAT", help=f"{what} (default: all)")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, nargs="+", metavar="N", help="default: 1, and then every core")
    parser.add_argument("--peers", nargs="*", choices=_PEERS, help="default: all that are installed")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each contestant on each case (default: 9)")
    parser.add_argument("--jobs", type=int, metavar="N", help="on a GPU, processes that compile at once (default: 1)")
    limit = "on a GPU, stop a case after so long, and a whole model after ten times that (default: 60)"
    parser.add_argument("--limit", type=float, metavar="SECONDS", help=limit)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the JSON there")


def _chosen(words: Sequence[str]) -> list[Case]:
    def fits(case: Case, word: str) -> bool:
        return word == case.kind or case.name.lower().startswith(word.lower())

    for word in words:
        if word not in _EXTRAS and not any(fits(case, word) for case in CASES):
            names = "; ".join(case.name for case in CASES)
            raise ValueError(
                f"Nothing is called {word!r}. Give gemm, op, step, {', '.join(_EXTRAS)}, or one of: {names}."
            )
    return [case for case in CASES if not words or any(fits(case, word) for word in words)]


def _machine() -> dict[str, Any]:
    from tinygrad_edu_kernels.cpu import machine

    cpu = {"name": machine.cpu_name(), "instructions": machine.INSTRUCTIONS, "cores": get_num_threads()}
    return {
        **cpu,
        "caches": {cache.name: cache.nbytes for cache in machine.caches()},
        "system": f"{platform.system()} {platform.machine()}",
    }


def _others_cpu_seconds() -> float:
    """Of all processes but this one and its finished workers. A busy machine spoils the figures, so the report says."""
    import psutil

    everyone = psutil.cpu_times()
    return everyone.user + everyone.system + getattr(everyone, "nice", 0) - sum(os.times()[:4])


def _measure(arguments: argparse.Namespace, cases: list[Case], names: list[str], found: dict[str, Any]) -> None:
    from tqdm import tqdm

    extras = [extra for extra in _EXTRAS if extra in arguments.only or not arguments.only]
    wanted: dict[str, race.Results] = {}
    for threads in arguments.threads:
        run: dict[str, Any] = {"threads": threads, "cases": []}
        found["runs"].append(run)
        with ExitStack() as stack:
            workers = [stack.enter_context(closing(Worker(name, arguments.device, threads))) for name in names]
            for worker in list(workers):
                try:
                    found["versions"][ENTRIES[worker.name].needs if worker.name in _PEERS else OURS] = worker.ask(
                        "version"
                    )
                except RuntimeError as error:
                    if worker.name not in _PEERS:
                        raise
                    found["absent"][worker.name] = str(error)
                    workers.remove(worker)
            for case in (bar := tqdm(cases, leave=False, disable=None)):
                bar.set_description(f"{case.name}, threads: {threads}")
                wanted[case.name] = wanted.get(case.name) or race.reference(case)
                outcomes = race.race(case, wanted[case.name], workers, arguments.rounds)
                run["cases"].append(
                    {"kind": case.kind, "name": case.name, "flops": case.flops, "contestants": outcomes}
                )
            if "dispatch" in extras and arguments.device == "cpu":
                run["dispatch"] = race.dispatch(workers)
        if "compile-time" in extras:
            run["first_steps"] = race.first_steps(_chosen(["GPT"])[0], arguments.device, threads)


def run(arguments: argparse.Namespace) -> int:
    if arguments.rounds < 1:
        raise ValueError(f"--rounds must be 1 or more, not {arguments.rounds}.")
    if arguments.output and (arguments.output.is_dir() or not arguments.output.parent.is_dir()):
        raise ValueError(f"--output must name a file in a folder that exists, not {arguments.output}.")
    if arguments.output:
        check_report(arguments.output)
    if arguments.device == "cuda":
        return on_gpu.run(arguments)
    if arguments.jobs is not None or arguments.limit is not None:
        raise ValueError("--jobs and --limit are for --device cuda. Leave them out.")
    cases, cores = _chosen(arguments.only), get_num_threads()
    arguments.threads = arguments.threads or sorted({1, cores})
    if not all(1 <= count <= cores for count in arguments.threads):
        raise ValueError(f"--threads takes numbers from 1 to {cores}, the cores here, not {arguments.threads}.")

    asked = _PEERS if arguments.peers is None else arguments.peers
    absent = {name: f"pip install {ENTRIES[name].needs}" for name in asked if not util.find_spec(ENTRIES[name].needs)}
    names = [
        name
        for name, entry in ENTRIES.items()
        if (name not in _PEERS or name in asked) and name not in absent and arguments.device in entry.devices
        if name == OURS or any(case.kind in entry.kinds for case in cases)
    ]
    versions = {"Python": platform.python_version(), "numba": metadata.version("numba")}
    found = {"machine": _machine(), "device": arguments.device, "versions": versions, "rounds": arguments.rounds}
    found |= {"absent": {name: f"it is not installed ({how})." for name, how in absent.items()}, "runs": []}
    start, others = time.perf_counter(), _others_cpu_seconds()
    _measure(arguments, cases, names, found)
    found["cores_used_by_others"] = max(0.0, _others_cpu_seconds() - others) / (time.perf_counter() - start)

    print(json.dumps(found, indent=2) if arguments.json else report.markdown(found), flush=True)
    if arguments.output:
        write_report(arguments.output, json.dumps(found, indent=2) + "\n")
    return 1 if report.problems(found, (OURS, OURS_COMPILED)) else 0
