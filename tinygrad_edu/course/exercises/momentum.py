"""An optimizer: gradient descent with momentum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ..._tensor import Tensor
from ...optim import SGD
from ._comparing import expect, random_shape, random_tensor

HINTS = (
    '`state` is a dict of this parameter\'s own, and empty at first: `state.get("velocity", 0)` covers both cases.',
    "Store the new velocity back into `state`, or the next step starts from nothing again.",
    "`parameter = parameter - ...` makes a new tensor, and the model keeps the old one. `-=` changes it in place.",
)


def solution(parameter: Tensor, grad: Tensor, state: dict[str, Any], lr: float, momentum: float) -> None:
    state["velocity"] = momentum * state.get("velocity", 0) + grad
    parameter -= lr * state["velocity"]


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    shape, state = random_shape(random, 2), dict[str, Any]()
    lr, momentum = float(random.uniform(0.05, 0.5)), float(random.uniform(0.3, 0.95))
    parameter = random_tensor(random, *shape)
    reference, grad = parameter.clone(), random_tensor(random, *shape)
    optimizer = SGD([reference], lr, momentum)
    for step in range(1, 5):
        before, reference.grad = parameter.clone(), grad.copy_(random_tensor(random, *shape)).clone()
        optimizer.step()
        part(parameter, grad, state, lr, momentum)  # The same tensor each time, as `.grad` can be.
        advice = "The first step was right, so look at what is kept in `state`." if step > 1 else ""
        advice = "It has not changed at all. Update it in place, with -=." if parameter.equal(before) else advice
        expect(parameter, reference, f"After step {step}, the parameter", advice)


def overrides(part: Callable[..., Any]) -> list[override]:
    def update(self: SGD, parameter: Tensor, grad: Tensor, state: dict[str, Any], options: dict[str, Any]) -> None:
        part(parameter, grad, state, options["lr"], options["momentum"])

    def is_plain(self: SGD, parameter: Tensor, grad: Tensor, state: Any, options: dict[str, Any]) -> bool:
        return not any(options[extra] for extra in ("dampening", "weight_decay", "nesterov", "maximize"))

    return [override(SGD.update, update, when=is_plain)]
