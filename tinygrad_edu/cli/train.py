"""Train a model on real data, test it on held-out data, and draw its graph."""

from __future__ import annotations

import argparse
import json
import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from .. import distributed, initial_seed, manual_seed, set_num_threads, use_backend
from ..core import dispatch
from ..core.device import CPU
from ..distributed.world import launched_size, world
from ..records.record import plain
from ..serialization.files import check_writable, write_whole
from ..training import Interrupted, Result, loop, tasks
from ..training.checkpoint import numbered
from ..training.run import Run

SCORES = {
    "loss": "held-out loss: {:.4f}",
    "accuracy": "held-out accuracy: {:.2%}",
    "rmse": "held-out root mean square error: {:,.6g}",
    "linear_rmse": "  of linear regression on the same features: {:,.6g}",
    "mean_rmse": "  of always guessing the mean: {:,.6g}",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choices = parser.add_subparsers(dest="task", required=True)

    def add_task(name: str, about: str) -> argparse.ArgumentParser:
        task = choices.add_parser(name, help=about, description=about, allow_abbrev=False)
        add = task.add_argument
        add("--backend", choices=dispatch.names(), default="numpy", help="whose kernels run (default: numpy)")
        add("--steps", type=int, metavar="N", help="the length of the whole run (default: the task's own)")
        add("--seed", type=int, metavar="N", help="picks the first weights and the batches (default: 0)")
        add("--checkpoint", type=Path, metavar="FILE", help="a new file to save to, each minute and at the end")
        add("--resume", type=Path, metavar="FILE", help="a checkpoint to go on from, and to keep saving to")
        add(
            "--graph",
            type=Path,
            metavar="FILE",
            help=f"where to draw the loss's graph (default: a new {name}-graph.svg)",
        )
        add("--json", action="store_true", help="print the result as JSON")
        return task

    add_task("digits", "An MLP reads scikit-learn's handwritten digits.")
    fashion = add_task("fashion", "A CNN sorts Fashion-MNIST's pictures of clothes.")
    fashion.add_argument("folder", nargs="?", metavar="FOLDER", help="its four IDX files (default: download them)")
    text = add_task("text", "A GPT learns a text character by character, and then writes some.")
    text.add_argument("file", nargs="?", metavar="FILE", help="any text (default: Python's own help pages)")
    add_task("sales", "An MLP predicts what a grocery purchase cost, against linear regression.")
    csv = add_task("csv", "An MLP predicts one column of your table from the others.")
    csv.add_argument("file", metavar="FILE", help="a table with a row of column names")
    csv.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    csv.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="leave it out; may be repeated")
    csv.add_argument("--predict", choices=["class", "number"], help="what the target is (default: by its values)")
    csv.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, if the file does not show it")
    csv.add_argument("--dates", choices=["dmy", "mdy", "ymd"], help="their order, if the file does not show it")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    csv.add_argument("--categories", metavar="COLUMN", help="take its cells as written; may be repeated", **repeated)
    csv.add_argument(
        "--missing", metavar="CELL", help="such as NA or -999: take it as empty; may be repeated", **repeated
    )
    for task in (text, csv):
        task.add_argument(
            "--encoding", metavar="NAME", help="such as cp1252 (default: by its byte-order mark, or UTF-8)"
        )


def run(arguments: argparse.Namespace) -> int:
    first = _join_the_other_ranks(arguments.backend) if launched_size() > 1 else True
    graph_path = _graph_path(arguments) if first else None
    device = dispatch.load(arguments.backend).device  # If it cannot work here, say so before reading any data.
    with use_backend(arguments.backend if device is CPU else "numpy"):
        manual_seed(arguments.seed or 0)
        task = _task(arguments)
        task.model.to(device)
        parameters = sum(parameter.numel() for parameter in task.model.parameters())
        for line in (*getattr(task.data, "notes", ()), task.data, f"{parameters:,} parameters, on {arguments.backend}"):
            if first:
                print(line, file=sys.stderr)
        checkpoint = arguments.checkpoint or arguments.resume
        try:
            result = _train(task, arguments)
        except Interrupted as interrupted:
            advice = f"To go on, run the same task with: --resume {interrupted.checkpoint or checkpoint}"
            with suppress(OSError):  # The terminal may be gone.
                if first:
                    print(f"{interrupted} {advice}", file=sys.stderr)
            return 128 + interrupted.signal
        if graph_path is None:
            return 0
        report = {
            "task": arguments.task,
            "backend": arguments.backend,
            "parameters": parameters,
            "steps": len(result.losses),
            "seconds": result.seconds,
            "held_out": result.scores,
            "checkpoint": checkpoint and str(checkpoint),
            "graph": _draw(result, graph_path, named=arguments.graph is not None),
            "sample": task.sample() if isinstance(task, tasks.NextCharacter) else None,
        }
    print(json.dumps(plain(report), indent=2) if arguments.json else _as_text(report))
    return 0


def _train(task: tasks.Task, arguments: argparse.Namespace) -> Result:
    with closing(Run(task)) as run:
        file = loop.prepare(run, arguments.steps, arguments.checkpoint, arguments.resume)
        if arguments.seed is not None and arguments.seed % 2**64 != initial_seed():
            raise ValueError(
                f"{arguments.resume} began with --seed {initial_seed()}, and a run cannot change its seed. Leave out "
                "--seed, or start a new run."
            )
        if_stopped = None if arguments.resume else Path(f"{arguments.task}.safetensors")
        return loop.finish(run, file, progress=True, if_stopped=if_stopped)


def _join_the_other_ranks(backend: str) -> bool:
    """Returns whether this is rank 0."""
    distributed.init_process_group("nccl" if backend == "cuda" else "mpi")
    if backend == "simd":
        set_num_threads(max(1, (os.cpu_count() or 1) // world().local_size))
    return distributed.get_rank() == 0


def _task(arguments: argparse.Namespace) -> tasks.Task:
    match arguments.task:
        case "fashion":
            return tasks.fashion(arguments.folder)
        case "text":
            return tasks.text(arguments.file, encoding=arguments.encoding)
        case "sales":
            return tasks.sales()
        case "csv":
            names = "ignore", "categories", "missing", "predict", "decimal", "dates", "encoding"
            options = {name: getattr(arguments, name) for name in names}
            return tasks.csv(arguments.file, arguments.target, **options)
    return tasks.digits()


def _graph_path(arguments: argparse.Namespace) -> Path:
    path = arguments.graph or Path(f"{arguments.task}-graph.svg")
    if path.suffix.lower() != ".svg":
        raise ValueError(f"The graph is drawn as SVG, so {path} should end in .svg.")
    if arguments.graph:
        others = filter(None, (arguments.checkpoint, arguments.resume, getattr(arguments, "file", None)))
        if os.path.realpath(path) in map(os.path.realpath, others):
            raise ValueError(f"--graph {path} would replace the data or the checkpoint. Give it another name.")
        check_writable(path)
    elif not os.access(os.curdir, os.W_OK):
        raise OSError(f"Cannot write {path}: this folder is read-only. Give another with --graph.")
    return path


def _draw(result: Result, path: Path, named: bool) -> str | None:
    """Replaces a file only if the user named it. Else it takes the first name that is free, or has this picture."""
    if result.graph is None:
        return None
    try:
        picture = result.graph.to_svg().encode()
        if named:
            write_whole(path, [picture])
            return str(path)
        for name in numbered(path):
            with suppress(FileExistsError), name.open("xb") as file:
                file.write(picture)
            if name.is_file() and name.stat().st_size == len(picture) and name.read_bytes() == picture:
                return str(name)
    except (OSError, RuntimeError, ImportError) as error:  # No reason to lose the scores of a long run.
        print(f"The graph was not drawn: {error}", file=sys.stderr)
    return None


def _as_text(report: dict[str, Any]) -> str:
    lines = [SCORES[name].format(value) for name, value in report["held_out"].items()]
    lines += [f"{name}: {report[name]}" for name in ("checkpoint", "graph") if report[name]]
    lines += [f"\n{report['sample']}"] if report["sample"] else []
    encoding = sys.stdout.encoding or "utf-8"  # A sample may have letters that this terminal lacks.
    return "\n".join(lines).encode(encoding, "replace").decode(encoding)
