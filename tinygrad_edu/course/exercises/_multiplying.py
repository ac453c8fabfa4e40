"""Puts a matmul that works on NumPy arrays under the `simd` backend."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu_kernels.cpu import driver
from tinygrad_edu_kernels.table import override

from ...backends.numpy import view
from ...backends.simd import SimdBackend
from ...core import dtypes
from ...core.array import Array


def overrides_for(multiply: Callable[[Any, Any, Any], None]) -> list[override]:
    """`multiply(c, a, b)` adds a @ b to c. All three are row-major float32. A compiled step cannot call Python."""

    def matmul(self: SimdBackend, out: Array, a: Array, b: Array, *epilogue: Any) -> None:
        if epilogue or out.dtype is not dtypes.float32 or driver.is_writing_down():
            return SimdBackend.matmul(self, out, a, b, *epilogue)
        view(out)[...] = 0
        for matrix in np.ndindex(out._layout.shape[:-2]):
            multiply(view(out)[matrix], *(np.require(view(x)[matrix], requirements=("C", "W")) for x in (a, b)))
        return None

    return [override(SimdBackend.matmul, matmul)]
