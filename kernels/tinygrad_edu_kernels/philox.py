"""Philox4x32-10: random bits as a pure function of a key and a counter.

No state passes from one element to the next, so any number of threads, on any device, draw the same bits.
The same source runs on NumPy arrays and, compiled by Numba, on scalars.
"""

from typing import Any

import numpy as np

_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


def philox(counter: Any, seed: Any) -> tuple[Any, Any, Any, Any]:
    """Four 32-bit words for a uint64 counter and seed."""
    a, b = counter & _LOW, counter >> _HALF
    c = d = counter ^ counter
    key0, key1 = seed & _LOW, seed >> _HALF
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (second >> _HALF) ^ b ^ key0, second & _LOW, (first >> _HALF) ^ d ^ key1, first & _LOW
        key0, key1 = (key0 + _KEY_STEPS[0]) & _LOW, (key1 + _KEY_STEPS[1]) & _LOW
    return a, b, c, d
