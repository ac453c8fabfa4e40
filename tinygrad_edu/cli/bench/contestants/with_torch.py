"""PyTorch, eager or compiled, with its fused AdamW either way."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch

from .. import networks
from ..cases import ADAMW, Arrays, Case
from . import Run
from .torchlike import Torchlike

F = SimpleNamespace(**{**vars(torch.nn.functional), "chunk": torch.chunk, "transpose": torch.transpose})


class Runner(Torchlike):
    library = torch
    version = torch.__version__ + (", MKL" if torch.backends.mkl.is_available() else "")

    def __init__(self, device: str, threads: int, compiled: bool) -> None:
        super().__init__(device, threads, compiled)
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = False  # Else a GPU's convolutions would not be in float32.

    def step(self, case: Case, inputs: Arrays) -> Run:
        weights = {name: self.tensor(x).requires_grad_() for name, x in inputs.items() if name not in case.shapes}
        optimizer, network = torch.optim.AdamW(weights.values(), **ADAMW, fused=True), getattr(networks, case.function)

        def forward(x: Any, labels: Any) -> Any:
            logits = network(F, weights, x)
            return logits.detach(), F.cross_entropy(logits, labels)

        run = torch.compile(forward, fullgraph=True, dynamic=False) if self.compiled else forward

        def step(x: Any, labels: Any) -> Any:
            optimizer.zero_grad()
            logits, loss = run(x, labels)
            loss.backward()
            optimizer.step()
            return logits

        return self.over_batches(step, inputs)
