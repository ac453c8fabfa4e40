"""`tinygrad-edu bench --device cuda`."""

from __future__ import annotations

import argparse
import json
from contextlib import closing
from importlib import util
from typing import Any

from ....core import dispatch
from ....serialization.files import write_report
from . import referee, report
from .cases import chosen


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    races = chosen(arguments.only)
    if arguments.threads or arguments.peers not in (None, ["torch"]):
        raise ValueError("On a GPU the peer is PyTorch, and threads play no part. Leave out --peers and --threads.")
    jobs, limit = arguments.jobs, arguments.limit
    if (jobs is not None and jobs < 1) or (limit is not None and not 0 < limit < 86400):
        raise ValueError("--jobs must be 1 or more, and --limit a number of seconds above 0 and below a day.")
    dispatch.load("cuda")  # Without a GPU, this says why.
    if not util.find_spec("torch"):
        raise RuntimeError("The peers, cuBLAS and cuDNN, are reached through PyTorch. Run: pip install torch")
    with closing(referee.results(races, arguments.rounds, jobs or 1, limit or referee.LIMIT)) as results:
        found: dict[str, Any] = next(results) | {"rounds": arguments.rounds, "races": []}
        if "refused" in found:
            raise RuntimeError(f"The races cannot start: {found['refused']}. Is this PyTorch built for CUDA?")
        try:
            found["races"].extend(tqdm(results, total=len(races), leave=False, disable=None))
        finally:  # Ctrl-C keeps what has been measured.
            if arguments.output:
                write_report(arguments.output, json.dumps(found, indent=2) + "\n")
    print(json.dumps(found, indent=2) if arguments.json else report.markdown(found))
    return int(any("refused" in race for race in found["races"]))
