"""Normalisation layers."""

from __future__ import annotations

from typing import Any, ClassVar

from .. import ops
from .._tensor import Tensor
from ..core.layout import as_ints
from . import functional as F
from . import init
from .functional.normalization import recomputing
from .linear import new_parameter
from .module import Module

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "InstanceNorm1d", "InstanceNorm2d", "LayerNorm",
    "RMSNorm",
]  # fmt: skip


class _Affine(Module):
    """A learned scale, starting at 1, and shift, starting at 0."""

    def __init__(self, shape: Any, eps: Any, weight: bool, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        self.eps = eps
        self.weight = new_parameter(*as_ints([shape]), device=device, dtype=dtype, wanted=weight)
        self.bias = new_parameter(*as_ints([shape]), device=device, dtype=dtype, wanted=weight and bias)
        _Affine.reset_parameters(self)

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            init.constant_(parameter, name == "weight")


class LayerNorm(_Affine):
    """Standardizes over the last dimensions, `normalized_shape`, and then applies a learned scale and shift.

    That is (x - mean) / sqrt(variance + eps) * weight + bias, with each sample's own mean and variance.
    """

    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, bias, device, dtype)
        self.normalized_shape, self.elementwise_affine = as_ints([normalized_shape]), elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Affine):
    """Computes x / sqrt(mean(x**2) + eps) * weight over the last dimensions: `LayerNorm` with no centring or shift."""

    _shown = LayerNorm._shown

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False, device, dtype)
        self.normalized_shape, self.elementwise_affine = as_ints([normalized_shape]), elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Affine):
    """Standardizes each group of channels of each sample, then applies a learned scale and shift to each channel.

    The input is (batch, num_channels, ...), and no sample depends on the others in its batch.
    """

    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups.")
        super().__init__(num_channels, eps, affine, bias, device, dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Affine):
    """Uses each batch's statistics in training, and their running average in evaluation."""

    _ndims: ClassVar[tuple[int, ...]]
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, affine, bias, device, dtype)
        self.num_features, self.momentum, self.affine = num_features, momentum, affine
        self.track_running_stats = track_running_stats
        for name, start in {
            "running_mean": ops.zeros(num_features, device=device, dtype=dtype),
            "running_var": ops.ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": ops.tensor(0, device=device),
        }.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            buffer.fill_(name == "running_var")

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _arguments(self, x: Tensor, momentum: float) -> tuple[Any, ...]:
        if x.ndim not in self._ndims:
            wanted = " or ".join(map(str, self._ndims))
            raise ValueError(
                f"{type(self).__name__} takes {wanted} dimensions, batch first, not shape {tuple(x.shape)}."
            )
        frozen = self.training and not self.track_running_stats
        running = (None, None) if frozen else (self.running_mean, self.running_var)
        return (x, *running, self.weight, self.bias, self.training or self.running_mean is None, momentum, self.eps)

    def forward(self, input: Tensor) -> Tensor:
        counts = self.training and self.track_running_stats and not recomputing.get()
        momentum: Any = self.momentum
        if momentum is None:  # The plain mean of all batches so far. As a tensor, it moves in a compiled step too.
            momentum = 1 / (self.num_batches_tracked + 1).to(self.running_mean.dtype) if counts else 0.0
        y = F.batch_norm(*self._arguments(input, momentum))
        if counts:
            self.num_batches_tracked += 1
        return y


class _InstanceNorm(_BatchNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == self._ndims[0] - 1:
            return self.forward(input.unsqueeze(0)).squeeze(0)
        return F.instance_norm(*self._arguments(input, self.momentum or 0.0))


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of (batch, channels) or (batch, channels, length), then scales and shifts it.

    It uses the batch's mean and variance in training, and their running averages in evaluation.
    """

    _ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of (batch, channels, height, width) over all images, then scales and shifts it.

    It uses the batch's mean and variance in training, and their running averages in evaluation.
    """

    _ndims = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of (batch, channels, depth, height, width), then scales and shifts it.

    It uses the batch's mean and variance in training, and their running averages in evaluation.
    """

    _ndims = (5,)


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each sequence in (batch, channels, length) by its own mean and variance."""

    _ndims = (3,)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each image in (batch, channels, height, width) by its own mean and variance."""

    _ndims = (4,)
