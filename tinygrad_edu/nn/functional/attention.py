"""Attention: each query takes a weighted mean of the values, weighted by how well it matches their keys."""

from __future__ import annotations

import math

from ... import ops
from ..._tensor import Tensor
from ...core import dtypes
from ...ops.calling import composite
from .dense import dropout

__all__ = ["scaled_dot_product_attention"]


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None) -> Tensor:
    """A mask of bools says which keys may be seen. One of floats is added to the scores."""
    scores = (query * (1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale)) @ key.mT
    if is_causal:
        scores = scores.where(ops.ones(scores.shape[-2:], dtype=dtypes.bool_, device=scores.device).tril(), -math.inf)
    if mask is None:
        return scores.softmax(-1)
    scores = scores.where(mask, -math.inf) if mask.dtype is dtypes.bool_ else scores + mask
    blind = scores.isneginf().all(-1, True)  # A query that may see nothing gets zeros, where softmax would give NaN.
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)


@composite
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """y = softmax(q @ k.T / sqrt(d)) @ v"""
    if enable_gqa:  # Several heads of queries share one head of keys and values.
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    return dropout(attention_weights(query, key, attn_mask, is_causal, scale), dropout_p) @ value
