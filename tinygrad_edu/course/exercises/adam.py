"""An optimizer: Adam."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ..._tensor import Tensor
from ...optim import Adam
from ._comparing import expect, random_shape, random_tensor

HINTS = (
    'Keep three things in `state`: the count of steps and the two means. `state.get("mean", 0)` starts one at 0.',
    "Count the step first, so that t is 1 the first time. With t at 0 you would divide by zero.",
    "Store the means as they are, and correct only the copies that go into this step. `eps` is added after the root.",
)


def solution(
    parameter: Tensor, grad: Tensor, state: dict[str, Any], lr: float, beta1: float, beta2: float, eps: float
) -> None:
    t = state["t"] = state.get("t", 0) + 1
    state["mean"] = beta1 * state.get("mean", 0) + (1 - beta1) * grad
    state["square"] = beta2 * state.get("square", 0) + (1 - beta2) * grad**2
    mean, square = state["mean"] / (1 - beta1**t), state["square"] / (1 - beta2**t)
    parameter -= lr * mean / (square.sqrt() + eps)


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    shape, state = random_shape(random, 2), dict[str, Any]()
    lr, beta1, beta2, eps = random.uniform((0.05, 0.5, 0.9, 0.01), (0.5, 0.85, 0.99, 0.1)).tolist()
    parameter = random_tensor(random, *shape)
    reference, grad = parameter.clone(), random_tensor(random, *shape)
    optimizer = Adam([reference], lr, (beta1, beta2), eps)
    for step in range(1, 5):
        before, reference.grad = parameter.clone(), grad.copy_(random_tensor(random, *shape)).clone()
        optimizer.step()
        part(parameter, grad, state, lr, beta1, beta2, eps)  # The same tensor each time, as `.grad` can be.
        if parameter.equal(before):
            advice = "It has not changed at all. Update it in place, with -=."
        elif step == 1:
            advice = "The first step is lr * grad / (|grad| + eps). Are both means corrected, and eps outside the root?"
        else:
            advice = "The first step was right, so look at what is kept in `state`: the count, and uncorrected means."
        expect(parameter, reference, f"After step {step}, the parameter", advice)


def overrides(part: Callable[..., Any]) -> list[override]:
    def update(self: Adam, parameter: Tensor, grad: Tensor, state: dict[str, Any], options: dict[str, Any]) -> None:
        part(parameter, grad, state, options["lr"], *options["betas"], options["eps"])

    def is_plain(self: Adam, parameter: Tensor, grad: Tensor, state: Any, options: dict[str, Any]) -> bool:
        return not any(options[extra] for extra in ("weight_decay", "amsgrad", "maximize"))

    return [override(Adam.update, update, when=is_plain)]
