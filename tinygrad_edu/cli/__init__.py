"""The `tinygrad-edu` command. Each subcommand is a file with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import sys
from collections.abc import Sequence

from .. import __version__, backends
from . import bench, doctor, grade, lab, train, tune, verify

COMMANDS = {
    "lab": lab,
    "train": train,
    "doctor": doctor,
    "verify": verify,
    "bench": bench,
    "grade": grade,
    "tune": tune,
}


def main(argv: Sequence[str] | None = None) -> int:
    backends.load_installed()
    parser = argparse.ArgumentParser(prog="tinygrad-edu", description="A deep-learning engine to see through.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    arguments = parser.parse_args(argv)
    try:
        return COMMANDS[arguments.command].run(arguments)
    except (OSError, ValueError, RuntimeError, ImportError) as error:  # Their messages name the cause and the remedy.
        print(f"tinygrad-edu {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
