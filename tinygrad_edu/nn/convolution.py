"""Convolution layers."""

from __future__ import annotations

from typing import Any, ClassVar

from .._tensor import Tensor
from . import functional as F
from . import init
from .functional.windows import Windows, for_each_dim
from .linear import new_parameter
from .module import Module

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Convolution(Module):
    _ndim: ClassVar[int]
    transposed = False
    _shown = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "bias")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: {in_channels} and {out_channels} channels must both divide into {groups} groups."
            )
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        if padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be {' or '.join(map(repr, modes))}, not {padding_mode!r}.")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.groups, self.padding_mode, self.output_padding = groups, padding_mode, (0,) * self._ndim
        windows = Windows.of(name, self._ndim, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride, self.dilation, self._borders = windows
        self.padding = padding if isinstance(padding, str) else tuple(before for before, _ in self._borders)
        rows, columns = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight = new_parameter(rows, columns // groups, *self.kernel_size, device=device, dtype=dtype)
        self.bias = new_parameter(out_channels, device=device, dtype=dtype, wanted=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.by_fan_in(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, sum(reversed(self._borders), ()), self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._ndim - 1]
        return convolve(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class _Transposed(_Convolution):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, *args, **kwargs
        )
        self.output_padding = for_each_dim(type(self).__name__, "output_padding", output_padding, self._ndim, 0)

    def forward(self, input: Tensor, output_size: Any = None) -> Tensor:
        extra: Any = self.output_padding
        if output_size is not None:
            ndim = self._ndim
            geometry = zip(
                output_size[-ndim:], input.shape[-ndim:], self.stride, self.padding, self.dilation, self.kernel_size
            )
            extra = [
                wanted - ((n - 1) * step - 2 * pad + gap * (k - 1) + 1) for wanted, n, step, pad, gap, k in geometry
            ]
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._ndim - 1]
        return convolve(input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)


class Conv1d(_Convolution):
    """Slides learned filters along sequences: (batch, in_channels, length) gives (batch, out_channels, new length).

    Without dilation, the new length is (length + 2 * padding - kernel_size) // stride + 1.
    """

    _ndim = 1


class Conv2d(_Convolution):
    """Slides learned filters over images: (batch, in_channels, height, width) gives an image of `out_channels`.

    Without dilation, each size n becomes (n + 2 * padding - kernel_size) // stride + 1.
    """

    _ndim = 2


class Conv3d(_Convolution):
    """Slides learned filters through volumes: (batch, in_channels, depth, height, width) gives one of `out_channels`.

    Without dilation, each size n becomes (n + 2 * padding - kernel_size) // stride + 1.
    """

    _ndim = 3


class ConvTranspose1d(_Transposed):
    """Lengthens sequences of (batch, in_channels, length): each element adds its multiple of learned filters.

    Without dilation, the new length is (length - 1) * stride - 2 * padding + kernel_size + output_padding.
    """

    _ndim = 1


class ConvTranspose2d(_Transposed):
    """Enlarges images of (batch, in_channels, height, width): each pixel adds its multiple of learned filters.

    Without dilation, each size n becomes (n - 1) * stride - 2 * padding + kernel_size + output_padding.
    """

    _ndim = 2


class ConvTranspose3d(_Transposed):
    """Enlarges volumes of (batch, in_channels, depth, height, width), as `ConvTranspose2d` does images."""

    _ndim = 3
