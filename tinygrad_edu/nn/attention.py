"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from .._tensor import Tensor
from ..core import dtypes
from ..ops.calling import refuse
from . import functional as F
from . import init
from .functional.attention import attention_weights, check_mask
from .functional.dense import check_dropout
from .linear import Linear, new_parameter
from .module import Module

__all__ = ["MultiheadAttention"]


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    """In this layer, unlike in `scaled_dot_product_attention`, True marks what may not be seen."""
    check_mask("MultiheadAttention", mask)
    return like.new_zeros(()).masked_fill(mask, -math.inf) if mask.dtype is dtypes.bool_ else mask


class MultiheadAttention(Module):
    """Takes (length, batch, features), or with `batch_first` (batch, length, features)."""

    _shown = ("embed_dim", "num_heads", "batch_first")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        refuse("MultiheadAttention", add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn)
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"MultiheadAttention: {embed_dim} features do not divide into {num_heads} heads.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = check_dropout(dropout), batch_first
        together = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = new_parameter(3 * embed_dim, embed_dim, device=device, dtype=dtype, wanted=together)
        for name, size in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            weight = new_parameter(embed_dim, size, device=device, dtype=dtype, wanted=not together)
            self.register_parameter(f"{name}_proj_weight", weight)
        for weight in self.parameters():
            init.xavier_uniform_(weight)
        self.in_proj_bias = new_parameter(3 * embed_dim, device=device, dtype=dtype, wanted=bias)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if bias:
            init.zeros_(self.out_proj.bias)

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        if query is key is value and self.in_proj_weight is not None:
            return F.linear(query, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        apart = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = apart if self.in_proj_weight is None else self.in_proj_weight.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return map(F.linear, (query, key, value), weights, biases)

    def _mask(self, q: Tensor, k: Tensor, attn_mask: Tensor | None, padding: Tensor | None) -> Tensor | None:
        batch, queries, keys = q.shape[:-3], q.shape[-2], k.shape[-2]
        mask = None
        if attn_mask is not None:
            shapes = (queries, keys), (math.prod(q.shape[:-2]), queries, keys)
            if attn_mask.shape not in shapes:
                raise RuntimeError(
                    f"attn_mask must have shape {shapes[0]} or {shapes[1]}, not {tuple(attn_mask.shape)}."
                )
            mask = _additive(attn_mask.reshape(*q.shape[:-1], keys) if attn_mask.ndim == 3 else attn_mask, q)
        if padding is not None:
            if padding.shape != (*batch, keys):
                raise RuntimeError(f"key_padding_mask must have shape {(*batch, keys)}, not {tuple(padding.shape)}.")
            padding = _additive(padding, q).reshape(*batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        return mask

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if key.shape[:-1] != value.shape[:-1] or query.ndim != key.ndim or query.ndim not in (2, 3):
            shapes = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
            raise RuntimeError(f"MultiheadAttention takes 2 or 3 dimensions, and a value for each key, not {shapes}.")
        time = int(self.batch_first and query.ndim == 3)
        heads = (self.num_heads, self.head_dim)
        q, k, v = (x.unflatten(-1, heads).movedim(time, -2) for x in self._projected(query, key, value))
        mask, is_causal = self._mask(q, k, attn_mask, key_padding_mask), is_causal and attn_mask is None
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = F.dropout(attention_weights(q, k, mask, is_causal, None), dropout)
            y, weights = weights @ v, weights.mean(-3) if average_attn_weights else weights
        else:
            y = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        return self.out_proj(y.movedim(-2, time).flatten(-2)), weights
