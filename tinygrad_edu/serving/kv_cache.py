"""Generating text without computing the past again."""

from __future__ import annotations

from typing import Any

from tinygrad_edu_kernels.table import replaceable

from .. import ops
from .._tensor import Tensor
from ..autograd.modes import no_grad
from ..core.device import CPU
from ..core.limits import checked_count
from ..core.primitives import require
from ..nn import Module, Sequential
from ..nn import functional as F
from ..records.text import bytes_text
from ..training.models import GPT, Block, SelfAttention
from .limits import MOST_ROWS


@replaceable
def attend(query: Tensor, key: Tensor, value: Tensor, keys: Tensor, values: Tensor, position: Tensor) -> Tensor:
    """Notes the newest token's key and value at `position`, and lets its query see that place and those before it."""
    keys.index_copy_(2, position, key)
    values.index_copy_(2, position, value)
    seen = ops.arange(keys.shape[2], device=keys.device) <= position
    return F.scaled_dot_product_attention(query, keys, values, seen)


def _check_unchanged(model: GPT) -> None:
    """The cache does the work of these modules by itself, so it would miss whatever was added to them."""
    parts: list[tuple[Any, type[Module]]] = [(model, GPT), (model.blocks, Sequential)]
    for block in model.blocks:
        parts += [(block, Block), (getattr(block, "attention", None), SelfAttention)]
    for module, kind in parts:
        methods = [name for name in ("forward", "_features") if hasattr(kind, name)]
        if not isinstance(module, kind) or any(
            name in vars(module) or getattr(type(module), name) is not getattr(kind, name) for name in methods
        ):
            raise TypeError(f"KVCache knows the forward of {kind.__name__}, and {type(module).__name__} has its own.")
        if module._forward_hooks or module._forward_pre_hooks:
            raise ValueError(f"KVCache would skip the hook on {kind.__name__}. Remove it, or put it on a layer inside.")


class KVCache(Module):
    """Feeds the course's GPT one token at a time. The keys and values of earlier tokens never change, so it keeps them.

    Every shape is fixed and the position is a tensor, so one compiled plan serves every token.
    """

    keys: Tensor
    values: Tensor
    position: Tensor

    def __init__(self, model: GPT, batch: int = 1) -> None:
        import psutil

        super().__init__()
        if not isinstance(model, GPT):
            raise TypeError(f"KVCache takes a tinygrad_edu.training.models.GPT, not {type(model).__name__}.")
        batch = checked_count("batch", batch, most=MOST_ROWS)
        _check_unchanged(model)
        self.model, weight = model, model.positions.weight
        heads = model.blocks[0].attention.heads if len(model.blocks) else 1
        needed = 2 * len(model.blocks) * batch * weight.nbytes
        if weight.device is CPU and needed > (free := psutil.virtual_memory().available):
            raise ValueError(
                f"A cache for a batch of {batch:,} takes {bytes_text(needed)}, and {bytes_text(free)} of memory are "
                "free. Choose a smaller batch."
            )
        for name in ("keys", "values"):
            room = weight.new_zeros(len(model.blocks), batch, heads, model.context, weight.shape[1] // heads)
            room._storage.serve_as("activation")
            self.register_buffer(name, room, persistent=False)
        self.register_buffer("position", ops.tensor([0], device=weight.device), persistent=False)

    def reset(self) -> None:
        """Starts a new text."""
        for x in (self.position, self.keys, self.values):  # A mask would not hide a NaN from the last text.
            x.zero_()

    def _through(self, block: Block, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        attention = block.attention
        together = attention.query_key_value(block.attention_norm(x)).view(len(x), 3, attention.heads, 1, -1)
        query, key, value = together.unbind(1)
        x = x + attention.output(attend(query, key, value, keys, values, self.position).reshape(x.shape))
        return x + block.mlp(block.mlp_norm(x))

    @no_grad()
    def forward(self, tokens: Tensor) -> Tensor:
        """From the next token of each text, of shape (batch,), to the logits for the one after it."""
        _check_unchanged(model := self.model)
        if tokens.shape != self.keys.shape[1:2]:
            raise ValueError(
                f"Give one token for each of the {self.keys.shape[1]} texts, not shape {tuple(tokens.shape)}."
            )
        full = IndexError(f"The cache holds its {model.context} tokens. Call reset(), and feed it the latest again.")
        require(self.position < model.context, full)
        x = model.tokens(tokens) + model.positions(self.position)
        for block, keys, values in zip(model.blocks, self.keys, self.values):
            x = self._through(block, x, keys, values)
        self.position.add_(1)
        return model._logits(model.norm(x))
