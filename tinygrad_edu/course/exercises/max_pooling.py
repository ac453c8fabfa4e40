"""Max pooling, as a view and a reduction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override

from ..._tensor import Tensor
from ...nn import functional as F
from ._comparing import expect, expect_gradient, random_shape, random_tensor

HINTS = (
    "`unfold` the rows, which are dimension 2, and then the columns. Windows start as far apart as they are wide.",
    "Each `unfold` adds a last dimension that walks through a window. `amax` takes a tuple of dimensions.",
)


def solution(x: Tensor, size: int) -> Tensor:
    return x.unfold(2, size, size).unfold(3, size, size).amax((-2, -1))


def test(part: Callable[..., Any], random: np.random.Generator) -> None:
    size, (rows, columns) = int(random.integers(2, 4)), random_shape(random, 2)
    for rest in (0, 1):
        shape = (*random.permutation([1, 2]).tolist(), size * rows + rest, size * columns + rest)
        x = random_tensor(random, *shape).requires_grad_()
        found, wanted = part(x, size), F.max_pool2d(x, size)
        advice = f"Here x is {shape}, and windows of {size} start {size} apart."
        expect(found, wanted, "The result", advice + (" One that would stick out is dropped." if rest else ""))
        expect_gradient(found, wanted, x, random)


def overrides(part: Callable[..., Any]) -> list[override]:
    def is_plain(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> bool:
        tiles = isinstance(kernel_size, int) and stride in (None, kernel_size) and (padding, dilation) == (0, 1)
        return input.ndim == 4 and tiles and not (ceil_mode or return_indices)

    def max_pool2d(input: Tensor, kernel_size: int, *unused: Any, **defaults: Any) -> Tensor:
        """y is the largest element of each window, as you composed it."""
        return part(input, kernel_size)

    return [override(F.max_pool2d, max_pool2d, when=is_plain)]
