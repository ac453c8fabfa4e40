"""Samples a second on the CNN, with one thread and 128 samples for each rank: `mpiexec -n 2 python data_parallel.py`.

In turns, rank 0 trains alone while the others sleep, and all train together.
"""

import copy
import statistics
import time
from typing import Any

import tinygrad_edu as te
from tinygrad_edu import distributed
from tinygrad_edu.training.models import cnn

STEPS, ROUNDS = 10, 9


def stepper(model: te.nn.Module) -> Any:
    optimizer = te.optim.AdamW(model.parameters())

    @te.compile
    def step() -> te.Tensor:
        optimizer.zero_grad()
        (loss := te.nn.functional.cross_entropy(model(images), labels)).backward()
        optimizer.step()
        return loss

    return step


def seconds(step: Any) -> float:
    distributed.barrier()
    started = time.perf_counter()
    for _ in range(STEPS if step else 0):
        step()
    return time.perf_counter() - started


distributed.init_process_group()
te.set_num_threads(1)
te.manual_seed(0)  # With the same samples on every rank, the mean gradient is the one of a single rank.
images, labels, network = te.randn(128, 1, 28, 28), te.randint(10, (128,)), cnn()
alone, together = stepper(copy.deepcopy(network)), stepper(te.nn.parallel.DistributedDataParallel(network))
assert all(te.allclose(alone(), together(), atol=1e-3) for _ in range(5))
first, ranks = distributed.get_rank() == 0, distributed.get_world_size()
one, many = map(statistics.median, zip(*[(seconds(first and alone), seconds(together)) for _ in range(ROUNDS)]))
if first:
    print(
        f"1 rank: {128 * STEPS / one:,.0f}; {ranks}: {ranks * 128 * STEPS / many:,.0f}; ratio {ranks * one / many:.2f}"
    )
