"""Layers that do their own backward, with no graph: backpropagation as it was written before autograd.

`forward` keeps what `backward` will need in `cache`. `backward` takes the gradient of the output, adds to the `.grad`
of the layer's parameters, and returns the gradient of the input. The caller must run them in reverse order.
"""

from __future__ import annotations

from typing import Any

from tinygrad_edu_kernels.table import replaceable

from .._tensor import Tensor
from ..autograd.modes import no_grad
from . import containers, linear
from .module import Module

__all__ = ["MSE", "Layer", "Linear", "ReLU", "Sequential", "Sigmoid"]


class _Cache(dict[str, Tensor]):
    def __missing__(self, key: str) -> Tensor:
        raise RuntimeError(f"backward needs `{key}`, which forward puts in the cache. Call the layer first.")


class Layer(Module):
    """Subclass it, and write `forward` and `backward`. Neither is recorded."""

    cache: dict[str, Tensor]

    def __init_subclass__(cls) -> None:
        for name in ("forward", "backward"):
            if name in vars(cls):
                setattr(cls, name, replaceable(no_grad()(vars(cls)[name])))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cache = _Cache()


def _add_grad(parameter: Tensor, grad: Tensor) -> None:
    parameter.grad = grad if parameter.grad is None else parameter.grad + grad


class Linear(Layer, linear.Linear):
    """y = x @ weight.T + bias"""

    def forward(self, x: Tensor) -> Tensor:
        self.cache["x"] = x
        y = x @ self.weight.T
        return y if self.bias is None else y + self.bias

    def backward(self, dy: Tensor) -> Tensor:
        x_rows, dy_rows = self.cache["x"].reshape(-1, self.in_features), dy.reshape(-1, self.out_features)
        _add_grad(self.weight, dy_rows.T @ x_rows)
        if self.bias is not None:
            _add_grad(self.bias, dy_rows.sum(0))
        return dy @ self.weight


class ReLU(Layer):
    """y = max(x, 0)"""

    def forward(self, x: Tensor) -> Tensor:
        self.cache["positive"] = x > 0
        return x.relu()

    def backward(self, dy: Tensor) -> Tensor:
        return dy * self.cache["positive"]


class Sigmoid(Layer):
    """y = 1 / (1 + exp(-x))"""

    def forward(self, x: Tensor) -> Tensor:
        y = self.cache["y"] = 1 / (1 + (-x).exp())
        return y

    def backward(self, dy: Tensor) -> Tensor:
        y = self.cache["y"]
        return dy * y * (1 - y)


class MSE(Layer):
    """The mean of the squared errors."""

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        if prediction.shape != target.shape:
            raise ValueError(f"MSE: the shapes {tuple(prediction.shape)} and {tuple(target.shape)} must be equal.")
        error = self.cache["error"] = prediction - target
        return (error * error).mean()

    def backward(self, dy: Tensor | float = 1.0) -> Tensor:
        error = self.cache["error"]
        return dy * 2 * error / error.numel()


class Sequential(Layer, containers.Sequential):
    """Forward goes through the layers in order, and backward in reverse."""

    def _part(self, entries: dict[str, Any]) -> Sequential:
        return Sequential(entries)

    def forward(self, x: Tensor) -> Tensor:
        if len(set(self)) < len(self):
            raise ValueError("A layer has one cache, so it cannot be used twice in a pass. Make a second one.")
        for layer in self:
            x = layer(x)
        return x

    def backward(self, dy: Tensor) -> Tensor:
        for layer in reversed(list(self)):
            dy = layer.backward(dy)
        return dy
