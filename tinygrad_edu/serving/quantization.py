"""Weights in a quarter of the memory."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any

from tinygrad_edu_kernels.table import replaceable

from .. import nn
from .._tensor import Tensor
from ..core import dtypes


@replaceable
def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers from -127 to 127, and for each row the scale that turns them back."""
    scale = weight.abs().amax(1) / 127
    return (weight / scale.where(scale > 0, 1)[:, None]).round().to(dtypes.int8), scale


class Int8Linear(nn.Linear):
    """It widens its weights for each product, so it saves memory and not time.

    In its `state_dict`, "weight" holds the whole numbers. Its attribute `weight` is what they stand for.
    """

    scale: Tensor
    _like: Tensor  # Empty. It has the dtype of the layer, also after `.half()`.

    @property
    def weight(self) -> Any:
        # The scale comes first: a product with the whole numbers could overflow 16 bits.
        weight = (self._buffers["weight"] * self.scale[:, None]).to(self._like.dtype)
        weight._storage.writable = False  # A write would be lost.
        return weight

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise AttributeError("An int8 layer's weight cannot be set. Change the model, and convert it again.")
        super().__setattr__(name, value)


def _can_convert(layer: nn.Module) -> bool:
    """A subclass or a hook may do anything with the weight, such as write to it."""
    is_plain = type(layer) is nn.Linear and "forward" not in vars(layer) and layer._parameters.get("weight") is not None
    if not is_plain or layer._forward_hooks or layer._forward_pre_hooks:
        return False
    return layer.weight.dtype.is_floating_point and layer.weight.numel() > 0


def _quantized(path: str, weight: Tensor) -> dict[str, Tensor]:
    weight = weight.detach()
    if not weight.isfinite().all():
        raise ValueError(f"`{path}` holds NaN or infinity, for which int8 has no number. Has training diverged?")
    whole, scale = quantize(weight.float() if weight.dtype.is_narrow else weight)  # In 16 bits a small scale is 0.
    buffers = {"weight": whole, "scale": scale, "_like": weight.new_zeros(0)}
    for x in buffers.values():
        x._storage.serve_as("parameter")
    return buffers


def with_int8_weights(model: nn.Module) -> nn.Module:
    """A copy of the model in which each plain `nn.Linear` keeps its weights as int8.

    A weight stays as it is if its layer has a forward hook or is part of `nn.MultiheadAttention`, or if it is tied to a
    layer that stays.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"with_int8_weights takes an nn.Module, not {type(model).__name__}.")
    model = copy.deepcopy(model)
    model.zero_grad()
    modules = dict(model.named_modules())
    attending = {id(module.out_proj) for module in modules.values() if isinstance(module, nn.MultiheadAttention)}
    layers = {path: each for path, each in modules.items() if _can_convert(each) and id(each) not in attending}
    tensors = (x for each in modules.values() for x in (*each.parameters(False), *each.buffers(False)))
    others = Counter(x._storage for x in tensors) - Counter(layer.weight._storage for layer in layers.values())
    converted: dict[Any, dict[str, Tensor]] = {}  # Layers that were tied stay so.
    for path, layer in layers.items():
        weight = layer.weight
        if weight._storage not in others:
            if (key := (weight._storage, weight._layout)) not in converted:
                converted[key] = _quantized(f"{path}.weight".lstrip("."), weight)
            del layer.weight
            layer.__class__ = Int8Linear  # In place, so that every reference to the layer sees it.
            layer._buffers.update(converted[key])
            layer._unsaved.add("_like")
    return model
