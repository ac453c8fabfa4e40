"""Measure this machine, so that kernels use the best tiles and work goes to the best device."""

from __future__ import annotations

import argparse
import json
import math
import sys
from dataclasses import asdict, replace

from ..core.device import CPU
from ..hardware import advice, store
from ..hardware.profile import Profile
from ..records.record import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="take seconds, and leave the tiles alone")
    parser.add_argument("--json", action="store_true", help="print the profiles as JSON")


def _set_aside_if_bad() -> None:
    try:
        store.read()
    except store.BadFile as error:
        moved = store.path().rename(store.free_old_name())
        print(f"{store.path()} cannot be used: {error}. It is now {moved.name}.", file=sys.stderr)


def _lines(profile: Profile) -> list[str]:
    facts = {
        "largest matmul rate": f"{profile.peak_flops / 1e9:,.0f} GFLOP/s",
        "bandwidth": f"{profile.bytes_per_second / 1e9:,.1f} GB/s",
        "launch": f"{profile.launch_seconds * 1e6:.3g} µs",
    }
    for name in ("upload", "download") if "upload" in profile.curves else ():
        (_, latency), *_, (nbytes, seconds) = profile.curves[name]
        facts[name] = f"{latency * 1e6:.3g} µs, then {nbytes / seconds / 1e9:.1f} GB/s"
    for kind, size in profile.faster_than_cpu_from.items():
        facts[f"{kind} wins"] = "never, with its transfers" if size == math.inf else f"from size {size:,}"
    facts |= {f"tiles for {shape}": " x ".join(map(str, sizes)) for shape, sizes in profile.tiles.items()}
    return [f"  {name:30} {value}" for name, value in facts.items()]


def run(arguments: argparse.Namespace) -> int:
    _set_aside_if_bad()
    profiles, trouble = {}, None
    for device in filter(None, [CPU, advice.gpu()]):
        signature = advice.backend_of(device).signature
        print(f"Measuring {signature}. Other programs that run now would spoil that.", file=sys.stderr)
        profiles[signature] = advice.tune(device, arguments.quick)
        if arguments.quick and (earlier := store.read().get(signature)):
            profiles[signature] = replace(profiles[signature], tiles=earlier.tiles)
        try:
            store.keep(signature, profiles[signature])
        except OSError as error:
            trouble = error
    if arguments.json:
        print(json.dumps(plain({name: asdict(each) for name, each in profiles.items()}), indent=2))
    else:
        print("\n".join(line for name, each in profiles.items() for line in (name, *_lines(each))))
    if trouble:
        raise OSError(f"Cannot write {store.path()} ({trouble.strerror}). Set TINYGRAD_EDU_CONFIG to another folder.")
    print(f"Kept in {store.path()}.", file=sys.stderr)
    return 0
