"""A run in progress: everything that the next step depends on, and so everything that a checkpoint holds."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

from .. import distributed, nn, ops, optim
from .._tensor import Tensor
from ..core import dtypes
from ..distributed.reducer import Reducer
from .tasks import Task

PARTS = {"data", "steps", "losses", "model", "optimizer", "scheduler", "random"}

BUCKET_BYTES = 2**20


def warm_up_then_cosine(step: int, steps: int) -> float:
    """The share of the full learning rate: it climbs for the first twentieth of a run, then eases down to a tenth."""
    warm_up = steps // 20
    if step < warm_up:
        return (step + 1) / warm_up
    return 0.1 + 0.9 * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


class Run:
    def __init__(self, task: Task) -> None:
        self.task, self.steps = task, task.steps
        self.losses: list[float] = []  # One for each step so far.
        parameters = list(task.model.parameters())
        groups = [  # Decay is for the weights that mix features, not for biases and the norms' gains.
            {"params": [p for p in parameters if p.ndim >= 2], "weight_decay": 0.1},
            {"params": [p for p in parameters if p.ndim < 2], "weight_decay": 0.0},
        ]
        self.optimizer = optim.AdamW(groups, lr=task.lr, betas=(0.9, 0.99))
        self.scheduler = optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: warm_up_then_cosine(step, self.steps))
        several = distributed.is_initialized() and distributed.get_world_size() > 1
        self.reducer = Reducer(task.model, BUCKET_BYTES) if several else None
        self.is_first = not several or distributed.get_rank() == 0  # It reads and writes the files.
        self.stopping = False  # Some rank has been asked to.

    def close(self) -> None:
        for handle in self.reducer.handles if self.reducer else ():
            handle.remove()

    def last_for(self, steps: int) -> None:
        """Makes the run longer or shorter, and its schedule with it."""
        if steps < (least := max(len(self.losses), 1)):
            reason = ", which the checkpoint has already taken" if self.losses else ""
            raise ValueError(f"The whole run cannot be {steps:,} steps: it needs at least {least:,}{reason}.")
        self.steps = steps
        for group, rate in zip(self.optimizer.param_groups, self.scheduler.get_lr()):
            group["lr"] = rate

    def _shared_loss(self, reducer: Reducer, stop: bool) -> tuple[Tensor, float]:
        """Every rank draws the same batch, and takes its part. Returns its own loss, and that of the whole batch."""
        ranks, rank = distributed.get_world_size(), distributed.get_rank()
        inputs, targets = (x.tensor_split(ranks)[rank] for x in self.task.batch())
        reducer.expect(len(inputs))
        loss = self.task.loss(inputs, targets)
        totals = ops.tensor([loss.item() * len(inputs) if len(inputs) else 0, len(inputs), stop], dtype=dtypes.float64)
        distributed.all_reduce(totals)
        self.stopping = bool(totals[2])
        return loss, (totals[0] / totals[1]).item()

    def step(self, stop: bool = False) -> Tensor:
        """`stop` asks every rank to stop after this step."""
        if self.reducer:
            loss, value = self._shared_loss(self.reducer, stop)
        else:
            value = (loss := self.task.loss(*self.task.batch())).item()
        if not math.isfinite(value):
            raise RuntimeError(
                f"The loss is {value} at step {len(self.losses) + 1}, so training stopped before it spoiled the "
                "weights. Lower the learning rate, and look for NaN or huge values in the data."
            )
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.task.model.parameters(), 1.0)
        self.optimizer.step()
        self.scheduler.step()
        self.losses.append(value)
        return loss

    @cached_property
    def _data(self) -> dict[str, Any]:
        return self.task.describe()

    def state_dict(self) -> dict[str, Any]:
        return {
            "data": self._data,
            "steps": self.steps,
            "losses": ops.tensor(self.losses, dtype=dtypes.float64),
            "model": self.task.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "random": ops.get_rng_state(),
        }

    def load_state_dict(self, state: Any) -> None:
        if not isinstance(state, dict) or not state.keys() >= PARTS:
            raise ValueError("The file to resume is not a training checkpoint: `train` did not write it.")
        if any(state["data"].get(key) != self._data.get(key) for key in ("shape", "crc32")):
            raise ValueError(
                f"The checkpoint was trained on other data (of shape {state['data']['shape']}; this has "
                f"{self._data['shape']}). Resume with the same task, file and options, or start a new run."
            )
        self.task.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.scheduler.load_state_dict(state["scheduler"])
        ops.set_rng_state(state["random"])
        self.steps, self.losses = state["steps"], state["losses"].tolist()
