"""This engine's side of each part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from ....core import dispatch
from ....nn import Module
from ..cases import ADAMW
from ..networks import loss_and_logits, training_step

te: Any = import_module("tinygrad_edu")


def repeated(run: Callable[[], Any], times: int) -> Callable[[], None]:
    """A CUDA graph of so many runs, one kernel after another, so that Python's time does not count."""
    backend: Any = dispatch.load("cuda")
    with te.Pool("cuda") as pool:  # Nothing else will get the blocks that the graph writes to.
        draft = backend._draft([run] * times)
    repeat = backend._repeater([replace(node, writes=[(0, 1)]) for node in draft.nodes])
    return lambda memory=(pool, draft): repeat()  # type: ignore[misc]


def step(network: Module, dtype: str) -> Callable[..., Any]:
    optimizer = te.optim.AdamW(network.cuda().parameters(), **ADAMW)
    precision = te.autocast("cuda", te.bfloat16, dtype == "bfloat16")
    forward = loss_and_logits(te.nn.functional, lambda x: network(x).flatten(0, -2), precision)
    return te.compile(training_step(optimizer, forward), frozen=True)
