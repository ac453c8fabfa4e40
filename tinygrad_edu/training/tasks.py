"""A task is a model, its data, a loss, and a way to judge the result on held-out data."""

from __future__ import annotations

import math
import numbers
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from .. import datasets, nn, ops
from .._tensor import Tensor
from ..core.device import Device
from ..datasets import Examples, Split, Text
from ..nn import functional as F
from .baselines import linear_regression
from .models import GPT, cnn, mlp

__all__ = ["Classification", "NextCharacter", "Regression", "Task", "csv", "digits", "fashion", "sales", "text"]

Scores = dict[str, float]


LIMITS = {"steps": 10_000_000, "batch_size": 1_000_000}


def checked(name: str, value: Any) -> Any:
    if name == "lr":
        if not 0 <= float(value) < math.inf:
            raise ValueError(f"lr must be a finite number, 0 or more, not {value!r}.")
        return float(value)
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= LIMITS[name]:
        raise ValueError(f"{name} must be a whole number, at least 1 and at most {LIMITS[name]:,}, not {value!r}.")
    return int(value)


class Task(ABC):
    """The data stays on the CPU, and each batch is moved to wherever the model is.

    A setting that is passed or assigned holds in a resumed run too. One that is left alone follows the checkpoint.
    """

    steps, batch_size, lr = 1000, 128, 3e-3
    _chosen: frozenset[str] = frozenset()

    def __init__(
        self,
        model: nn.Module,
        data: Any,
        *,
        steps: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
    ) -> None:
        self.model, self.data = model, data
        for name, value in {"steps": steps, "batch_size": batch_size, "lr": lr}.items():
            if value is not None:
                setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("steps", "batch_size", "lr"):
            value, self._chosen = checked(name, value), self._chosen | {name}
        super().__setattr__(name, value)

    def _suggest(self, **settings: Any) -> Self:
        """Sets those that the user has not chosen."""
        vars(self).update({name: checked(name, settings[name]) for name in settings.keys() - self._chosen})
        return self

    @property
    def device(self) -> Device:
        return next(self.model.parameters()).device

    def batch(self) -> Examples:
        """Random training examples. Each draw stands alone, so the random state is all that a resumed run needs."""
        inputs, targets = self.data.train
        rows = ops.randint(len(inputs), (self.batch_size,))
        return Examples(inputs[rows].to(self.device), targets[rows].to(self.device))

    @abstractmethod
    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def evaluate(self) -> Scores:
        """Scores over all of the held-out data."""

    def describe(self) -> dict[str, Any]:
        """What a checkpoint says of its data: enough to read the model's output, and to notice other data."""
        names = {"classes": self.data.classes, "features": self.data.features}
        return {"shape": tuple(self.data.train.inputs.shape), "crc32": _crc32(self.data.train), **names}

    def _predictions(self) -> Tensor:
        inputs = self.data.test.inputs
        return ops.cat([self.model(some.to(self.device)).cpu() for some in inputs.split(self.batch_size)])


def _crc32(tensors: Iterable[Tensor]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(tensor.numpy(force=True)).data) for tensor in tensors]


class Classification(Task):
    """The model gives a logit for each class. It learns by cross-entropy, and is scored by accuracy."""

    data: Split

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.model(inputs), targets)

    def evaluate(self) -> Scores:
        logits, targets = self._predictions(), self.data.test.targets
        right = (logits.argmax(1) == targets).sum().item()
        return {"loss": F.cross_entropy(logits, targets).item(), "accuracy": right / len(targets)}


class Regression(Task):
    """The model predicts in standard deviations from the mean, so one learning rate suits cents and millions."""

    data: Split

    def __init__(self, model: nn.Module, data: Split, **settings: Any) -> None:
        super().__init__(model, data, **settings)
        targets = data.train.targets.numpy(force=True).astype(np.float64)
        self.mean, self.spread = float(targets.mean()), float(targets.std()) or 1.0

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        outputs = self.model(inputs)
        return F.mse_loss(outputs, ((targets - self.mean) / self.spread).to(outputs.dtype))

    def evaluate(self) -> Scores:
        """Root mean square errors, in the target's own units: ours, a linear regression's, and the mean's."""
        targets = self.data.test.targets.double()
        guesses = {
            "rmse": self._predictions().double() * self.spread + self.mean,
            "linear_rmse": linear_regression(self.data.train, self.data.test.inputs),
            "mean_rmse": self.mean,
        }
        scores = {name: math.sqrt((targets - guess).square().mean().item()) for name, guess in guesses.items()}
        return {"loss": (scores["rmse"] / self.spread) ** 2, **scores}

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "target_mean": self.mean, "target_spread": self.spread}


class NextCharacter(Task):
    """A GPT learns each character of a text from those before it."""

    model: GPT
    data: Text

    steps, batch_size, lr = 2000, 12, 1e-3

    def __init__(self, model: GPT, data: Text, **settings: Any) -> None:
        if len(data.train) <= model.context or len(data.test) < 2:
            raise ValueError(
                f"The text is too short: it has {data}, and the model reads {model.context} at once. "
                "Some hundred thousand characters work well."
            )
        super().__init__(model, data, **settings)

    def batch(self) -> Examples:
        """Random stretches of text. The targets are the same stretches, one character later."""
        starts = ops.randint(len(self.data.train) - self.model.context, (self.batch_size, 1))
        stretches = self.data.train[starts + ops.arange(self.model.context + 1)].to(self.device)
        return Examples(stretches[:, :-1], stretches[:, 1:])

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.model(inputs).flatten(0, 1), targets.flatten())

    def _held_out(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Stretches laid end to end, so that every character but the first is predicted exactly once."""
        inputs, targets = self.data.test[:-1].to(self.device), self.data.test[1:].to(self.device)
        context = self.model.context
        whole = len(inputs) - len(inputs) % context
        if whole:
            yield from zip(*(x[:whole].view(-1, context).split(self.batch_size) for x in (inputs, targets)))
        if whole < len(inputs):
            yield inputs[None, whole:], targets[None, whole:]

    def evaluate(self) -> Scores:
        total = sum(self.loss(inputs, targets).item() * targets.numel() for inputs, targets in self._held_out())
        return {"loss": total / (len(self.data.test) - 1)}

    def describe(self) -> dict[str, Any]:
        return {
            "shape": tuple(self.data.train.shape),
            "crc32": _crc32([self.data.train]),
            "alphabet": self.data.alphabet,
        }

    def sample(self, count: int = 300, prompt: str | None = None) -> str:
        """What the model writes after `prompt`, or else after the text's first character."""
        start = self.data.encode(prompt) if prompt else self.data.train[:1]
        return self.data.decode(self.model.generate(start[None].to(self.device), count, temperature=0.8)[0])


def digits() -> Task:
    """An MLP on scikit-learn's handwritten digits."""
    return Classification(mlp(64, 128, 10), datasets.digits())._suggest(steps=500, batch_size=64, lr=1e-2)


def fashion(folder: str | os.PathLike[str] | None = None) -> Task:
    """A CNN on Fashion-MNIST."""
    data = datasets.fashion_mnist(folder)
    return Classification(cnn(*data.train.inputs.shape[1:]), data)._suggest(steps=1500)


def text(path: str | os.PathLike[str] | None = None, *, encoding: str | None = None) -> NextCharacter:
    """A small GPT on the characters of a file."""
    data = datasets.text(path, encoding=encoding)
    return NextCharacter(GPT(len(data.alphabet)), data)


def sales() -> Task:
    """An MLP on the grocery sales table."""
    data = datasets.sales()
    return Regression(mlp(len(data.features), 128, 64, 1), data)._suggest(steps=5000, batch_size=512)


def csv(path: str | os.PathLike[str], target: str, **options: Any) -> Task:
    """An MLP that predicts the column `target`. `options` are those of `te.datasets.csv`."""
    data = datasets.csv(path, target, **options)
    steps = min(max(len(data.train.inputs) // 4, 200), 5000)  # About 16 passes: more would memorise a small table.
    kind = Classification if data.classes else Regression
    return kind(mlp(len(data.features), 64, 64, len(data.classes) or 1), data)._suggest(steps=steps, batch_size=64)
