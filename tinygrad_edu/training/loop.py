"""The training loop, with what surrounds the steps: progress, checkpoints, Ctrl-C and the final test."""

from __future__ import annotations

import os
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import distributed
from ..autograd.modes import no_grad
from ..debugging.snapshot import graph
from ..records.graph import Graph
from ..serialization import load, save
from .curve import LossCurve, in_notebook
from .interrupts import DeferredInterrupt
from .run import Run
from .tasks import Scores, Task

SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True)
class Result:
    scores: Scores  # On the held-out data.
    losses: list[float] = field(repr=False)  # Of each step's batch, from the run's very first.
    seconds: float = field(repr=False)  # That this call's steps took.
    graph: Graph | None = field(repr=False)  # Of the last step's loss, if this call took a step.


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised between two steps. `te.save(interrupted.state, path)` makes a checkpoint."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"Stopped after step {len(run.losses):,} of {run.steps:,}.")
        self.state = run.state_dict()


def train(
    task: Task,
    *,
    steps: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Result:
    """Trains `task.model` in place with AdamW, tests it on the held-out data, and leaves it in eval mode.

    `steps` is the length of the whole run, if not the task's own. `checkpoint` is a new file to save to each minute,
    at the end and on Ctrl-C. `resume` is a checkpoint to go on from, and to save to unless `checkpoint` is given.
    In a process group, the ranks share each batch, and rank 0 alone touches the files.
    """
    with closing(Run(task)) as run:
        path = _checkpoint_path(checkpoint, resume) if run.is_first else None
        if resume is not None:
            state = [load(resume, map_location="cpu") if run.is_first else None]
            if run.reducer:
                distributed.broadcast_object_list(state)
            run.load_state_dict(state[0])
        return _finish(run, steps, path, progress and run.is_first)


def _finish(run: Run, steps: int | None, path: Path | None, progress: bool) -> Result:
    from tqdm import tqdm

    task = run.task
    if steps is not None:
        run.last_for(steps)
    task.model.train()
    loss, started = None, time.monotonic()
    saved_at = started
    hidden = not progress or in_notebook()  # There the curve shows the progress.
    bar = tqdm(total=run.steps, initial=len(run.losses), unit="step", disable=hidden, mininterval=0.1)
    with DeferredInterrupt() as interrupt, LossCurve() as curve, bar:
        if progress:
            curve.lines["training"] = list(enumerate(run.losses, start=1))
        while len(run.losses) < run.steps and not (run.stopping if run.reducer else interrupt.requested):
            loss = run.step(interrupt.requested)
            if progress:
                curve.add(len(run.losses), run.losses[-1])
            recent = run.losses[-20:]
            bar.set_postfix_str(f"loss {sum(recent) / len(recent):.4f}", refresh=False)
            bar.update()
            if path and time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                save(run.state_dict(), path)
                saved_at = time.monotonic()
        seconds = time.monotonic() - started
        if path:
            save(run.state_dict(), path)
    if interrupt.requested or run.stopping:
        raise Interrupted(run)
    try:
        task.model.eval()
        with no_grad():
            return Result(task.evaluate(), run.losses, seconds, None if loss is None else graph(loss))
    except KeyboardInterrupt:  # Testing changes nothing, so it can stop anywhere.
        raise Interrupted(run) from None


def _checkpoint_path(checkpoint: Any, resume: Any) -> Path | None:
    """Any trouble with it should come before the training, not after."""
    if checkpoint is None and resume is None:
        return None
    path = Path(resume if checkpoint is None else checkpoint)
    if path.exists() and not (resume is not None and path.samefile(resume)):
        raise FileExistsError(f"{path} already exists. Resume from it, delete it, or choose another name.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise OSError(f"Cannot save {path}: the folder {path.parent} does not exist or is read-only.")
    return path
