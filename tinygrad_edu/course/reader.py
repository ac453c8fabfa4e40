"""The one small model that the chapters understand, plan and speed up."""

from __future__ import annotations

from .. import nn
from ..ops import manual_seed


def digit_reader(width: int = 64) -> nn.Sequential:
    """The network of chapter 4, from 64 pixels to 10 logits. It resets the seed, so runs can be compared."""
    manual_seed(0)
    return nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))
