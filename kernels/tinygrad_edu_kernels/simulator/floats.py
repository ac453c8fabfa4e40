"""What PTX does with floats that NumPy has no function for: fused multiply-add, and rounding in a given direction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .ptx import Values

TO_WHOLE: dict[str, Callable[[Values], Values]] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
DIRECTIONS = ("rz", "rm", "rp")  # Towards zero, minus infinity and plus infinity. The default is to the nearest.


def _exact_sum(a: Values, b: Values) -> tuple[Values, Values]:
    """The rounded sum, and what the rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(a: Values, b: Values) -> tuple[Values, Values]:
    """The same for a product of doubles, by cutting each into halves whose products are exact (Dekker)."""
    a_high, b_high = ((scaled := x * (2.0**27 + 1)) - (scaled - x) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def rounded(value: Values, dtype: np.dtype[Any], direction: str | None, lost: Values | float = 0.0) -> Values:
    """The double `value`, plus the little that was `lost` in computing it, as `dtype`."""
    nearest = value.astype(dtype)
    if direction is None:
        return nearest
    error = value - nearest + lost
    up = (error > 0) & ((nearest < 0) if direction == "rz" else direction == "rp")
    down = (error < 0) & ((nearest > 0) if direction == "rz" else direction == "rm")
    return np.where(up | down, np.nextafter(nearest, np.where(up, np.inf, -np.inf).astype(dtype)), nearest)


def fma(a: Values, b: Values, c: Values, direction: str | None = None) -> Values:
    """a * b + c, with no rounding between the two."""
    if direction == "rm":  # The mirror image of rounding up, so that terms which cancel leave -0.
        return -fma(-a, b, -c, "rp")
    if a.itemsize < 8:  # A double holds the product exactly.
        product = np.multiply(a, b, dtype=np.float64)
        if direction is None:
            return (product + c).astype(a.dtype)
        total, lost = _exact_sum(product, c.astype(np.float64))
        return rounded(total, a.dtype, direction, lost)
    product, small = _exact_product(a, b)
    total, lost = _exact_sum(product, c)
    rest = lost + small
    better, lost = _exact_sum(total, rest)
    return np.where(np.isfinite(rest) & (rest != 0), rounded(better, a.dtype, direction, lost), total)


def flushed(x: Values) -> Values:
    """Subnormal floats become zero."""
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, x * 0, x) if x.dtype == np.float32 else x


def saturated(x: Values) -> Values:
    return np.fmin(np.fmax(x, 0), 1)


def to_integer(x: Values, dtype: np.dtype[Any]) -> Values:
    """Of a whole float. What is out of range becomes the nearest limit.

    NaN becomes zero or, if either type has 64 bits, the integer with only its top bit set.
    """
    limits, wide = np.iinfo(dtype), x.astype(np.float64)
    inside = np.where((wide > limits.min) & (wide < limits.max), wide, 0).astype(dtype)
    if 8 in (x.itemsize, dtype.itemsize):
        inside = np.where(np.isnan(x), dtype.type(limits.min or limits.max // 2 + 1), inside)
    return np.where(wide >= limits.max, limits.max, np.where(wide <= limits.min, limits.min, inside))
