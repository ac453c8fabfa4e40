"""Normalisation. BatchNorm, LayerNorm, GroupNorm and InstanceNorm differ only in what they average over."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from math import prod

from ... import linalg, ops
from ..._tensor import Tensor
from ...autograd.function import Context, Op
from ...autograd.modes import no_grad
from ...core import dtypes
from ...core.layout import Shape, as_ints
from ...ops.calling import composite
from ...ops.conversion import check_same_dtype
from ...ops.reductions import Dims, count_of
from .padding import padded

__all__ = [
    "batch_norm", "cosine_similarity", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "normalize",
    "pairwise_distance", "rms_norm",
]  # fmt: skip

#: True while activation checkpointing runs a forward pass for the second time, which must not count twice.
recomputing: ContextVar[bool] = ContextVar("recomputing", default=False)


class Standardize(Op):
    """y = (x - mean(x)) / std(x), so dx = (dy - mean(dy) - y * mean(dy * y)) / std(x)."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dims: Shape, eps: float) -> tuple[Tensor, ...]:
        mean = x.mean(dims, True)
        y = x - mean  # Centred first: mean(x**2) - mean**2 would cancel when the mean is large.
        variance = (y * y).mean(dims, True)
        scale = (variance + eps).rsqrt()
        y *= scale
        ctx.save_for_backward(y, scale)
        ctx.mark_non_differentiable(mean, variance)
        ctx.set_materialize_grads(False)
        ctx.dims = dims
        return y, scale, mean, variance

    @staticmethod
    def backward(ctx: Context, dy: Tensor | None, dscale: Tensor | None, *_: None) -> Tensor:
        (y, scale), dims = ctx.saved_tensors, ctx.dims
        dx = 0 if dy is None else (dy - dy.mean(dims, True) - y * (dy * y).mean(dims, True)) * scale
        # The scale is a result only so that a second derivative can find its way back through it.
        return dx if dscale is None else dx - y * (dscale * scale * scale / count_of(y, dims))  # type: ignore[return-value]


def _wrong_features(op: str, wanted: int, x: Tensor, found: int) -> RuntimeError:
    return RuntimeError(f"{op}: the layer has {wanted} features, and the input {tuple(x.shape)} has {found}.")


def _affine(op: str, y: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int]) -> Tensor:
    for parameter in (weight, bias):
        if parameter is not None:
            check_same_dtype(op, y, parameter)
            if parameter.numel() != prod(shape):
                raise _wrong_features(op, parameter.numel(), y, prod(shape))
    y = y if weight is None else y * weight.reshape(shape)
    return y if bias is None else y + bias.reshape(shape)


def _last_dims(op: str, x: Tensor, normalized_shape: Sequence[int]) -> Shape:
    shape = as_ints([normalized_shape])
    if not shape or x.shape[-len(shape) :] != shape:
        raise RuntimeError(f"{op}: the input's shape {tuple(x.shape)} must end in normalized_shape, {shape}.")
    return tuple(range(x.ndim - len(shape), x.ndim))


def _per_channel(op: str, x: Tensor) -> Shape:
    if x.ndim < 2:
        raise RuntimeError(f"{op} takes (batch, channels, ...), not shape {tuple(x.shape)}.")
    return (x.shape[1], *[1] * (x.ndim - 2))


@composite
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """y = w * (x - mean(x)) / std(x) + b, over each sample's features."""
    dims = _last_dims("layer_norm", input, normalized_shape)
    return _affine("layer_norm", Standardize.apply(input, dims, eps)[0], weight, bias, input.shape[dims[0] :])


@composite
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """y = w * x / sqrt(mean(x**2))"""
    dims = _last_dims("rms_norm", input, normalized_shape)
    scale = ((input * input).mean(dims, True) + (dtypes.finfo(input.dtype).eps if eps is None else eps)).rsqrt()
    return _affine("rms_norm", input * scale, weight, None, input.shape[dims[0] :])


@composite
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    shape = _per_channel("group_norm", input)
    if shape[0] % num_groups:
        raise RuntimeError(f"group_norm: {shape[0]} channels do not divide into {num_groups} groups.")
    grouped = input.reshape(len(input), num_groups, prod(input.shape[1:]) // num_groups)
    return _affine("group_norm", Standardize.apply(grouped, (2,), eps)[0].reshape(input.shape), weight, bias, shape)


def _tracked_norm(
    op: str,
    x: Tensor,
    dims: Shape,
    running: tuple[Tensor | None, Tensor | None],
    measure: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """Standardises by the statistics of `x`, moving the running ones towards them, or else by the running ones."""
    shape, (running_mean, running_var) = _per_channel(op, x), running
    if running_mean is not None and running_mean.numel() != shape[0]:
        raise _wrong_features(op, running_mean.numel(), x, shape[0])
    if not measure:
        if running_mean is None or running_var is None:
            raise RuntimeError(f"{op} needs running_mean and running_var when it is not training.")
        return (x - running_mean.view(shape)) * (running_var.view(shape) + eps).rsqrt()
    count = count_of(x, dims)
    if count == 1:
        raise ValueError(
            f"{op}: shape {tuple(x.shape)} has one value for each channel, which has no variance. "
            "Call model.eval() to predict, or drop a last batch of one with drop_last=True."
        )
    y, _, mean, variance = Standardize.apply(x, dims, eps)
    with no_grad():
        for kept, measured in ((running_mean, mean), (running_var, variance * (count / (count - 1)))):
            if kept is not None and x.numel() and not recomputing.get():
                kept.lerp_(measured.mean(0).flatten(), momentum)
    return y


@composite
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """y = w * (x - mean(x)) / std(x) + b, over the whole batch for each channel."""
    if not input.numel():
        return input.clone()
    dims = (0, *range(2, input.ndim))
    y = _tracked_norm("batch_norm", input, dims, (running_mean, running_var), training, momentum, eps)
    return _affine("batch_norm", y, weight, bias, _per_channel("batch_norm", input))


@composite
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    dims = tuple(range(2, input.ndim))
    y = _tracked_norm("instance_norm", input, dims, (running_mean, running_var), use_input_stats, momentum, eps)
    return _affine("instance_norm", y, weight, bias, _per_channel("instance_norm", input))


@composite
def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """AlexNet's: damps each channel by the mean square of `size` neighbouring ones."""
    squares = padded((input * input).movedim(1, -1), [(size // 2, (size - 1) // 2)])
    return input / (k + alpha * squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)) ** beta


@composite
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Scales to length 1."""
    return input / linalg.vector_norm(input, p, dim, True).clamp(min=eps)


@composite
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = (normalize(x, 2, dim, eps) for x in ops.broadcast_tensors(x1, x2))
    return (a * b).sum(dim)


@composite
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    return linalg.vector_norm(x1 - x2 + eps, p, -1, keepdim)
