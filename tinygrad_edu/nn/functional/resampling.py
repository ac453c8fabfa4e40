"""Changing an image's resolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import ops
from ..._tensor import Tensor
from ...core import dtypes, primitives
from ...ops.calling import op, refuse
from ...ops.conversion import check_floating
from ...ops.gathering import selected_by
from .pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d
from .windows import for_each_dim

__all__ = ["interpolate", "pixel_shuffle", "pixel_unshuffle"]

_SMOOTH = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}  # With the dimensions that each is for.


def _cubic(distance: Any) -> Any:
    """How much an input counts at a distance of up to 2."""
    near, far = (1.25 * distance - 2.25) * distance**2 + 1, -0.75 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far)


def _resampled(x: Tensor, dim: int, count: int, step: float, mode: str, align_corners: bool | None) -> Tensor:
    """`step` is the distance between two outputs, measured in inputs."""
    last = x.shape[dim] - 1
    outputs: Any = np.arange(count, dtype=np.float32 if x.element_size() < 8 else np.float64)

    def at(places: Any) -> Tensor:
        return selected_by(x, dim, primitives.from_host(np.floor(places).astype(np.int64).clip(0, last), x.device))

    def along_dim(weights: Any) -> Tensor:
        return x.new_tensor(weights).view(-1, *[1] * (x.ndim - dim - 1))

    if mode not in _SMOOTH and step in (1 / 2, 1 / 4, 1 / 8) and count * step == last + 1:  # Then no index is needed.
        return x.repeat_interleave(int(1 / step), dim)
    if mode not in _SMOOTH:
        return at((outputs + (0.5 if mode == "nearest-exact" else 0)) * step)
    places = outputs * (last / max(count - 1, 1)) if align_corners else (outputs + 0.5) * step - 0.5
    if mode == "bicubic":
        return ops.stack([at(places + n) * along_dim(_cubic(abs(places % 1 - n))) for n in (-1, 0, 1, 2)]).sum(0)
    places = outputs if count == last + 1 else np.maximum(places, 0)
    return at(places).lerp(at(places + 1), along_dim(places % 1))


@op
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the last dimensions of (batch, channels, ...) to `size`, or by `scale_factor`.

    The mode "nearest" copies elements, modes such as "bilinear" blend neighbours, and "area" averages what each result
    covers.
    """
    ndim, given = input.ndim - 2, (size, scale_factor)
    refuse("interpolate", antialias=antialias, **{f'mode="{mode}"': mode == "lanczos"})
    if ndim < 1 or (size is None) == (scale_factor is None):
        raise ValueError("interpolate takes (batch, channels, ...), and either size or scale_factor.")
    if _SMOOTH.get(mode) != ndim and (mode not in ("nearest", "nearest-exact", "area") or align_corners is not None):
        raise ValueError(
            f"interpolate: mode {mode!r} with align_corners={align_corners} does not suit {ndim}-d images."
        )
    if size is None:
        factors = np.broadcast_to(scale_factor, ndim).tolist()
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors)]
    if mode == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[ndim - 1](input, size)
    if mode in _SMOOTH and input.dtype is dtypes.uint8:  # A picture's bytes. The weights are fractions.
        smooth = interpolate(input.float(), *given, mode, align_corners, recompute_scale_factor)
        return smooth.round().clamp(0, 255).to(input.dtype)
    if mode in _SMOOTH:
        check_floating(f"interpolate with mode {mode!r}", input)
    for dim, count in enumerate(for_each_dim("interpolate", "size", size, ndim, 1), 2):
        step = input.shape[dim] / count if scale_factor is None or recompute_scale_factor else 1 / factors[dim - 2]
        input = _resampled(input, dim, count, step, mode, align_corners)
    return input


@op
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trades channels for resolution: with a factor r, (..., c * r**2, h, w) becomes (..., c, h * r, w * r)."""
    (*batch, channels, height, width), r = input.shape, upscale_factor
    blocks = input.reshape(math.prod(batch), channels // r**2, r, r, height, width)
    return blocks.permute(0, 1, 4, 2, 5, 3).clone().reshape(*batch, channels // r**2, height * r, width * r)


@op
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Trades resolution for channels: with a factor r, (..., c, h * r, w * r) becomes (..., c * r**2, h, w)."""
    (*batch, channels, height, width), r = input.shape, downscale_factor
    blocks = input.reshape(math.prod(batch), channels, height // r, r, width // r, r)
    return blocks.permute(0, 1, 3, 5, 2, 4).clone().reshape(*batch, channels * r**2, height // r, width // r)
