"""Turns the races' times into ratios and tables."""

from __future__ import annotations

import statistics
from typing import Any

from ....records.profile import duration
from ....records.text import bytes_text

GRAPHS = "PyTorch with CUDA graphs"
CLIFF = 0.2  # An op of the sweep is listed if it is slower than this.


def ratios(race: dict[str, Any]) -> dict[str, float]:
    """Our speed over each peer's, by the medians."""
    times = {name: each["median"] for name, each in race.get("seconds", {}).items()}
    return {name: seconds / times["ours"] for name, seconds in times.items() if name != "ours"}


def _notes(race: dict[str, Any]) -> list[str]:
    if "refused" in race:
        return [f"✗ {race['name']} was not timed: {race['refused']}."]
    if "bytes" in race:
        ours, tensors, everything = (race["bytes"][name] for name in ("ours", "tensors", "all"))
        return [
            f"{race['name']}, takes {bytes_text(ours)} in all. That is {ours / everything:.2f} of what torch.compile "
            f"takes in all, and {ours / tensors:.2f} of its tensors at their peak."
        ]
    if race["kind"] != "dispatch":
        return []
    whole, lookup, python = race["seconds"]["ours"]["median"], race["lookup_seconds"], race["python_seconds"]
    return [
        f"The table lookup is {lookup / whole:.3%} of a product of {duration(whole)}. Python takes "
        f"{duration(python)} for the whole call, which a busy GPU does not wait for."
    ]


def markdown(found: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    lines = [f"{found['device']}; {versions}. Medians of {found['rounds']} turns.", ""]
    lines += ["| Case | Ours | Peer | Its time | Our speed over its |", "|---|---|---|---|---|"]
    races = found["races"]
    for race in races:
        for peer, ratio in ratios(race).items():
            ours = race["seconds"]["ours"]["median"]
            rate = f", {race['flops'] / ours / 1e12:.3g} TFLOP/s" if "flops" in race else ""
            if race["kind"] != "sweep" or ratio < CLIFF or len(races) < 50:
                lines.append(
                    f"| {race['name']} | {duration(ours)}{rate} | {peer} | {duration(ours * ratio)} | {ratio:.2f} |"
                )
    notes = [note for race in races for note in _notes(race)]
    if small := [ratios(race)[GRAPHS] for race in races if GRAPHS in ratios(race) and race["name"] != "GPT-10M"]:
        notes.append(f"Float32 steps over {GRAPHS}: geometric mean {statistics.geometric_mean(small):.2f}.")
    if swept := [ratio for race in races if race["kind"] == "sweep" for ratio in ratios(race).values()]:
        notes.append(
            f"Of {len(swept)} cases of the sweep, {sum(ratio < CLIFF for ratio in swept)} are under {CLIFF}. "
            f"The median is {statistics.median(swept):.2f}, and the lowest {min(swept):.2g}. --json has them all."
        )
    return "\n".join([*lines, "", *notes])
