"""Trains the sales network with its data on the GPU, and counts the copies to the host while it does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from unittest import mock

from ....core import dispatch
from ....training import tasks
from ....training.run import Run
from ..cases import Case
from ..record import Record
from ..timing import turn
from .ours import te


def measure(case: Case, rounds: int) -> Iterator[Record]:
    te.manual_seed(0)
    task, backend = tasks.sales(), dispatch.load("cuda")
    task.model.cuda()
    run, (inputs, targets) = Run(task), (x.cuda() for x in task.data.train)  # The rows are already shuffled.

    @te.compile(frozen=True)
    def step(x: Any, target: Any) -> None:
        run.optimizer.zero_grad()
        task.loss(x, target).backward()
        te.nn.utils.clip_grad_norm_(task.model.parameters(), 1.0)
        run.optimizer.step()

    def steps(numbers: range) -> None:
        for number in numbers:
            start = number * task.batch_size % (len(inputs) - task.batch_size)
            step(inputs[start : start + task.batch_size], targets[start : start + task.batch_size])
            run.scheduler.step()

    steps(range(3))  # These are captured.
    with mock.patch.object(backend, "download", wraps=backend.download) as download:
        seconds = turn(lambda: steps(range(3, task.steps)), wait=te.cuda.synchronize)
    figures = {"steps": task.steps - 3, "in_all_seconds": seconds, "copies_to_the_host": download.call_count}
    with te.no_grad():
        scores = task.evaluate()
    yield Record(case.kind, case.name, figures=figures, note=str(scores))
