"""The gradient rule of a product."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...autograd.function import Context
from ...ops.arithmetic import Mul
from ..exercise import Socket, Wrong
from ._comparing import expect, random_tensor

HINTS = (
    "If `a` grows by a little, `a * b` grows by `b` times as much. That is the op's own derivative for `a`.",
    "The chain rule multiplies each of the two derivatives by the gradient that arrived.",
)


def solution(a: Tensor, b: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    return dy * b, dy * a


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    a, b, dy = (random_tensor(random) for _ in range(3))
    found = part(a.clone(), b.clone(), dy.clone())
    if not (isinstance(found, (tuple, list)) and len(found) == 2):
        raise Wrong("Return two gradients: `da, db`.")
    for name, got, own, other in zip(("da", "db"), found, (a, b), (b, a)):
        advice = f"Here a is {a:.4g}, b is {b:.4g} and dy is {dy:.4g}."
        if isinstance(got, Tensor) and other.allclose(got.double()):
            advice = "That is the op's own derivative alone: multiply it by dy."
        elif isinstance(got, Tensor) and (dy * own).allclose(got.double()):
            advice = "Each factor's gradient is made from the other factor."
        expect(got, dy * other, name, advice)


def sockets(part: Callable[..., Any]) -> list[Socket]:
    @functools.wraps(part)  # So that the debugger shows the part's name and source.
    def backward(ctx: Context, dy: Tensor) -> Any:
        # A factor is not saved if the other needs no gradient. What is made from its stand-in is then dropped.
        return part(*(dy.new_zeros(()) if x is None else x for x in ctx.saved_tensors), dy)

    return [(Mul, "backward", staticmethod(backward))]
