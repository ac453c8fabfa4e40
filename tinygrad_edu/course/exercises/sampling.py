"""From a language model's logits to the probabilities with which the next token is drawn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ... import ops
from ..._tensor import Tensor
from ...training import models
from ._comparing import expect, random_shape, random_tensor

HINTS = (
    "`logits.topk(top_k).values` holds each row's best logits, the highest first. Its last column is the bar to meet.",
    "Take that column with `[:, -1:]`, so that it broadcasts along each row. Then mask as you did for attention.",
    "Divide by the temperature before the softmax, not after it.",
)


def solution(logits: Tensor, temperature: float, top_k: int) -> Tensor:
    bar = logits.topk(top_k).values[:, -1:]
    return (logits.masked_fill(logits < bar, -float("inf")) / temperature).softmax(-1)


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    batch, vocabulary = (size + extra for size, extra in zip(random_shape(random, 2), (0, 4)))
    logits = random_tensor(random, batch, vocabulary)
    temperature, top_k = round(float(random.uniform(0.4, 2)), 2), int(random.integers(1, vocabulary + 1))
    found, wanted = (
        part(logits.clone(), temperature, top_k),
        models.next_token_probabilities(logits, temperature, top_k),
    )
    advice = f"Here logits is {(batch, vocabulary)}."
    if isinstance(found, Tensor) and found.shape == wanted.shape:
        if not (found > 0).equal(wanted > 0):
            advice = f"In each row the best {top_k} tokens, and only those, must have a probability above 0."
        elif not found.sum(-1).double().allclose(ops.ones_like(wanted[:, 0]), 1e-4):
            advice = "Each row must add up to 1, so take the softmax last."
        else:
            advice = f"The right tokens are kept. Are the logits divided by the temperature, {temperature}?"
    expect(found, wanted, "The tensor of probabilities", advice)


def overrides(part: Callable[..., Any]) -> list[override]:
    return [override(models.next_token_probabilities, part)]
