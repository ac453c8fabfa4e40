"""Trains a GPT of 10.7 million parameters in bfloat16, with nanoGPT's settings for Tiny Shakespeare. Needs a GPU.

python benchmarks/gpt_10m.py TEXT_FILE [LAST_STEP]
"""

from __future__ import annotations

import math
import sys
import time

import tinygrad_edu as te
from tinygrad_edu.nn import functional as F
from tinygrad_edu.training.models import GPT

STEPS, WARM_UP, CONTEXT, BATCH = 5000, 100, 256, 64


def rate(step: int) -> float:
    if step < WARM_UP:
        return (step + 1) / (WARM_UP + 1)
    return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP)))


def main(path: str, last_step: str = str(STEPS)) -> None:
    te.manual_seed(0)
    text = te.datasets.text(path)
    model = GPT(len(text.alphabet), CONTEXT, width=384, layers=6, heads=6, dropout=0.2).cuda()
    matrices, others = ([p for p in model.parameters() if (p.ndim == 2) == wanted] for wanted in (True, False))
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": others, "weight_decay": 0.0}]
    optimizer = te.optim.AdamW(groups, 1e-3, (0.9, 0.99))
    scheduler = te.optim.lr_scheduler.LambdaLR(optimizer, rate)
    windows, held_out = text.train.unfold(0, CONTEXT + 1, 1), text.test.cuda().unfold(0, CONTEXT + 1, CONTEXT)

    @te.autocast("cuda", te.bfloat16)
    def loss_of(tokens: te.Tensor) -> te.Tensor:
        return F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())

    @te.compile
    def step(tokens: te.Tensor) -> None:
        optimizer.zero_grad()
        loss_of(tokens).backward()
        te.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    losses, started = [], time.perf_counter()
    for number in range(1, int(last_step) + 1):
        step(windows[te.randint(len(windows), (BATCH,))].cuda())
        scheduler.step()
        if number % 250 == 0:
            model.eval()
            with te.no_grad():
                losses.append(sum(loss_of(x).item() * len(x) for x in held_out.split(BATCH)) / len(held_out))
            model.train()
            print(f"step {number}: validation loss {losses[-1]:.4f}, after {time.perf_counter() - started:.1f} s")
    print(f"{te.cuda.get_device_name()}: the best is {min(losses, default=math.nan):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
