"""Copies of tensors as they were at some moment, so that what is shown later is never what has since replaced them."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.array import Array, restrided
from ...core.primitives import to_host
from ...core.tracing import tracing

#: The most elements to keep of one tensor, by how many bytes have been kept so far.
_LIMITS = ((2**27, 2**18), (2**28, 2**10))
_AT_LEAST = 16


class Kept(NamedTuple):
    """Of a large tensor, `values` has only the first few along its leading dimensions."""

    values: NDArray[Any]
    shape: tuple[int, ...]
    dtype: str

    @property
    def is_whole(self) -> bool:
        return self.values.shape == self.shape


class Keeper:
    def __init__(self) -> None:
        self._nbytes = 0

    def keep(self, x: Any) -> Kept | None:
        """The copy is NumPy's, so it takes nothing from an arena and counts in no run."""
        if not isinstance(x, Array) or tracing.tape:  # Reading a value would cut a compiled function in two.
            return None
        shape, most = list(x._layout.shape), next((most for below, most in _LIMITS if self._nbytes < below), _AT_LEAST)
        for dim in range(len(shape)):
            shape[dim] = min(shape[dim], max(1, most // max(prod(shape[dim + 1 :]), 1)))
        values = to_host(restrided(x, x._layout._replace(shape=tuple(shape))))
        values = np.array(values, np.float32 if x.dtype.is_narrow else None)
        self._nbytes += values.nbytes
        return Kept(values, tuple(x._layout.shape), x.dtype.name)
