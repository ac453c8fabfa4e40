"""Linear maps, lookups and dropout."""

from __future__ import annotations

from ... import ops
from ..._tensor import Tensor
from ...core import dtypes, primitives
from ...ops.calling import composite, refuse
from ...ops.gathering import as_index
from ...ops.views import checked_index

__all__ = ["bilinear", "dropout", "dropout1d", "dropout2d", "embedding", "linear", "one_hot"]


@composite
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x @ w.T + b, so dx = dy @ w, dw = dy.T @ x and db = sum(dy)."""
    y = input @ weight.t()
    return y if bias is None else y + bias


@composite
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = ops.einsum("...i,oij,...j->...o", input1, weight, input2)
    return y if bias is None else y + bias


@composite
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """y = w[index], so dw[index] += dy."""
    refuse("embedding", max_norm=max_norm is not None, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
    index = as_index("embedding", input)
    if weight.ndim != 2:
        raise RuntimeError(f"embedding needs a matrix of weights, not shape {tuple(weight.shape)}.")
    y = weight.index_select(0, index.flatten()).view(*index.shape, weight.shape[1])
    if padding_idx is None:
        return y
    return y.where(
        (index != checked_index(padding_idx, len(weight), 0)).unsqueeze(-1), y.detach()
    )  # That row does not learn.


@composite
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    index = as_index("one_hot", tensor)
    count = num_classes if num_classes != -1 else int(index.max()) + 1 if index.numel() else 0
    message = f"one_hot: class {{}} is not among the {count} classes, counted from 0."
    primitives.check_range(index, 0, count, message, RuntimeError)
    return (index.unsqueeze(-1) == ops.arange(count, device=index.device)).to(dtypes.int64)


def check_dropout(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout is a probability, so it cannot be {p}.")
    return p


def _drop(x: Tensor, p: float, training: bool, inplace: bool, shared_dims: int) -> Tensor:
    if check_dropout(p) == 0 or not training:
        return x
    kept = ops.rand((*x.shape[: x.ndim - shared_dims], *[1] * shared_dims), device=x.device) >= p
    scale = kept.to(x.dtype) * (1 / (1 - p) if p < 1 else 0.0)  # Keeps the mean, so evaluation needs no scaling.
    return x.mul_(scale) if inplace else x * scale


@composite
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """y = x * mask / (1 - p), so dx = dy * mask / (1 - p)."""
    return _drop(input, p, training, inplace, 0)


@composite
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels."""
    return _drop(input, p, training, inplace, 1)


@composite
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels."""
    return _drop(input, p, training, inplace, max(input.ndim - 2, 0))
