"""Linear maps, lookups and dropout."""

from __future__ import annotations

from math import prod

from ... import ops
from ..._tensor import Tensor
from ...autograd.function import Context, Op
from ...core import dtypes, primitives
from ...core.dispatch import backends
from ...core.layout import broadcast
from ...ops.calling import composite, refuse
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


class Linear(Op):
    """y = x @ w.T + b, so dx = dy @ w, dw = dy.T @ x and db = sum(dy)."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        needs_x, needs_w, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if needs_w else None, w if needs_x else None)
        return primitives.matmul_plus(x, w.t(), b)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor]:
        x, w = ctx.saved_tensors
        return None if w is None else dy @ w, None if x is None else dy.t() @ x, dy


def _is_one_kernel(x: Tensor, w: Tensor, b: Tensor | None) -> bool:
    """Anything else, and every mistake, is left to the product and the sum."""
    if not all(isinstance(each, Tensor) and (each.dtype, each.device) == (w.dtype, w.device) for each in (w, x, b)):
        return False
    fits = b is not None and x.ndim > 0 and b.ndim == 1 and w.shape == (len(b), x.shape[-1])
    return fits and w.dtype.is_floating_point and backends[w.device].is_launch_bound


@composite
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x @ w.T + b, so dx = dy @ w, dw = dy.T @ x and db = sum(dy)."""
    if _is_one_kernel(input, weight, bias):
        *batch, features = input.shape
        return Linear.apply(input.reshape(prod(batch), features), weight, bias).view(*batch, len(weight))
    return _plus_bias("linear", input @ weight.t(), bias)


@composite
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes input1 @ weight[o] @ input2 + bias[o] for each output o.

    With a weight of (outputs, m, n), inputs of (..., m) and (..., n) give (..., outputs).
    """
    if input1.shape[:-1] != input2.shape[:-1] or input1.shape[-1:] + input2.shape[-1:] != weight.shape[1:]:
        shapes = ", ".join(str(tuple(x.shape)) for x in (input1, input2, weight))
        raise RuntimeError(f"bilinear takes (..., m), (..., n) and a weight of (outputs, m, n), not {shapes}.")
    return _plus_bias("bilinear", ops.einsum("...i,oij,...j->...o", input1, weight, input2), bias)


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


_IS_CLASS = formula("one_hot", lambda do, index, place: (index == place).to(dtypes.int64))
_KEPT = formula("kept", lambda do, uniform, p, boost: do.where(uniform >= p.to(uniform.dtype), boost, 0), conditions=2)


@composite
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
