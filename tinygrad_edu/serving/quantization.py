"""Weights in a quarter of the memory."""

from __future__ import annotations

import copy

from .. import nn
from .._tensor import Tensor
from ..core import dtypes
from ..nn import functional as F


def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers from -127 to 127, and for each row the scale that turns them back."""
    scale = weight.abs().amax(1) / 127
    return (weight / scale.where(scale > 0, 1)[:, None]).round().to(dtypes.int8), scale


class Int8Linear(nn.Module):
    """It widens its weights for each product, so it saves memory and not time."""

    weight: Tensor
    scale: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        for name, x in zip(("weight", "scale"), quantize(layer.weight.detach())):
            x._storage.serve_as("parameter")
            self.register_buffer(name, x)
        self.bias, self.training = layer.bias, layer.training

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(x, self.weight.to(x.dtype)) * self.scale
        return y if self.bias is None else y + self.bias


def with_int8_weights(model: nn.Module) -> nn.Module:
    """A copy of the model in which each `nn.Linear` keeps its weights as int8."""
    holder = nn.Sequential(copy.deepcopy(model))
    holder.zero_grad()
    for module in list(holder.modules()):
        for name, layer in list(module._modules.items()):
            if type(layer) is nn.Linear and not isinstance(module, nn.MultiheadAttention):  # That reads the weight.
                setattr(module, name, Int8Linear(layer))
    return holder[0]
