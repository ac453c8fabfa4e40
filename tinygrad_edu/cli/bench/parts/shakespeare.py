"""Trains a GPT of 10.7 million parameters in bfloat16, with nanoGPT's settings for Tiny Shakespeare."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....nn import functional as F
from ....training.models import GPT
from ..cases import Case
from ..record import Record
from .ours import te

STEPS, WARM_UP, CONTEXT, BATCH = 5000, 100, 256, 64


def rate(step: int) -> float:
    if step < WARM_UP:
        return (step + 1) / (WARM_UP + 1)
    return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP)))


def measure(case: Case, rounds: int, text: Path, steps: int = STEPS) -> Iterator[Record]:
    te.manual_seed(0)
    data = te.datasets.text(text)
    model = GPT(len(data.alphabet), CONTEXT, width=384, layers=6, heads=6, dropout=0.2).cuda()
    matrices, others = ([p for p in model.parameters() if (p.ndim == 2) == wanted] for wanted in (True, False))
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": others, "weight_decay": 0.0}]
    optimizer = te.optim.AdamW(groups, 1e-3, (0.9, 0.99))
    scheduler = te.optim.lr_scheduler.LambdaLR(optimizer, rate)
    windows, held_out = data.train.unfold(0, CONTEXT + 1, 1), data.test.cuda().unfold(0, CONTEXT + 1, CONTEXT)

    @te.autocast("cuda", te.bfloat16)
    def loss_of(tokens: Any) -> Any:
        return F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())

    @te.compile(frozen=True)
    def step(tokens: Any) -> None:
        optimizer.zero_grad()
        loss_of(tokens).backward()
        te.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    losses, started = [], time.perf_counter()
    for number in range(1, steps + 1):
        step(windows[te.randint(len(windows), (BATCH,))].cuda())
        scheduler.step()
        if number % 250 == 0 or number == steps:
            model.eval()
            with te.no_grad():
                losses.append(sum(loss_of(x).item() * len(x) for x in held_out.split(BATCH)) / len(held_out))
            model.train()
            figures = {
                "validation_loss": losses[-1],
                "best": min(losses),
                "after_seconds": time.perf_counter() - started,
            }
            yield Record(case.kind, f"step {number}", figures=figures)
