"""Check every kernel of every backend against NumPy in float64."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from ...core import dispatch
from ...serialization.files import check_report, write_report
from . import survey
from .cases import KERNELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"any of: {', '.join(KERNELS)} (default: all)")
    parser.add_argument("--backends", nargs="+", choices=dispatch.names(), help="default: all that work here")
    parser.add_argument(
        "--dtypes", nargs="+", choices=survey.DTYPES, metavar="DTYPE", help="such as float32 (default: all)"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the JSON there")


def run(arguments: argparse.Namespace) -> int:
    if unknown := [name for name in arguments.kernels if name not in KERNELS]:
        raise ValueError(f"There is no kernel {unknown[0]!r}. There are: {', '.join(KERNELS)}.")
    if arguments.output and (arguments.output.is_dir() or not arguments.output.parent.is_dir()):
        raise ValueError(f"--output must name a file in a folder that exists, not {arguments.output}.")
    if arguments.output:
        check_report(arguments.output)
    found = survey.survey(
        arguments.backends or dispatch.names(), arguments.kernels or KERNELS, arguments.dtypes or list(survey.DTYPES)
    )
    if arguments.backends and found["absent"]:  # One that was asked for by name has to work.
        found["passed"] = False
    report = json.dumps(found, indent=2)
    print(report if arguments.json else survey.table(found), flush=True)
    if arguments.output:
        write_report(arguments.output, report + "\n")
    return 0 if found["passed"] else 1
