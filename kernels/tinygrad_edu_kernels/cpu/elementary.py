"""exp, log, tanh and erf for float32, with no call and no branch, so that a loop around them vectorises.

Each is a polynomial on a short interval, with coefficients fitted for the least worst error. The result is within
`ERROR_IN_ULP` units in the last place of the true one. NaN, infinity and the sign of zero behave as in NumPy.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .intrinsics import choose, reinterpret

ERROR_IN_ULP = {"exp": 2, "log": 2, "tanh": 2, "erf": 2}

f32, i32 = np.float32, np.int32
inlined = register_jitable(forceinline=True, fastmath={"contract"}, error_model="numpy", _nrt=False)

LN2_HIGH, LN2_LOW = f32(0.693359375), f32(np.log(2) - 0.693359375)  # The first has few bits, so n times it is exact.
ROUNDER = f32(1.5 * 2**23)  # Adding it pushes the fraction out, and leaves the whole part in the lowest bits.


@inlined
def quartic(x: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return (((f32(a) * x + f32(b)) * x + f32(c)) * x + f32(d)) * x + f32(e)


@inlined
def power_of_two(n: Any) -> Any:
    return reinterpret(i32((n + 127) << 23), f32)


@inlined
def exp_in_parts(x: Any) -> Any:
    """exp(x) = exp(r) * 2**n, where r = x - n * log(2) is small. Returns exp(r) and n."""
    shifted = x * f32(1 / np.log(2)) + ROUNDER
    n = shifted - ROUNDER
    r = x - n * LN2_HIGH - n * LN2_LOW
    rest = quartic(r, 0.0013815265, 0.008368729, 0.04166838, 0.16666521, 0.49999994)
    return rest * (r * r) + r + f32(1), i32(reinterpret(shifted, i32) - reinterpret(ROUNDER, i32))


@inlined
def exp(x: Any) -> Any:
    vanishes = x < f32(-104)  # Such as the scores that a mask hides. Some CPUs are very slow to underflow.
    y, n = exp_in_parts(choose(vanishes, f32(0), choose(x > f32(89), f32(89), x)))
    half = i32(n >> 1)  # At the ends of the range, 2**n alone is no float32.
    return choose(vanishes, f32(0), y * power_of_two(half) * power_of_two(i32(n - half)))


@inlined
def log(x: Any) -> Any:
    """x = (1 + f) * 2**n with 1 + f near 1, and log(1 + f) = 2 * atanh(s) for s = f / (2 + f)."""
    tiny = x < f32(2.0**-126)
    bits = reinterpret(choose(tiny, x * f32(2.0**24), x), i32)
    whole = i32(i32(bits - reinterpret(f32(0.5**0.5), i32)) >> 23)
    f, n = reinterpret(i32(bits - (whole << 23)), f32) - f32(1), f32(whole) - choose(tiny, f32(24), f32(0))
    s = f / (f32(2) + f)
    series = s * s * quartic(s * s, 2 / 11, 2 / 9, 2 / 7, 2 / 5, 2 / 3)
    y = n * LN2_HIGH + (f - (s * (f - series) - n * LN2_LOW))
    return choose(x > f32(0), choose(x < f32(np.inf), y, x), choose(x == f32(0), f32(-np.inf), f32(np.nan)))


@inlined
def tanh(x: Any) -> Any:
    a = choose(abs(x) > f32(10), f32(10), abs(x))
    near = a + a * (a * a) * quartic(a * a, -0.0057170433, 0.020650586, -0.053743497, 0.13331491, -0.33333284)
    y, n = exp_in_parts(a + a)
    return np.copysign(choose(a < f32(0.625), near, f32(1) - f32(2) / (y * power_of_two(n) + f32(1))), x)


@inlined
def erf(x: Any) -> Any:
    """Beyond 1, the polynomial is for log(1 - erf(x))."""
    a = choose(abs(x) > f32(4), f32(4), abs(x))
    s, t = a * a, a - f32(1)
    near = quartic(s, 7.889122e-05, -0.0008020842, 0.005189535, -0.026854444, 0.112836)
    far = quartic(t, 0.00015423514, -0.0017136286, 0.00974935, -0.041424546, -0.84313536)
    y, n = exp_in_parts((far * t - f32(2.6389656)) * t - f32(1.8496056))
    near = a + a * ((near * s - f32(0.37612626)) * s + f32(0.12837917))
    return np.copysign(choose(a < f32(1), near, f32(1) - y * power_of_two(n)), x)
