"""The gradient of a broadcast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ..._tensor import Tensor
from ...core.layout import Shape, as_ints
from ._comparing import expect, random_shape, random_tensor

HINTS = (
    "Broadcasting did two things: it put new dimensions in front, and it stretched those of size 1. Undo each in turn.",
    "While `grad` has more dimensions than `shape`, sum away its first.",
    "Then, wherever `shape` has a 1, sum along that dimension with `keepdim=True`.",
)


def solution(grad: Tensor, shape: Shape) -> Tensor:
    while grad.ndim > len(shape):
        grad = grad.sum(0)
    for dim, size in enumerate(shape):
        if size == 1:
            grad = grad.sum(dim, keepdim=True)
    return grad


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    grad = random_tensor(random, *random_shape(random, 3))
    thin = [1 if stretched else size for size, stretched in zip(grad.shape, random.permutation([True, False, False]))]
    for shape in (tuple(grad.shape[1:]), tuple(thin), tuple(thin[random.integers(1, 4) :]), (1, 1)):
        found, wanted = part(grad.clone(), shape), grad.sum_to_size(shape)
        fits = isinstance(found, Tensor) and found.shape == shape
        advice = "Every repeat is one use, and uses add up." if fits else "Sum over what was added or stretched."
        expect(found, wanted, f"From {tuple(grad.shape)} back to {shape}, the gradient", advice)


def overrides(part: Callable[..., Any]) -> list[override]:
    def sum_to_size(input: Tensor, *size: Any) -> Tensor:
        return part(input, as_ints(size))

    return [override(Tensor.sum_to_size, sum_to_size, when=lambda *args, **named: not named)]
