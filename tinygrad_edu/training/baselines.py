"""What a network must beat to be worth its training."""

from __future__ import annotations

import numpy as np

from .._tensor import Tensor
from ..core.exchange import from_numpy
from ..datasets import Examples


def linear_regression(train: Examples, inputs: Tensor) -> Tensor:
    """The predictions for `inputs` of the exact least-squares fit to `train`, with an intercept, in float64."""
    x, y, unseen = (tensor.numpy(force=True).reshape(len(tensor), -1) for tensor in (*train, inputs))
    x_mean, y_mean = x.mean(0, dtype=np.float64), y.mean(0, dtype=np.float64)
    gram, moments = np.zeros((x.shape[1], x.shape[1])), np.zeros((x.shape[1], y.shape[1]))
    for start in range(0, len(x), 10_000):  # In pieces, so that no float64 copy of the whole table is made.
        centred = x[start : start + 10_000] - x_mean
        gram += centred.T @ centred
        moments += centred.T @ (y[start : start + 10_000] - y_mean)
    weights = np.linalg.lstsq(gram, moments, rcond=1e-10)[0]  # Not `solve`: a category's columns add up to a constant.
    return from_numpy((unseen - x_mean) @ weights + y_mean)
