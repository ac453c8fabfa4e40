"""What the ranks run: `mpiexec -n 2 python programs.py NAME`. A failed assertion ends the job."""

import copy
import os
import re
import signal
import sys
import time
from datetime import timedelta

import tinygrad_edu as te
from tinygrad_edu import distributed as dist
from tinygrad_edu import nn
from tinygrad_edu.compiler import target
from tinygrad_edu.core import dispatch
from tinygrad_edu.nn.parallel import DistributedDataParallel
from tinygrad_edu.training import loop, tasks
from tinygrad_edu.training.models import mlp
from tinygrad_edu.training.run import Run

name, *arguments = sys.argv[1:]
device = "cuda" if "cuda" in arguments else "cpu"
dist.init_process_group("nccl" if "nccl" in arguments else None, timedelta(seconds=3 if name == "hangs" else 100))
rank, ranks = dist.get_rank(), dist.get_world_size()


def collectives():
    total = ranks * (ranks + 1) // 2
    for dtype in (te.float32, te.int64, te.bfloat16):
        x = te.full((3, 2), rank + 1, dtype=dtype, device=device)
        dist.all_reduce(x[:, 0])
        dist.all_reduce(x[:, 1], dist.ReduceOp.MAX, async_op=True).wait()
        assert x.tolist() == [[total, ranks]] * 3
    dist.broadcast(x := te.tensor([rank, 7], device=device), ranks - 1)
    dist.all_gather(parts := [te.zeros(1, device=device) for _ in range(ranks)], te.tensor([rank * 2.0], device=device))
    dist.all_gather_object(names := [None] * ranks, "r" * rank)
    dist.barrier()
    assert x.tolist() == [ranks - 1, 7] and te.cat(parts).tolist() == list(range(0, 2 * ranks, 2))
    assert names == ["r" * each for each in range(ranks)]


def follows_one_process(wrap, wrap_model=lambda model: model):
    """Each rank counts once. So where the batch is split unevenly, a rank scales its loss by its share."""
    te.manual_seed(rank)  # Rank 0's weights must win.
    shared = DistributedDataParallel(mlp(6, 40, 40, 3).to(device), bucket_cap_mb=0.001)
    alone = copy.deepcopy(shared.module)

    def stepper(model):
        optimizer = te.optim.SGD(model.parameters(), 0.2, momentum=0.9)

        def step(x, y, scale):
            optimizer.zero_grad()
            (nn.functional.cross_entropy(model(x), y, reduction="sum") * scale).backward()
            optimizer.step()

        return step

    together, apart = wrap(stepper(wrap_model(shared))), stepper(alone)
    te.manual_seed(99)
    for size in [16] * 5 + [13, 16, 1, 7] * 3:
        x, y = te.randn(size, 6, device=device), te.randint(3, (size,), device=device)
        together(x.tensor_split(ranks)[rank], y.tensor_split(ranks)[rank], ranks / size), apart(x, y, 1 / size)
    assert all(te.allclose(a, b, atol=1e-5) for a, b in zip(shared.parameters(), alone.parameters()))
    computing, _, *buckets = shared.timeline().spans
    assert len(buckets) > 1 and computing.start < buckets[0].start < buckets[1].start <= computing.end
    return together


def accumulates_and_shares_buffers():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)).to(device)
    model.spare = nn.Parameter(te.ones(1, device=device))
    shared, x = DistributedDataParallel(model, find_unused_parameters=True), te.full((4, 2), rank + 1.0, device=device)
    with shared.no_sync():
        (shared(x).mean() * rank).backward()
    assert model[1].bias.grad.item() == rank
    shared(x).mean().backward()
    assert model[1].bias.grad.item() == 1 + (ranks - 1) / 2 and model.spare.grad is None
    assert abs(model[0].running_mean[0].item() - 0.19) < 1e-6


def shares_buffers_in_a_compiled_step():
    model = nn.Linear(2, 1).to(device)
    model.register_buffer("seen", te.zeros(1, device=device))
    shared, x = DistributedDataParallel(model), te.ones(4, 2, device=device)

    @te.compile
    def step():
        shared.zero_grad()
        model.seen.add_(rank + 1)
        shared(x).sum().backward()

    for _ in range(6):
        step()
    assert step.layout() and model.seen.item() == 6


def averages_whatever_comes_first_in_the_input():
    shared = DistributedDataParallel(nn.Linear(1, 1, bias=False).to(device))
    sequences = te.full((2 + 6 * rank, 4, 1), 1.0 + rank, device=device)  # Time first, as for an LSTM.
    shared(sequences)[-1].mean().backward()
    assert abs(shared.module.weight.grad.item() - (ranks + 1) / 2) < 1e-5


def disagreements_are_errors_that_change_nothing():
    x = te.full((2, 3), rank + 1.0, device=device)
    mistakes = {
        "float32": lambda: dist.broadcast(x.int() if rank else x, 0),
        "shape": lambda: dist.all_reduce(x.view(3, 2) if rank else x),
        r"shape \(3,\)": lambda: dist.all_reduce(x[0] if rank else x),
        "MAX": lambda: dist.all_reduce(x, dist.ReduceOp.MAX if rank else dist.ReduceOp.SUM),
        "from rank 1": lambda: dist.broadcast(x, min(rank, 1)),
        "barrier": lambda: dist.barrier() if rank else dist.all_reduce(x),
        "dtype": lambda: dist.all_gather([te.zeros(2, 3, dtype=te.int64) for _ in range(ranks)], x),
        "twice": lambda: dist.all_gather([te.zeros_like(x)] * ranks, x),
        "int32": lambda: dist.broadcast(x.int() if rank else x.clone(), 0, async_op=True).wait(),
    }
    for message, mistake in mistakes.items() if ranks > 1 else ():
        try:
            mistake()
        except (RuntimeError, ValueError) as error:
            assert re.search(message, str(error)), error
        else:
            raise AssertionError(message)
    assert x.eq(rank + 1).all()


def everything():
    if device == "cpu" and ranks > 2:  # So that four ranks do not each compile the kernels.
        target.replaying_backend = lambda device: dispatch.load("numpy")
    collectives()
    follows_one_process(lambda step: step)
    assert follows_one_process(te.compile).layout()
    if ranks > 2:
        follows_one_process(lambda step: step, te.compile)
    accumulates_and_shares_buffers()
    shares_buffers_in_a_compiled_step()
    averages_whatever_comes_first_in_the_input()
    disagreements_are_errors_that_change_nothing()
    print(f"rank {rank} of {ranks} agrees")


def failing(how):
    model = DistributedDataParallel(nn.Linear(2, 1))
    for step in range(5):
        if (rank, step) == (1, 2):
            how()
        model(te.ones(3, 2)).mean().backward()


def dies_in_training():
    loop.SECONDS_BETWEEN_CHECKPOINTS, step = -1, Run.step

    def fragile(run, stop):
        if len(run.losses) == 10:
            dist.barrier()  # Rank 0 has saved.
            if rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        return step(run, stop)

    Run.step = fragile
    te.manual_seed(0)
    loop.train(tasks.digits(), steps=30, checkpoint=arguments[0], progress=False)


def forgets_a_parameter():
    model = nn.Linear(2, 1)
    model.spare = nn.Parameter(te.ones(1))
    DistributedDataParallel(model)(te.ones(3, 2)).mean().backward()


{
    "everything": everything,
    "raises": lambda: failing(lambda: 1 / 0),
    "returns": lambda: failing(sys.exit),
    "hangs": lambda: failing(lambda: time.sleep(1000)),
    "differs": lambda: DistributedDataParallel(nn.Linear(2, 1 + rank)),
    "forgets": forgets_a_parameter,
    "dies": dies_in_training,
}[name]()
