"""The training loop, with what surrounds the steps: progress, checkpoints, Ctrl-C and the final test."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import distributed
from .._tensor import Tensor
from ..autograd.modes import no_grad
from ..inspection.graph.snapshot import graph
from ..records.graph import Graph
from .checkpoint import CheckpointFile, save_under_a_new_name
from .curve import LossCurve, in_notebook
from .interrupts import DeferredInterrupt
from .run import Run
from .tasks import Scores, Task

SECONDS_BETWEEN_CHECKPOINTS = 60

FileName = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """What `train` returns: how the model does on the held-out data, each step's loss, and the time that it took."""

    scores: Scores  # On the held-out data.
    losses: list[float] = field(repr=False)  # Of each step's batch, from the run's very first.
    seconds: float = field(repr=False)  # That this call's steps took.
    graph: Graph | None = field(repr=False)  # Of the last step's loss, if this call took a step.


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or SIGHUP, raised between two steps. `te.save(interrupted.state, path)` makes a checkpoint."""

    def __init__(self, run: Run, number: int, checkpoint: Path | None) -> None:
        super().__init__(f"Stopped after step {len(run.losses):,} of {run.steps:,}.")
        self.state = run.state_dict()
        self.signal = number or signal.SIGINT
        self.checkpoint = checkpoint  # Where that state has been saved, if anywhere.


def train(
    task: Task,
    *,
    steps: int | None = None,
    checkpoint: FileName | None = None,
    resume: FileName | None = None,
    progress: bool = True,
) -> Result:
    """Trains `task.model` in place with AdamW, tests it on the held-out data, and leaves it in eval mode.

    `steps` is the length of the whole run, if not the task's own. `checkpoint` is a new file to save to each minute,
    at the end and when interrupted. `resume` is a checkpoint to go on from, and to save to unless `checkpoint` is
    given. In a process group, the ranks share each batch, and rank 0 alone touches the files.
    """
    with closing(Run(task)) as run:
        return finish(run, prepare(run, steps, checkpoint, resume), progress)


def prepare(run: Run, steps: int | None, checkpoint: FileName | None, resume: FileName | None) -> CheckpointFile | None:
    """Brings the run to where it is to start. Returns the file to save to, on the rank that does so."""
    source, file = (
        CheckpointFile(name) if name is not None and run.is_first else None for name in (resume, checkpoint)
    )
    if resume is not None:
        state = [source.read() if source else None]
        if run.reducer:
            distributed.broadcast_object_list(state)
        run.resume(state[0], steps)
    elif steps is not None:
        run.last_for(steps)
    if source and (file is None or file.is_same(source)):
        file = source if len(run.losses) < run.steps else None  # Testing a finished run again changes no file.
    if file:
        file.check()
    return file


def finish(run: Run, file: CheckpointFile | None, progress: bool, if_stopped: Path | None = None) -> Result:
    """With no file, a run that is interrupted is saved under a name like `if_stopped`."""
    with DeferredInterrupt() as interrupt:
        started = time.monotonic()
        loss = _take_steps(run, file, progress and run.is_first, interrupt)
        seconds = time.monotonic() - started
        run.check_finite()
        if file:
            file.save(run.state_dict())
        with suppress(KeyboardInterrupt), no_grad():
            interrupt.waits = False  # Testing changes nothing, so it can stop anywhere.
            if not (interrupt.requested or run.stopping):
                run.task.model.eval()
                return Result(run.task.evaluate(), run.losses, seconds, None if loss is None else graph(loss))
        interrupt.waits, saved = True, file.path if file else None
        if run.is_first and if_stopped and not file:
            saved = save_under_a_new_name(run.state_dict(), if_stopped)
    raise Interrupted(run, interrupt.requested, saved)


def _take_steps(run: Run, file: CheckpointFile | None, progress: bool, interrupt: DeferredInterrupt) -> Tensor | None:
    """Returns the last loss."""
    from tqdm import tqdm

    run.task.model.train()
    loss, saved_at = None, time.monotonic()
    hidden = not progress or in_notebook()  # There the curve shows the progress.
    bar = tqdm(total=run.steps, initial=len(run.losses), unit="step", disable=hidden, mininterval=0.1)
    with LossCurve() as curve, ExitStack() as ending:
        ending.callback(_draw, bar.close)
        if progress:
            curve.lines["training"] = list(enumerate(run.losses, start=1))
        while len(run.losses) < run.steps and not (run.stopping if run.reducer else interrupt.requested):
            loss = run.step(bool(interrupt.requested))
            if progress:
                curve.add(len(run.losses), run.losses[-1])
            recent = run.losses[-20:]
            bar.set_postfix_str(f"loss {sum(recent) / len(recent):.4f}", refresh=False)
            _draw(bar.update)
            if file and time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                run.check_finite()
                file.save(run.state_dict())
                saved_at = time.monotonic()
    return loss


def _draw(action: Callable[[], object]) -> None:
    """The signal may have ended whatever reads the progress, such as `tee`. That must not cost the checkpoint."""
    with suppress(OSError):
        action()
