"""Check a CUDA kernel against a task, with or without a GPU. Given only a task, show it; given nothing, list them."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

from tinygrad_edu_kernels.text import read_text

MEGABYTES = 1  # The largest submission.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", help="a built-in task, such as gemm, or a task's folder")
    parser.add_argument("file", nargs="?", type=Path, help="the .cu file to grade")
    parser.add_argument("--starter", action="store_true", help="write the task's starter to the file instead")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--seed", type=int, help="for the hidden shapes and inputs; default: a new one each time")
    parser.add_argument("--no-gpu", action="store_true", help="do not time the kernel, even if there is a GPU")
    parser.add_argument("--seconds", type=float, default=60, help="time limit; default: %(default)s")
    parser.add_argument("--megabytes", type=int, default=2048, help="memory limit; default: %(default)s")


def _read(path: Path) -> str:
    if path.is_symlink() and path.is_file():  # An archive or a repository that was handed in can hold one.
        raise ValueError(f"{path} is a link, which may lead to somebody else's file. Name the file itself.")
    try:
        # A stray byte does no harm in a comment, and anywhere else the compiler names its line.
        return read_text(path, MEGABYTES, errors="replace")
    except OSError as error:
        raise OSError(
            f"Cannot read {path} ({error.strerror}). With --starter, a file to begin with is written."
        ) from None


def run(arguments: argparse.Namespace) -> int:
    from tinygrad_edu_kernels import tasks

    if arguments.task is None:
        print(json.dumps(tasks.names()) if arguments.json else "\n".join(tasks.names()))
        return 0
    task, path = tasks.load(arguments.task), arguments.file
    if path is None:
        print(task.starter if arguments.starter else task)
        return 0
    if arguments.starter:
        starter = task.starter
        if os.path.lexists(path):
            raise FileExistsError(f"{path} exists, and may hold your work. Name another file.")
        with path.open("x", encoding="utf-8") as file:
            file.write(starter)
        print(f"{task}\nThe starter is in {path}.")
        return 0
    limits = {"seconds": arguments.seconds, "megabytes": arguments.megabytes}
    grade = tasks.grade(task.folder, _read(path), seed=arguments.seed, gpu=not arguments.no_gpu, **limits)
    print(json.dumps({"file": str(path), **grade.to_dict()}, indent=2) if arguments.json else grade)
    return 0 if grade else 1
