"""Division and powers of integers, as NumPy defines them. They work in int64, and the caller wraps the result round.

The processor stops the program at a division by 0, and at the lowest integer over -1, whose result does not fit. A
kernel may be handed either in a lane whose result is then thrown away, so neither reaches the division.
"""

from typing import Any

import numpy as np

from .intrinsics import choose, helper

i64 = np.int64


@helper
def _safe(divisor: Any) -> Any:
    return choose((divisor == 0) | (divisor == -1), i64(1), i64(divisor))


@helper
def quotient(a: Any, b: Any) -> Any:
    return choose(b == -1, -i64(a), i64(a) // _safe(b))


@helper
def fmod(a: Any, b: Any) -> Any:
    """With the sign of the dividend, as in C. Python's % gives that of the divisor."""
    rest = i64(a) % _safe(b)
    return choose((rest != 0) & ((a < 0) != (b < 0)), rest - i64(b), rest)


@helper
def power(base: Any, exponent: Any) -> Any:
    """By repeated squaring. Numba's own goes through floats for a large exponent, and loses the low bits."""
    result, square, left = i64(1), i64(base), i64(exponent)
    while left > 0:
        result *= choose(left & 1 == 1, square, i64(1))
        square, left = square * square, left >> 1
    return result
