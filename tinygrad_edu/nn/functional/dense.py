"""Linear maps, lookups and dropout."""

from __future__ import annotations

from math import prod

from ... import ops
from ..._tensor import Tensor
from ...autograd.function import BuiltIn, Context
from ...core import dtypes, primitives
from ...core.layout import broadcast
from ...ops.calling import op, refuse
from ...ops.conversion import check_floating, check_same_dtype
from ...ops.gathering import as_index
from ...ops.pointwise import formula
from ...ops.views import checked_index

__all__ = ["bilinear", "dropout", "dropout1d", "dropout2d", "embedding", "linear", "one_hot"]


def _plus_bias(op: str, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    check_same_dtype(op, y, bias)
    if bias.shape != y.shape[-1:] and broadcast(op, (y.shape, bias.shape)) != y.shape:
        raise RuntimeError(f"{op}: a bias of shape {tuple(bias.shape)} does not fit results of {tuple(y.shape)}.")
    return y + bias


def _rows(x: Tensor) -> Tensor:
    """One tall matrix is faster to multiply than a batch, and its weight's gradient needs no sum."""
    return x if x.ndim == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


class Linear(BuiltIn):
    """y = x @ w.T + b, so dx = dy @ w, dw = dy.T @ x and db = sum(dy)."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        needs_x, needs_w, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if needs_w else None, w if needs_x else None)
        y = primitives.matmul(_rows(x), w.t()) if b is None else primitives.matmul_plus(_rows(x), w.t(), b)
        return y if x.ndim == 2 else y.view(*x.shape[:-1], len(w)).detach()

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor]:
        (x, w), rows = ctx.saved_tensors, _rows(dy)
        dx = None if w is None else (rows @ w).view(*dy.shape[:-1], w.shape[1])
        return dx, None if x is None else rows.t() @ _rows(x), rows


def _is_usual(x: Tensor, w: Tensor, b: Tensor | None) -> bool:
    """Anything else, and every mistake, is left to the product and the sum."""
    given = (w, x) if b is None else (w, x, b)
    if not all(isinstance(each, Tensor) and each.dtype is w.dtype and each.device is w.device for each in given):
        return False
    fits = w.ndim == 2 and x.shape[-1:] == w.shape[1:] and (b is None or b.shape == w.shape[:1])
    return fits and w.dtype.is_floating_point


def product_plus_bias(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x @ w.T + b, as the three ops that it is made of."""
    return _plus_bias("linear", input @ weight.t(), bias)


@op
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x @ w.T + b, so dx = dy @ w, dw = dy.T @ x and db = sum(dy)."""
    return (Linear.apply if _is_usual(input, weight, bias) else product_plus_bias)(input, weight, bias)


@op
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes input1 @ weight[o] @ input2 + bias[o] for each output o.

    With a weight of (outputs, m, n), inputs of (..., m) and (..., n) give (..., outputs).
    """
    if input1.shape[:-1] != input2.shape[:-1] or input1.shape[-1:] + input2.shape[-1:] != weight.shape[1:]:
        shapes = ", ".join(str(tuple(x.shape)) for x in (input1, input2, weight))
        raise RuntimeError(f"bilinear takes (..., m), (..., n) and a weight of (outputs, m, n), not {shapes}.")
    return _plus_bias("bilinear", ops.einsum("...i,oij,...j->...o", input1, weight, input2), bias)


@op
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


_IS_CLASS = formula("one_hot", lambda do, index, place: (index == place).to(dtypes.int64))
_KEPT = formula("kept", lambda do, uniform, p, boost: do.where(uniform >= p.to(uniform.dtype), boost, 0), conditions=2)


@op
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Turns each class number into a row of zeros with a 1 at that place, so (...) gives (..., num_classes)."""
    index = as_index("one_hot", tensor)
    count = num_classes if num_classes != -1 else int(index.max()) + 1 if index.numel() else 0
    message = f"one_hot: class {{}} is not among the {count} classes, counted from 0."
    primitives.check_range(index, 0, count, message, RuntimeError)
    return _IS_CLASS(index.unsqueeze(-1), ops.arange(count, device=index.device))


def check_dropout(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout is a probability, so it cannot be {p}.")
    return p


def _drop(x: Tensor, p: float, training: bool, inplace: bool, shared_dims: int) -> Tensor:
    if check_dropout(p) == 0 or not training:
        return x
    check_floating("dropout", x)
    uniform = ops.rand((*x.shape[: x.ndim - shared_dims], *[1] * shared_dims), device=x.device)
    boost = 1 / (1 - p) if p < 1 else 0.0  # It keeps the mean, so evaluation needs no scaling.
    scale = _KEPT.giving(x.dtype, dtypes.widened(x.dtype.to_real()))(uniform, p, boost)
    return x.mul_(scale) if inplace else x * scale


@op
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """y = x * mask / (1 - p), so dx = dy * mask / (1 - p)."""
    return _drop(input, p, training, inplace, 0)


@op
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels."""
    return _drop(input, p, training, inplace, 1)


@op
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels."""
    return _drop(input, p, training, inplace, max(input.ndim - 2, 0))
