"""This engine's side of each race."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from ....core import dispatch
from ....nn import Module
from ..cases import ADAMW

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

    def run(x: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        with precision:
            logits = network(x).flatten(0, -2)
            loss = te.nn.functional.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return logits.detach()

    return te.compile(run)
