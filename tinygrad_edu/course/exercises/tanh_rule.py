"""The gradient rule of tanh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ..._tensor import Tensor
from ...autograd.function import Context
from ...ops.trigonometry import Tanh
from ._comparing import expect, random_shape, random_tensor

HINTS = (
    "The derivative of tanh(x) is 1 - tanh(x)². What has been saved is y, which already is tanh(x).",
    "A rule returns the local derivative times the gradient that arrived: that product is the chain rule.",
)


def solution(ctx: Context, dy: Tensor) -> Tensor:
    (y,) = ctx.saved_tensors
    return dy * (1 - y * y)


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    shape = random_shape(random, int(random.integers(3)))
    x, dy, ctx = random_tensor(random, *shape), random_tensor(random, *shape), Context()
    ctx.save_for_backward(x.tanh())
    slope = ((x + 1e-6).tanh() - (x - 1e-6).tanh()) / 2e-6
    dx = part(ctx, dy.clone())
    forgot = isinstance(dx, Tensor) and dx.shape == shape and dx.double().allclose(slope, 1e-4)
    expect(dx, dy * slope, "The gradient", "That is the local derivative alone: multiply it by dy." if forgot else "")


def overrides(part: Callable[..., Any]) -> list[override]:
    return [override(Tanh.backward, part)]
