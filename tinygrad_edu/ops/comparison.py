"""Comparisons, logic and bits. Their results are not floating-point, so no gradient passes through them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core import scalar
from ..core.device import same_device
from ..core.expr import Expr
from ..core.scalar import BITS, REAL
from .calling import composite
from .conversion import check_not_negative, check_same_dtype, floating
from .pointwise import binary, stepwise, unary

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "allclose", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "eq", "equal", "ge", "greater", "greater_equal", "gt", "isclose", "isfinite", "isin", "isinf",
    "isnan", "isneginf", "isposinf", "isreal", "le", "less", "less_equal", "logical_and", "logical_not",
    "logical_or", "logical_xor", "lt", "ne", "not_equal", "signbit",
]  # fmt: skip


def _one(name: str, function: Callable[[Expr], Any], **rules: Any) -> Callable[..., Tensor]:
    return unary(stepwise(name, function, **rules))


def _two(name: str, function: Callable[[Expr, Expr], Any], **rules: Any) -> Callable[..., Tensor]:
    return binary(stepwise(name, function, **rules))


def _fits(x: Expr, shift: Expr) -> Expr:
    """Processors disagree on shifts by the whole width or more."""
    return (shift >= 0) & (shift < 8 * x.dtype.itemsize)


eq = _two("eq", operator.eq)
ne = not_equal = _two("ne", operator.ne)
lt = less = _two("lt", operator.lt, kinds=REAL)
le = less_equal = _two("le", operator.le, kinds=REAL)
gt = greater = _two("gt", operator.gt, kinds=REAL)
ge = greater_equal = _two("ge", operator.ge, kinds=REAL)

logical_not = _one("logical_not", lambda x: x == 0)
logical_and = _two("logical_and", lambda a, b: (a != 0) & (b != 0))
logical_or = _two("logical_or", lambda a, b: (a != 0) | (b != 0))
logical_xor = _two("logical_xor", lambda a, b: (a != 0) ^ (b != 0))

bitwise_not = _one("bitwise_not", operator.invert, kinds=BITS)
bitwise_and = _two("bitwise_and", operator.and_, kinds=BITS, wraps=True)
bitwise_or = _two("bitwise_or", operator.or_, kinds=BITS, wraps=True)
bitwise_xor = _two("bitwise_xor", operator.xor, kinds=BITS, wraps=True)
bitwise_left_shift = _two("bitwise_left_shift", lambda x, n: scalar.where(_fits(x, n), x << n, 0), kinds=BITS[1:])
bitwise_right_shift = _two(
    "bitwise_right_shift", lambda x, n: scalar.where(_fits(x, n), x >> n, -(x < 0).to(x.dtype)), kinds=BITS[1:]
)

isnan, isinf = _one("isnan", scalar.isnan), _one("isinf", scalar.isinf)
isfinite = _one("isfinite", lambda x: ~(scalar.isnan(x) | scalar.isinf(x)))
isposinf = _one("isposinf", lambda x: x == math.inf, floating=True, kinds=REAL)
isneginf = _one("isneginf", lambda x: x == -math.inf, floating=True, kinds=REAL)
isreal = _one("isreal", lambda x: scalar.imag(x) == 0)
signbit = _one("signbit", lambda x: scalar.copysign(1, x) < 0, floating=True, kinds=REAL)


@composite
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    check_same_dtype("isclose", input, other)
    check_not_negative("isclose", rtol=rtol, atol=atol)
    a, b = (x.detach() if x.dtype.is_differentiable else x.long() for x in (input, other))
    distance = floating(a - b).abs()  # Integers are subtracted first, since two large ones may be one float.
    close = (a == b) | (isfinite(distance) & (distance <= atol + rtol * floating(b).abs()))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    same_device("equal", (input.device, other.device))
    return input.shape == other.shape and bool(eq(input, other).all())


@composite
def isin(elements: Tensor, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    candidates = test_elements.flatten() if hasattr(test_elements, "flatten") else test_elements
    found = eq(elements.unsqueeze(-1), candidates).any(-1)
    return ~found if invert else found
