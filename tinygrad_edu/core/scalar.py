"""The vocabulary of elementwise ops: what a backend must spell, and what follows from it.

Backends know only arithmetic for complex numbers. The other complex functions are written here in real ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .dtypes import DType, Kind, bool_, complex64, complex128, float32, float64
from .expr import Expr, ScalarOp, call, constant

BITS = (Kind.BOOL, Kind.INTEGER)
REAL = (*BITS, Kind.FLOAT)
SIGNED = (Kind.INTEGER, Kind.FLOAT, Kind.COMPLEX)
NUMBERS = (Kind.INTEGER, Kind.FLOAT)


def _primitive(name: str, **rules: Any) -> ScalarOp:
    return ScalarOp(name, partial(call, name), **rules)


def _function(name: str, of_complex: Callable[[Expr, Expr], Expr] | None = None) -> ScalarOp:
    """A function from the mathematics library. `of_complex` takes the real and the imaginary part."""
    if of_complex is None:
        return _primitive(name, floating=True, kinds=REAL)
    return ScalarOp(
        name, lambda x: of_complex(real(x), imag(x)) if x.dtype.is_complex else call(name, x), floating=True
    )


def _rounding(name: str) -> ScalarOp:
    return ScalarOp(name, lambda x: call(name, x) if x.dtype.is_floating_point else x, kinds=NUMBERS)


def _power(x: Expr, y: Expr) -> Expr:
    if x.dtype.is_complex:
        return where(x == 0, (y == 0).to(x.dtype), exp(y * log(x)))
    if x.dtype.is_floating_point:
        return call("pow", x, y)
    # Of whole numbers, only 1 and -1 have a negative power that is whole.
    return where(y < 0, where(absolute(x) == 1, call("pow", x, y & 1), 0), call("pow", x, maximum(y, 0)))


def _absolute(x: Expr) -> Expr:
    if x.dtype.is_complex:
        return hypot(real(x), imag(x))
    return call("abs", x) if x.dtype.is_floating_point else where(x < 0, -x, x)


def _complex_sqrt(a: Expr, b: Expr) -> Expr:
    large = sqrt((hypot(a, b) + absolute(a)) / 2)
    small = where(large == 0, 0, absolute(b) / (2 * large))
    return make_complex(where(a < 0, small, large), copysign(where(a < 0, large, small), b))


def _complex_tanh(a: Expr, b: Expr) -> Expr:
    return make_complex(tanh(a), tan(b)) / make_complex(1, tanh(a) * tan(b))


copy = ScalarOp("copy", lambda x: x)
add, mul = _primitive("add", wraps=True), _primitive("mul", wraps=True)
sub, neg = _primitive("sub", kinds=SIGNED, wraps=True), _primitive("neg", kinds=SIGNED)
div = _primitive("div", floating=True)
fmod = _primitive("fmod", kinds=NUMBERS)  # What is left has the sign of the dividend, as in C.
quotient = _primitive("quotient", kinds=BITS)  # Of integers that divide evenly.
power = ScalarOp("pow", _power, kinds=SIGNED)
absolute = ScalarOp("abs", _absolute, kinds=SIGNED)
maximum, minimum = _primitive("maximum", kinds=REAL), _primitive("minimum", kinds=REAL)  # NaN wins.
where = _primitive("where", conditions=1)

make_complex = _primitive("complex", kinds=(Kind.FLOAT,))
real = ScalarOp("real", lambda x: call("real", x) if x.dtype.is_complex else x)
imag = ScalarOp("imag", lambda x: call("imag", x) if x.dtype.is_complex else constant(0, x.dtype))
conj = ScalarOp("conj", lambda x: make_complex(real(x), -imag(x)) if x.dtype.is_complex else x)

exp: ScalarOp = _function("exp", lambda a, b: make_complex(exp(a) * cos(b), exp(a) * sin(b)))
log: ScalarOp = _function("log", lambda a, b: make_complex(log(hypot(a, b)), atan2(b, a)))
sin: ScalarOp = _function("sin", lambda a, b: make_complex(sin(a) * cosh(b), cos(a) * sinh(b)))
cos: ScalarOp = _function("cos", lambda a, b: make_complex(cos(a) * cosh(b), -sin(a) * sinh(b)))
sqrt, tanh = _function("sqrt", _complex_sqrt), _function("tanh", _complex_tanh)
hypot: ScalarOp
atan2: ScalarOp
sinh: ScalarOp
cosh: ScalarOp
expm1, log1p, log2, log10 = map(_function, ("expm1", "log1p", "log2", "log10"))
tan, asin, acos, atan = map(_function, ("tan", "asin", "acos", "atan"))
sinh, cosh, asinh, acosh, atanh = map(_function, ("sinh", "cosh", "asinh", "acosh", "atanh"))
erf, erfc, atan2, hypot, copysign = map(_function, ("erf", "erfc", "atan2", "hypot", "copysign"))
floor, ceil, trunc, rint = map(_rounding, ("floor", "ceil", "trunc", "rint"))

isnan = ScalarOp("isnan", lambda x: x != x)
isinf = ScalarOp(
    "isinf",
    lambda x: (
        (absolute(real(x)) == math.inf) | (absolute(imag(x)) == math.inf)
        if x.dtype.is_differentiable
        else constant(False, bool_)
    ),
)


def accumulator(dtype: DType) -> DType:
    """What long sums are kept in. Added up in float32, twenty million values can be off by percents."""
    return float64 if dtype is float32 else complex128 if dtype is complex64 else dtype
