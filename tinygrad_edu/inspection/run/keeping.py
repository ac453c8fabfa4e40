"""Copies of tensors as they were at some moment, so that what is shown later is never what has since replaced them."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import scalar
from ...core.array import Array, lasting, restrided
from ...core.primitives import reduce, to_host
from ...core.tracing import tracing

#: The most elements to keep of one tensor, by how many bytes have been kept so far.
_LIMITS = ((2**27, 2**18), (2**28, 2**10))
_AT_LEAST = 16


Odd = tuple[tuple[int, ...], Any]  # The place of a NaN, or else of an infinity, and that value.


def _odd_in(values: NDArray[Any]) -> Odd | None:
    if values.dtype.kind not in "fc" or np.isfinite(values).all():
        return None
    place = np.unravel_index((2 * np.isnan(values) + np.isinf(values)).argmax(), values.shape)
    return tuple(map(int, place)), values[place]


class Kept(NamedTuple):
    """Of a large tensor, `values` has only the first few along its leading dimensions."""

    values: NDArray[Any]
    shape: tuple[int, ...]
    dtype: str
    odd_beyond: Odd | None = None  # What `odd` gives, if only a part is kept.

    @property
    def is_whole(self) -> bool:
        return self.values.shape == self.shape

    @property
    def odd(self) -> Odd | None:
        return _odd_in(self.values) if self.is_whole else self.odd_beyond


class Keeper:
    def __init__(self, finds_odd: bool = False) -> None:
        self._nbytes, self._finds_odd = 0, finds_odd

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
        kept = Kept(values, tuple(x._layout.shape), x.dtype.name)
        if kept.is_whole or not (self._finds_odd and x.dtype.is_differentiable):
            return kept
        with lasting(), np.errstate(all="ignore"):  # A sum is finite only if all its terms are.
            is_clean = np.isfinite(to_host(reduce(scalar.add, x, tuple(range(len(shape))), False)))
        return kept if is_clean else kept._replace(odd_beyond=_odd_in(np.asarray(to_host(x), values.dtype)))
