"""PyTorch, eager or compiled, with its fused AdamW either way."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace

import torch

from .. import networks
from ..cases import ADAMW, Arrays, Case
from . import Run
from .torchlike import Torchlike

F = SimpleNamespace(**{**vars(torch.nn.functional), "chunk": torch.chunk, "transpose": torch.transpose})


class Runner(Torchlike):
    library = torch
    version = torch.__version__ + (", MKL" if torch.backends.mkl.is_available() else "")

    def __init__(self, threads: int, compiled: bool) -> None:
        super().__init__(threads, compiled)
        torch.set_num_threads(threads)

    def step(self, case: Case, inputs: Arrays) -> Run:
        weights = {name: self.tensor(x).requires_grad_() for name, x in inputs.items() if name not in case.shapes}
        forward = networks.loss_and_logits(F, partial(getattr(networks, case.function), F, weights))
        if self.compiled:
            forward = torch.compile(forward, fullgraph=True, dynamic=False)
        step = networks.training_step(torch.optim.AdamW(weights.values(), **ADAMW, fused=True), forward)
        return networks.over_batches(step, self.tensor, inputs["x"], inputs["labels"])
