"""A run in progress: everything that the next step depends on, and so everything that a checkpoint holds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .. import distributed, nn, ops, optim
from .._tensor import Tensor
from ..core import dtypes
from ..distributed.reducer import Reducer
from .tasks import Task, checked

PARTS = {"data", "steps", "losses", "model", "optimizer", "scheduler", "random"}

ADVICE = "Lower the learning rate, and look for NaN or huge values in the data."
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
        self._resumed: dict[Any, Any] = {}  # What the checkpoint held besides the run.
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
        self._infinite = self._with_infinities()

    def close(self) -> None:
        for handle in self.reducer.handles if self.reducer else ():
            handle.remove()

    def last_for(self, steps: int) -> None:
        """Makes the run longer or shorter, and its schedule with it."""
        if (steps := checked("steps", steps)) < len(self.losses):
            raise ValueError(
                f"The whole run cannot be {steps:,} steps: it needs at least {len(self.losses):,}, which the "
                "checkpoint has already taken."
            )
        self.steps = steps
        for group, rate in zip(self.optimizer.param_groups, self.scheduler.get_lr()):
            group["lr"] = rate

    def _shared_loss(self, reducer: Reducer, stop: bool) -> tuple[Tensor, float]:
        """Every rank draws the same batch, and takes its part. Returns its own loss, and that of the whole batch."""
        ranks, rank = distributed.get_world_size(), distributed.get_rank()
        batch = self.task.batch()
        inputs, targets = (x.tensor_split(ranks)[rank] for x in batch)
        share = len(inputs) / len(batch.inputs)
        reducer.expect(len(inputs))
        if not share:  # The mean loss of no examples is NaN, so it takes one that counts for nothing.
            inputs, targets = (x[:1] for x in batch)
        loss = self.task.loss(inputs, targets)
        totals = ops.tensor([loss.item() * share, stop], dtype=dtypes.float64)
        distributed.all_reduce(totals)
        self.stopping = bool(totals[1])
        return loss, totals[0].item()

    def step(self, stop: bool = False) -> Tensor:
        """`stop` asks every rank to stop after this step."""
        if self.reducer:
            loss, value = self._shared_loss(self.reducer, stop)
        else:
            value = (loss := self.task.loss(*self.task.batch())).item()
        self._require_finite("loss", value)
        self.optimizer.zero_grad()
        loss.backward()
        self._require_finite("gradient", nn.utils.clip_grad_norm_(self.task.model.parameters(), 1.0).item())
        self.optimizer.step()
        self.scheduler.step()
        self.losses.append(value)
        return loss

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise RuntimeError(
                f"The {what} is {value} at step {len(self.losses) + 1}, so training stopped before it spoiled the "
                f"weights. {ADVICE}"
            )

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        yield from self.task.model.state_dict().items()
        for name, parameter in self.task.model.named_parameters():
            for key, value in self.optimizer.state.get(parameter, {}).items():
                yield f"{key} of {name}", ops.as_tensor(value)

    def _with_infinities(self) -> set[str]:
        """Those that a model starts with are meant, as in a mask for attention."""
        return {name for name, x in self._tensors() if np.isinf(x.numpy(force=True)).any()}

    def check_finite(self) -> None:
        """A finite loss and gradient can still overflow a weight, the optimizer's state or a running statistic."""
        for name, tensor in self._tensors():
            array = tensor.numpy(force=True)
            if (np.isnan(array) if name in self._infinite else ~np.isfinite(array)).any():
                raise RuntimeError(
                    f"`{name}` is not finite after step {len(self.losses)}, so training stopped and saved nothing "
                    f"more. {ADVICE}"
                )

    @cached_property
    def _data(self) -> dict[str, Any]:
        return self.task.describe()

    def state_dict(self) -> dict[str, Any]:
        return _merged(self._own_state(), self._resumed)

    def _own_state(self) -> dict[str, Any]:
        return {
            "data": {**self._data, "batch_size": self.task.batch_size, "task_steps": self.task.steps},
            "steps": self.steps,
            "losses": ops.tensor(self.losses, dtype=dtypes.float64),
            "model": self.task.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "random": ops.get_rng_state(),
        }

    def resume(self, state: Any, steps: int | None) -> None:
        """A setting that the user chose for the task applies from here on. The rest are the checkpoint's."""
        if not isinstance(state, dict) or not state.keys() >= PARTS or not isinstance(state["data"], dict):
            raise ValueError("The file to resume is not a training checkpoint: `train` did not write it.")
        task, data = self.task, state["data"]
        if any(data.get(key) != self._data.get(key) for key in ("shape", "crc32")):
            raise ValueError(
                f"The checkpoint was trained on other data (of shape {data.get('shape')}; this has "
                f"{self._data['shape']}). Resume with the same task, file and options, or start a new run."
            )
        task.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.scheduler.load_state_dict(state["scheduler"])
        ops.set_rng_state(state["random"])
        self.losses, self._infinite = state["losses"].tolist(), self._with_infinities()

        earlier_steps = data.get("task_steps", state["steps"])  # Version 1 of the format has neither key.
        task._suggest(steps=earlier_steps, batch_size=data.get("batch_size", task.batch_size))
        task._suggest(lr=self.scheduler.base_lrs[0])
        self.scheduler.base_lrs = [task.lr for _ in self.optimizer.param_groups]
        for group in self.optimizer.param_groups:
            group["initial_lr"] = task.lr
        planned = state["steps"] if task.steps == earlier_steps else task.steps  # `train(steps=)` may have set it.
        self.last_for(planned if steps is None else steps)
        self._resumed = _added(state, self._own_state())


def _added(saved: dict[Any, Any], ours: dict[Any, Any]) -> dict[Any, Any]:
    """The entries of `saved` that `ours` lacks, at any depth."""
    both = [key for key in saved if isinstance(saved[key], dict) and isinstance(ours.get(key), dict)]
    return {key: saved[key] for key in saved if key not in ours} | {key: _added(saved[key], ours[key]) for key in both}


def _merged(ours: dict[Any, Any], added: dict[Any, Any]) -> dict[Any, Any]:
    both = [key for key in added if isinstance(added[key], dict) and isinstance(ours.get(key), dict)]
    return (
        ours
        | {key: added[key] for key in added if key not in ours}
        | {key: _merged(ours[key], added[key]) for key in both}
    )
