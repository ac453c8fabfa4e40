"""What a data set is: examples to learn from, and others that the model never sees until it is tested."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._tensor import Tensor


class Examples(NamedTuple):
    """One example in each row. Targets are int64 class numbers of shape (n,), or float32 values of shape (n, 1)."""

    inputs: Tensor
    targets: Tensor


@dataclass(frozen=True, repr=False)
class Split:
    """A data set in two parts: `train` to learn from, and `test`, which is held out to judge the model."""

    train: Examples
    test: Examples
    classes: tuple[str, ...] = ()  # What each class number means. Empty if the targets are values.
    features: tuple[str, ...] = ()  # For a table, what each column of the inputs means.
    notes: tuple[str, ...] = ()  # What was left out or filled in.

    def __repr__(self) -> str:
        targets = f"{len(self.classes)} classes" if self.classes else "a number to predict"
        return (
            f"{len(self.train.inputs):,} training and {len(self.test.inputs):,} held-out examples "
            f"of shape {tuple(self.train.inputs.shape[1:])}, with {targets}"
        )


def shuffled(count: int) -> NDArray[np.int64]:
    """The same order on every machine: NumPy promises never to change `RandomState`'s numbers."""
    return np.random.RandomState(0).permutation(count)


def hold_out_a_fifth(count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The numbers of the training rows, and of the held-out rows."""
    rows = shuffled(count)
    return rows[count // 5 :], rows[: count // 5]
