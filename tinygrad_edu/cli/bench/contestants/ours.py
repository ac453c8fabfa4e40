"""This engine, as a user would run it."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..cases import ADAMW, Arrays, Case, model
from . import Run
from .torchlike import Torchlike


class Reference(Torchlike):
    """On whichever backend is in use."""

    library = import_module("tinygrad_edu")
    version = library.__version__

    def step(self, case: Case, inputs: Arrays) -> Run:
        te, network = self.library, model(case).to(self.device)
        optimizer = te.optim.AdamW(network.parameters(), **ADAMW)

        def step(x: Any, labels: Any) -> Any:
            optimizer.zero_grad()
            logits = network(x).flatten(0, -2)
            te.nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
            return logits.detach()

        return self.over_batches(te.compile(step) if self.compiled else step, inputs)


class Runner(Reference):
    def __init__(self, device: str, threads: int, compiled: bool) -> None:
        super().__init__(device, threads, compiled)
        self.library.use_backend("simd")
        self.library.set_num_threads(threads)
