"""Trains the sales network with its data on the GPU, and counts the copies to the host while it does."""

from __future__ import annotations

import time
from unittest import mock

import tinygrad_edu as te
from tinygrad_edu.core import dispatch
from tinygrad_edu.training import tasks
from tinygrad_edu.training.run import Run


def main() -> None:
    te.manual_seed(0)
    task, backend = tasks.sales(), dispatch.load("cuda")
    task.model.cuda()
    run, (inputs, targets) = Run(task), (x.cuda() for x in task.data.train)  # The rows are already shuffled.

    @te.compile
    def step(x: te.Tensor, target: te.Tensor) -> None:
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
    started = time.perf_counter()
    with mock.patch.object(backend, "download", wraps=backend.download) as download:
        steps(range(3, task.steps))
    te.cuda.synchronize()
    print(
        f"{task.steps - 3:,} steps in {time.perf_counter() - started:.1f} s; {download.call_count} copies to the host"
    )
    with te.no_grad():
        print(task.evaluate())


if __name__ == "__main__":
    main()
