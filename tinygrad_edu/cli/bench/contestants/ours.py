"""This engine, as a user would run it."""

from __future__ import annotations

from importlib import import_module

from ..cases import ADAMW, Arrays, Case, model
from ..networks import loss_and_logits, over_batches, training_step
from . import Run
from .torchlike import Torchlike


class Reference(Torchlike):
    """On whichever backend is in use."""

    library = import_module("tinygrad_edu")
    version = library.__version__
    frozen = False

    def step(self, case: Case, inputs: Arrays) -> Run:
        te, network = self.library, model(case)
        forward = loss_and_logits(te.nn.functional, lambda x: network(x).flatten(0, -2))
        step = training_step(te.optim.AdamW(network.parameters(), **ADAMW), forward)
        step = te.compile(step, frozen=self.frozen) if self.compiled else step
        return over_batches(step, self.tensor, inputs["x"], inputs["labels"])


class Runner(Reference):
    def __init__(self, threads: int, compiled: bool) -> None:
        super().__init__(threads, compiled)
        self.library.use_backend("simd")
        self.library.set_num_threads(threads)


class FrozenRunner(Runner):
    frozen = True
