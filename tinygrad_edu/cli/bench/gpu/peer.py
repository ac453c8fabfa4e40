"""PyTorch's side of each race: cuBLAS, cuDNN with its fastest algorithm, and the fused AdamW. TF32 is off."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..cases import ADAMW, Arrays
from ..contestants.with_torch import F, torch


def set_up() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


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

    def run(x: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, dtype == "bfloat16"):
            logits = network(F, weights, x)
            loss = F.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return logits.detach()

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
