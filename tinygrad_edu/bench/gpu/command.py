"""Starts the races, and turns their times into ratios and tables."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from importlib import util
from pathlib import Path
from typing import Any

from ...core import dispatch
from ...records.profile import duration
from .cases import chosen

GRAPHS = "PyTorch with CUDA graphs"


def ratios(race: dict[str, Any]) -> dict[str, float]:
    """Our speed over each peer's, by the medians."""
    times = {name: each["median"] for name, each in race.get("seconds", {}).items()}
    return {name: seconds / times["ours"] for name, seconds in times.items() if name != "ours"}


def markdown(found: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    lines = [f"{found['device']}; {versions}. Medians of {found['rounds']} turns.", ""]
    lines += ["| Case | Ours | Peer | Its time | Our speed over its |", "|---|---|---|---|---|"]
    notes = [f"✗ {race['name']} was not timed: {race['refused']}." for race in found["races"] if "refused" in race]
    for race in (race for race in found["races"] if "refused" not in race):
        ours = race["seconds"]["ours"]["median"]
        rate = f", {race['flops'] / ours / 1e12:.3g} TFLOP/s" if "flops" in race else ""
        for peer, ratio in ratios(race).items():
            lines.append(
                f"| {race['name']} | {duration(ours)}{rate} | {peer} | {duration(ours * ratio)} | {ratio:.2f} |"
            )
        if race["kind"] == "dispatch":
            lookup, python = race["lookup_seconds"], race["python_seconds"]
            notes.append(
                f"The table lookup is {lookup / ours:.3%} of a product of {duration(ours)}. Python takes "
                f"{duration(python)} for the whole call, which a busy GPU does not wait for."
            )
    small = [ratios(race)[GRAPHS] for race in found["races"] if GRAPHS in ratios(race) and race["name"] != "GPT-10M"]
    notes += [f"Float32 steps over {GRAPHS}: geometric mean {statistics.geometric_mean(small):.2f}."] if small else []
    return "\n".join([*lines, "", *notes])


def run(arguments: argparse.Namespace) -> int:
    chosen(arguments.only)
    if arguments.threads or arguments.peers not in (None, ["torch"]):
        raise ValueError("On a GPU the peer is PyTorch, and threads play no part. Leave out --peers and --threads.")
    dispatch.load("cuda")  # Without a GPU, this says why.
    if not util.find_spec("torch"):
        raise RuntimeError("The peers, cuBLAS and cuDNN, are reached through PyTorch. Run: pip install torch")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "races.json")
        command = [sys.executable, "-m", f"{__package__}.races", str(path), str(arguments.rounds), *arguments.only]
        if subprocess.run(command, check=False).returncode:
            raise RuntimeError("The races stopped, with the error above. Is this PyTorch built for CUDA?")
        found = json.loads(path.read_text(encoding="utf-8"))
    if arguments.output:
        arguments.output.write_text(json.dumps(found, indent=2) + "\n", encoding="utf-8")
    print(json.dumps(found, indent=2) if arguments.json else markdown(found))
    return int(any("refused" in race for race in found["races"]))
