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
        weight = layer.weight.detach()  # In 16 bits, a small scale would round to 0.
        for name, x in zip(("weight", "scale"), quantize(weight.float() if weight.dtype.is_narrow else weight)):
            x._storage.serve_as("parameter")
            self.register_buffer(name, x)
        self.bias, self.training = layer.bias, layer.training

    def forward(self, x: Tensor) -> Tensor:
        # The scale comes first: a product with the whole numbers could overflow 16 bits.
        return F.linear(x, (self.weight * self.scale[:, None]).to(x.dtype), self.bias)


def with_int8_weights(model: nn.Module) -> nn.Module:
    """A copy of the model in which each `nn.Linear` keeps its weights as int8, unless it has a forward hook."""
    holder = nn.Sequential(copy.deepcopy(model))
    holder.zero_grad()
    for module in list(holder.modules()):
        for name, layer in list(module._modules.items()):
            is_plain = type(layer) is nn.Linear and not (layer._forward_hooks or layer._forward_pre_hooks)
            if is_plain and not isinstance(module, nn.MultiheadAttention):  # That reads the weight.
                setattr(module, name, Int8Linear(layer))
    return holder[0]
