"""Floats of 16 and 8 bits, to and from float32. Numba has no such types, so kernels hold their bits as integers.

`exponent` and `mantissa` count a format's bits. With 4 for the exponent it has no infinity, and only one NaN.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .intrinsics import choose, reinterpret

f32, i32 = np.float32, np.int32
inlined = register_jitable(forceinline=True, error_model="numpy", _nrt=False)

INFINITY, NOT_A_NUMBER = 0x7F800000, 0x7FC00000


@inlined
def widen(bits: Any, exponent: Any, mantissa: Any) -> Any:
    if exponent == 8:  # bfloat16 is the upper half of a float32.
        return reinterpret(i32(i32(bits) << 16), f32)
    width, bias = exponent + mantissa, (1 << (exponent - 1)) - 1
    size = i32(bits & ((1 << width) - 1))
    normal = i32((size << (23 - mantissa)) + ((127 - bias) << 23))
    subnormal = reinterpret(f32(f32(size) * reinterpret(i32((128 - bias - mantissa) << 23), f32)), i32)
    wide = choose(size >> mantissa == 0, subnormal, normal)
    if exponent == 4:
        wide = choose(size == 127, i32(NOT_A_NUMBER), wide)
    else:
        wide = choose(size >> mantissa == 2 * bias + 1, i32(wide | INFINITY), wide)
    return reinterpret(i32(wide | (i32(bits) >> width << 31)), f32)


@inlined
def rounded(x: Any, exponent: Any, mantissa: Any) -> Any:
    """To the nearest, and from halfway to the one whose last bit is 0."""
    width, bias, dropped = exponent + mantissa, (1 << (exponent - 1)) - 1, 23 - mantissa
    size = i32(reinterpret(x, i32) & 0x7FFFFFFF)
    bits = i32((size - ((127 - bias) << 23) + (1 << (dropped - 1)) - 1 + ((size >> dropped) & 1)) >> dropped)
    if exponent < 8:  # Adding a large number pushes out just the bits that a subnormal has no room for.
        large = reinterpret(i32((128 - bias + dropped) << 23), f32)
        subnormal = i32(reinterpret(f32(abs(x) + large), i32) - reinterpret(large, i32))
        bits = choose(size < (128 - bias) << 23, subnormal, bits)
    too_large = i32(126 if exponent == 4 else (2 * bias + 1) << mantissa)
    bits = choose(x != x, i32((1 << width) - 1), choose(bits > too_large, too_large, bits))
    return bits | ((reinterpret(x, i32) >> 31) & (1 << width))
