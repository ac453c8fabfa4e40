"""The gradient of taking windows, which is the last step of a convolution's backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ..._tensor import Tensor
from ...nn.functional import convolution
from ...nn.functional.padding import padded
from ...nn.functional.windows import Windows
from ._comparing import expect, random_shape, random_tensor

HINTS = (
    "Start with `dwindows.new_zeros(...)`. The image has `rows + height - 1` rows, and likewise for the columns.",
    "Loop over the places `i, j` inside a window, not over the windows: there are far fewer of them.",
    "`dwindows[:, :, i, j]` is a picture of `rows` by `columns`. It belongs to the pixels from row `i` and column `j` "
    "on, so add it to that slice.",
)


def solution(dwindows: Tensor) -> Tensor:
    batch, channels, height, width, rows, columns = dwindows.shape
    dx = dwindows.new_zeros(batch, channels, rows + height - 1, columns + width - 1)
    for i in range(height):
        for j in range(width):
            dx[:, :, i : i + rows, j : j + columns] += dwindows[:, :, i, j]
    return dx


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    shape = (*random.permutation([1, 2]).tolist(), *random_shape(random, 4))
    height, width, rows, columns = shape[2:]
    dwindows, sizes = random_tensor(random, *shape), (rows + height - 1, columns + width - 1)
    wanted = Windows.of("windows", 2, (height, width), 1, 0, 1).add_up(dwindows, sizes)
    found = part(dwindows.clone())
    fits = isinstance(found, Tensor) and found.shape == wanted.shape
    corners = fits and wanted[:, :, 0, 0].allclose(found[:, :, 0, 0].double())
    advice = "The corner, which only one window covers, is right. Where windows overlap, their gradients add up."
    expect(found, wanted, "dx", advice if corners else f"Here dwindows is {shape}.")


def overrides(part: Callable[..., Any]) -> list[override]:
    def add_up(self: Windows, windows: Tensor, sizes: Sequence[int]) -> Tensor:
        return padded(part(windows), [(-before, -after) for before, after in self.borders])

    def is_plain(self: Windows, windows: Tensor, sizes: Sequence[int]) -> bool:
        return windows.ndim == 6 and self.stride == self.dilation == (1, 1)

    return [
        override(Windows.add_up, add_up, when=is_plain),
        override(convolution.spread, convolution.spread_by_windows),
    ]
