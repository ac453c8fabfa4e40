"""The CNN with one thread and 128 samples for each rank. In turns, rank 0 trains alone, and all train together."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .... import distributed
from ....training.models import cnn
from ..cases import Case
from ..gate import CHECKED_RUNS, check
from ..networks import training_step
from ..record import Record
from ..timing import in_turns, turn
from .ours import te

STEPS, SAMPLES = 10, 128


def measure(case: Case, rounds: int) -> Iterator[Record]:
    distributed.init_process_group()
    te.set_num_threads(1)
    te.manual_seed(0)  # With the same samples on every rank, the mean gradient is the one of a single rank.
    images, labels, network = te.randn(SAMPLES, 1, 28, 28), te.randint(10, (SAMPLES,)), cnn()
    is_first, ranks = distributed.get_rank() == 0, distributed.get_world_size()

    def stepper(model: Any) -> Callable[[], Any]:
        optimizer = te.optim.AdamW(model.parameters())
        return te.compile(training_step(optimizer, lambda: (te.nn.functional.cross_entropy(model(images), labels),)))

    def timed(step: Callable[[], Any], workers: int) -> float:
        distributed.barrier()
        return turn(step, STEPS) / workers

    alone, together = stepper(copy.deepcopy(network)), stepper(te.nn.parallel.DistributedDataParallel(network))
    for _ in range(CHECKED_RUNS):
        check("the loss", alone().numpy(), together().numpy(), rtol=1e-5, atol=1e-3)
    turns = {
        "one rank": partial(timed, alone if is_first else lambda: None, 1),
        "ours": partial(timed, together, ranks),
    }
    times = in_turns(turns, rounds, SAMPLES)
    if is_first:
        yield Record(case.kind, f"{ranks} ranks", times)
