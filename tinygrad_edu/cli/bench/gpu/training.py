"""Races of whole training steps on models.py, under bfloat16 autocast with AdamW, and the memory that they take."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

from ..worker import CHECKED_RUNS
from .cases import Race
from .models import workloads
from .ours import te
from .peer import torch
from .timing import Disagreement, as_torch, in_turns, summary

RATE = 1e-4
TOLERANCE = 0.01, 0.1  # No loss may be off by so much of the first, nor of how far they fall in the checked steps.


def _loss(F: Any, model: Any, x: Any, labels: Any) -> Any:
    return F.cross_entropy(model(x), labels)


def model_of(library: Any, name: str) -> Any:
    te.manual_seed(0)
    return workloads(library)[name].model().cuda()


def stepper(library: Any, name: str, model: Any, compiled: bool, size: int | None = None) -> Callable[[], Any]:
    """PyTorch gets all that makes it quicker: its fused AdamW, and channels last. Ours is the plain program."""
    x, labels = (library.tensor(each, device="cuda") for each in workloads(library)[name].batch(size))
    if library is torch and x.ndim == 4:
        model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    optimizer = library.optim.AdamW(model.parameters(), RATE, **({"fused": True} if library is torch else {}))
    loss_of = torch.compile(_loss, fullgraph=True, dynamic=False) if library is torch and compiled else _loss

    def step(x: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        with library.autocast("cuda", library.bfloat16):
            loss = loss_of(library.nn.functional, model, x, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return partial(te.compile(step) if library is te and compiled else step, x, labels)


def tidy() -> None:
    gc.collect()
    te.cuda.empty_cache()
    torch.cuda.empty_cache()


def rehearse_ours(race: Race) -> None:
    """Most kernels do not depend on the size of the batch."""
    name, is_compiled = race.sizes[0], race.kind == "compiled"
    step = stepper(
        te, name, model_of(te, name), is_compiled, None if is_compiled else workloads(te)[name].inputs[0] // 4
    )
    for _ in range(4 if is_compiled else 1):
        step()


def rehearse_peer(race: Race) -> None:
    """cuDNN keeps its choices for each setting apart. So its real search is left until the GPU is quiet."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        stepper(torch, race.sizes[0], model_of(torch, race.sizes[0]), True)()


def _used_bytes() -> int:
    """As the driver counts them: with scratch, machine code, graphs and what an allocator keeps for reuse."""
    free, total = torch.cuda.mem_get_info()
    return total - free


def _in_kernels(step: Callable[[], Any], rounds: int) -> dict[str, float]:
    """With a slow host, the peer's GPU waits for Python between kernels. This is its time without those gaps."""
    times = []
    for _ in range(min(rounds, 3)):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
            step()
            torch.cuda.synchronize()
        times.append(sum(event.device_time for event in profile.events() if event.device_type.name == "CUDA") / 1e6)
    return summary(times)


def measure(race: Race, rounds: int) -> dict[str, Any]:
    (name,), is_compiled = race.sizes, race.kind == "compiled"
    tidy()
    before, ours, theirs = _used_bytes(), model_of(te, name), workloads(torch)[name].model()
    theirs.load_state_dict({key: as_torch(x) for key, x in ours.state_dict().items()})
    our_step = stepper(te, name, ours, is_compiled)
    our_losses = [our_step().item() for _ in range(CHECKED_RUNS)]
    tidy()  # Of the first calls, which are captured op by op.
    our_step()
    all_before = _used_bytes()
    our_bytes, before = all_before - before, torch.cuda.memory_allocated()

    their_step = stepper(torch, name, theirs.cuda(), is_compiled)
    losses = [their_step().item() for _ in range(CHECKED_RUNS)]
    allowed = TOLERANCE[0] * losses[0], TOLERANCE[1] * abs(losses[0] - losses[-1])
    if not all(abs(found - wanted) <= min(allowed) for found, wanted in zip(our_losses, losses)):
        raise Disagreement(f"our losses are {our_losses}, and PyTorch's {losses}")
    tidy()  # Of what cuDNN's search has left in the cache.
    torch.cuda.reset_peak_memory_stats()
    their_step()
    their_bytes = {"tensors": torch.cuda.max_memory_allocated() - before, "all": _used_bytes() - all_before}
    peer = "torch.compile" if is_compiled else "PyTorch eager"
    found: dict[str, Any] = {"losses": {"ours": our_losses, peer: losses}}
    found["seconds"] = in_turns({peer: their_step, "ours": our_step}, rounds)
    if is_compiled:
        found["bytes"] = {"ours": our_bytes, **their_bytes}
        found["seconds"]["its kernels alone"] = _in_kernels(their_step, rounds)
    return found
