"""Changing an image's resolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import ops
from ..._tensor import Tensor
from ...ops.calling import composite, refuse
from .windows import for_each_dim

__all__ = ["interpolate", "pixel_shuffle", "pixel_unshuffle"]

_LINEAR = {"linear": 1, "bilinear": 2, "trilinear": 3}


def _resampled(x: Tensor, dim: int, count: int, step: float, mode: str, align_corners: bool | None) -> Tensor:
    """`step` is the distance between two outputs, measured in inputs."""
    last, outputs = (x.shape[dim] - 1, np.arange(count, dtype=np.float32 if x.element_size() < 8 else np.float64))

    def at(places: Any) -> Tensor:
        return x.index_select(dim, ops.tensor(np.minimum(places.astype(np.int64), last), device=x.device))

    if mode not in _LINEAR:
        return at((outputs + (0.5 if mode == "nearest-exact" else 0)) * step)
    places = outputs * (last / max(count - 1, 1)) if align_corners else np.maximum((outputs + 0.5) * step - 0.5, 0)
    places = outputs if count == last + 1 else places
    return at(places).lerp(at(places + 1), x.new_tensor(places % 1).view(-1, *[1] * (x.ndim - dim - 1)))


@composite
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    ndim = input.ndim - 2
    refuse("interpolate", antialias=antialias, **{f'mode="{mode}"': mode in ("bicubic", "area", "lanczos")})
    if ndim < 1 or (size is None) == (scale_factor is None):
        raise ValueError("interpolate takes (batch, channels, ...), and either size or scale_factor.")
    if _LINEAR.get(mode) != ndim and (mode not in ("nearest", "nearest-exact") or align_corners is not None):
        raise ValueError(
            f"interpolate: mode {mode!r} with align_corners={align_corners} does not suit {ndim}-d images."
        )
    if size is None:
        factors = np.broadcast_to(scale_factor, ndim).tolist()
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors)]
    for dim, count in enumerate(for_each_dim("interpolate", "size", size, ndim, 1), 2):
        step = input.shape[dim] / count if scale_factor is None or recompute_scale_factor else 1 / factors[dim - 2]
        input = _resampled(input, dim, count, step, mode, align_corners)
    return input


@composite
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trades channels for resolution."""
    (*batch, channels, height, width), r = input.shape, upscale_factor
    blocks = input.reshape(math.prod(batch), channels // r**2, r, r, height, width)
    return blocks.permute(0, 1, 4, 2, 5, 3).clone().reshape(*batch, channels // r**2, height * r, width * r)


@composite
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    (*batch, channels, height, width), r = input.shape, downscale_factor
    blocks = input.reshape(math.prod(batch), channels, height // r, r, width // r, r)
    return blocks.permute(0, 1, 3, 5, 2, 4).clone().reshape(*batch, channels * r**2, height // r, width // r)
