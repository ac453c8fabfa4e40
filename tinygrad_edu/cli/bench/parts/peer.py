"""Racing PyTorch on a GPU. It gets cuBLAS, cuDNN with its fastest algorithm, and the fused AdamW. TF32 is off."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ..cases import ADAMW, Arrays, Case
from ..contestants.with_torch import F, torch
from ..networks import loss_and_logits, training_step
from ..timing import turn
from ..worker import call
from .ours import te


def hosted(function: str, case: Case, *args: Any) -> Any:
    """Calls a part's function in a process that goes on to other cases."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        return call(function, case, *args)
    finally:
        try:
            te.cuda.synchronize()
        except Exception as fault:  # After a fault this process cannot use the GPU, so the next case gets a new one.
            raise SystemExit(f"{type(fault).__name__}: {fault}") from None
        if case.kind != "sweep" or te.cuda.memory_reserved() + torch.cuda.memory_reserved() > 2**31:
            tidy()


def versions(case: Case) -> dict[str, Any]:
    return {"torch": str(torch.__version__), "CUDA": torch.version.cuda, "cuDNN": torch.backends.cudnn.version()}


def tidy() -> None:
    gc.collect()
    te.cuda.empty_cache()
    torch.cuda.empty_cache()


def as_torch(x: Any) -> Any:
    """One of either library's tensors, with no copy to the host."""
    if not isinstance(x, te.Tensor):
        return x.detach()
    return torch.from_dlpack((x.float() if x.dtype.is_narrow else x).detach())


def turns(
    runs: Mapping[str, Callable[[], Any]], seconds: float = 0.03, least: int = 3
) -> dict[str, Callable[[], float]]:
    """A turn of about so many `seconds` for each. A GPU runs behind the clock, so a trial finds the number of runs."""
    timed = partial(turn, wait=te.cuda.synchronize)
    return {name: partial(timed, run, max(least, int(seconds / timed(run, least)))) for name, run in runs.items()}


def repeated(run: Callable[[], Any], times: int) -> Callable[[], None]:
    (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # The libraries set themselves up for each stream, which a capture cannot hold.
        run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
        for _ in range(times):
            run()
    return graph.replay


def step(network: Callable[..., Any], values: Arrays, dtype: str, graphed: bool) -> Callable[..., Any]:
    weights = {name: torch.tensor(x, device="cuda", requires_grad=True) for name, x in values.items()}
    optimizer = torch.optim.AdamW(weights.values(), **ADAMW, fused=True, capturable=graphed)
    precision = torch.autocast("cuda", torch.bfloat16, dtype == "bfloat16")
    run = training_step(optimizer, loss_and_logits(F, partial(network, F, weights), precision))
    return _Graphed(run) if graphed else run


class _Graphed:
    """As PyTorch's manual says: some steps on a side stream, then a capture, and from then on replays."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run, self.calls, self.graph, self.side = run, 0, torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, *batch: Any) -> Any:
        self.calls += 1
        if self.calls <= 3:
            self.side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side):
                logits = self.run(*batch)
            torch.cuda.current_stream().wait_stream(self.side)
            return logits
        if self.calls == 4:
            self.inputs = [x.clone() for x in batch]
            with torch.cuda.graph(self.graph):
                self.logits = self.run(*self.inputs)
        for slot, x in zip(self.inputs, batch):
            slot.copy_(x)
        self.graph.replay()
        return self.logits
