"""Time this engine against its peers, once their answers agree."""

from __future__ import annotations

import argparse
import json
import platform
from contextlib import closing
from importlib import metadata, util
from itertools import groupby
from pathlib import Path
from typing import Any

from ... import __version__, cuda
from ...backends.threads import get_num_threads
from ...core import dispatch
from ...serialization.files import check_report, write_report
from . import hosts
from .contestants import PEERS
from .parts import PARTS, Part, chosen
from .report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = f"{', '.join(PARTS['cpu'])}; with --device cuda, {', '.join(PARTS['cuda'])}. Or the start of a case's name, "
    what += "such as GPT, or a part and a piece of a name, such as sweep:cumsum (default: those up to {} or {})"
    parser.add_argument("only", nargs="*", metavar="PART", help=what.format("compile-time", "sweep"))
    parser.add_argument("--device", choices=PARTS, default="cpu")
    parser.add_argument("--threads", type=int, nargs="+", metavar="N", help="default: 1, and then every core")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    parser.add_argument("--rounds", type=int, help="turns for each contestant on each case (default: 9 in most parts)")
    parser.add_argument("--jobs", type=int, metavar="N", help="on a GPU, processes that compile at once (default: 1)")
    limit = "on a GPU, stop a case after so long, and a whole model after ten times that (default: 60)"
    parser.add_argument("--limit", type=float, metavar="SECONDS", help=limit)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="for placement, draw the times there")
    parser.add_argument("--text", type=Path, metavar="FILE", help="for shakespeare, the text to train on")
    parser.add_argument("--steps", type=int, metavar="N", help="for shakespeare, the last step (default: 5000)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the JSON there")


def _check(arguments: argparse.Namespace, parts: list[Part]) -> None:
    """Finds bad arguments before any time is spent."""
    if arguments.device == "cuda" and arguments.peers == ["torch"]:  # There it is the only one.
        arguments.peers = None
    for option in ("threads", "peers", "jobs", "limit", "plot", "text", "steps"):
        if getattr(arguments, option) is not None and not any(part.takes(option) for part in parts):
            device, name = next((at, name) for at in PARTS for name, part in PARTS[at].items() if part.takes(option))
            raise ValueError(f"--{option} is for parts such as `bench --device {device} {name}`. Leave it out here.")
    for option in ("rounds", "jobs", "steps"):
        if (number := getattr(arguments, option)) is not None and number < 1:
            raise ValueError(f"--{option} must be 1 or more, not {number}.")
    if arguments.limit is not None and not 0 < arguments.limit < 86400:
        raise ValueError(f"--limit must be a number of seconds above 0 and below a day, not {arguments.limit:g}.")
    cores = get_num_threads()
    if not all(1 <= count <= cores for count in arguments.threads or ()):
        raise ValueError(f"--threads takes numbers from 1 to {cores}, the cores here, not {arguments.threads}.")
    for option in ("output", "plot"):
        if path := getattr(arguments, option):
            if path.is_dir() or not path.parent.is_dir():
                raise ValueError(f"--{option} must name a file in a folder that exists, not {path}.")
            check_report(path)
    if any(part.takes("text") for part in parts) and not (arguments.text and arguments.text.is_file()):
        raise ValueError("There is nothing to train on. Give --text FILE, a file such as tinyshakespeare.txt.")
    if arguments.device == "cuda":
        dispatch.load("cuda")  # Without a GPU, this says why.
    if any(part.needs_torch for part in parts) and not util.find_spec("torch"):
        raise RuntimeError("The peer is PyTorch, or is reached through it. Run: pip install torch")


def _about(device: str) -> dict[str, Any]:
    """The hardware and the versions. The hosts add those of the peers."""
    if device == "cuda":
        return {"device": cuda.get_device_name(), "versions": {"ours": __version__}}
    from tinygrad_edu_kernels.cpu import machine

    cpu = {"name": machine.cpu_name(), "instructions": machine.INSTRUCTIONS, "cores": get_num_threads()}
    cpu["caches"] = {cache.name: cache.nbytes for cache in machine.caches()}
    cpu["system"] = f"{platform.system()} {platform.machine()}"
    versions = {"Python": platform.python_version(), "numba": metadata.version("numba"), "ours": __version__}
    return {"machine": cpu, "device": device, "versions": versions, "absent": {}}


def run(arguments: argparse.Namespace) -> int:
    cases, parts = chosen(arguments.device, arguments.only), PARTS[arguments.device]
    used = [parts[case.kind] for case in cases]
    _check(arguments, used)
    about = _about(arguments.device) | {"rounds": arguments.rounds or max(part.rounds for part in used)}
    report = Report(arguments.device, about, [])
    try:
        for host, group in groupby(cases, lambda case: parts[case.kind].host):
            with closing(getattr(hosts, host)(list(group), arguments, about)) as records:
                report.records.extend(records)
    finally:  # Ctrl-C keeps what has been measured.
        if report.records:
            text = json.dumps(report.as_json(), indent=2)
            print(text if arguments.json else report.markdown(), flush=True)
            if arguments.output:
                write_report(arguments.output, text + "\n")
    return int(report.has_failed())
