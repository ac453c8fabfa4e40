"""Comparisons, logic and bits. Their results are not floating-point, so no gradient passes through them."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from ..core import scalar
from ..core.device import same_device
from ..core.expr import Expr
from ..core.scalar import BITS, REAL
from .calling import op
from .conversion import check_not_negative, check_same_dtype, floating
from .pointwise import stepwise

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "allclose", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "eq", "equal", "ge", "greater", "greater_equal", "gt", "isclose", "isfinite", "isin", "isinf",
    "isnan", "isneginf", "isposinf", "isreal", "le", "less", "less_equal", "logical_and", "logical_not",
    "logical_or", "logical_xor", "lt", "ne", "not_equal", "signbit",
]  # fmt: skip


def _fits(x: Expr, shift: Expr) -> Expr:
    """Processors disagree on shifts by the whole width or more."""
    return (shift >= 0) & (shift < 8 * x.dtype.itemsize)


Eq = stepwise("eq", operator.eq)


@op
def eq(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Tests `input == other` element by element, and gives bools. NaN equals nothing, not even itself."""
    return Eq.apply(input, other) if out is None else Eq.into(out, input, other)


Ne = stepwise("ne", operator.ne)


@op
def ne(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Tests `input != other` element by element, and gives bools. NaN differs from everything, even itself."""
    return Ne.apply(input, other) if out is None else Ne.into(out, input, other)


Lt = stepwise("lt", operator.lt, kinds=REAL)


@op
def lt(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Tests `input < other` element by element, and gives bools."""
    return Lt.apply(input, other) if out is None else Lt.into(out, input, other)


Le = stepwise("le", operator.le, kinds=REAL)


@op
def le(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Tests `input <= other` element by element, and gives bools."""
    return Le.apply(input, other) if out is None else Le.into(out, input, other)


Gt = stepwise("gt", operator.gt, kinds=REAL)


@op
def gt(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Tests `input > other` element by element, and gives bools."""
    return Gt.apply(input, other) if out is None else Gt.into(out, input, other)


Ge = stepwise("ge", operator.ge, kinds=REAL)


@op
def ge(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Tests `input >= other` element by element, and gives bools."""
    return Ge.apply(input, other) if out is None else Ge.into(out, input, other)


not_equal, less, less_equal, greater, greater_equal = ne, lt, le, gt, ge

LogicalNot = stepwise("logical_not", lambda x: x == 0)


@op
def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where an element is 0 or False, and False elsewhere."""
    return LogicalNot.apply(input) if out is None else LogicalNot.into(out, input)


LogicalAnd = stepwise("logical_and", lambda a, b: (a != 0) & (b != 0))


@op
def logical_and(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Gives True where both elements are true. Any number but 0 counts as true."""
    return LogicalAnd.apply(input, other) if out is None else LogicalAnd.into(out, input, other)


LogicalOr = stepwise("logical_or", lambda a, b: (a != 0) | (b != 0))


@op
def logical_or(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Gives True where at least one of the two elements is true. Any number but 0 counts as true."""
    return LogicalOr.apply(input, other) if out is None else LogicalOr.into(out, input, other)


LogicalXor = stepwise("logical_xor", lambda a, b: (a != 0) ^ (b != 0))


@op
def logical_xor(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Gives True where just one of the two elements is true. Any number but 0 counts as true."""
    return LogicalXor.apply(input, other) if out is None else LogicalXor.into(out, input, other)


BitwiseNot = stepwise("bitwise_not", operator.invert, kinds=BITS)


@op
def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Flips every bit of each integer, or negates each bool, as `~input` does."""
    return BitwiseNot.apply(input) if out is None else BitwiseNot.into(out, input)


BitwiseAnd = stepwise("bitwise_and", operator.and_, kinds=BITS, wraps=True)


@op
def bitwise_and(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Keeps the bits that are set in both integers or bools, as `input & other` does."""
    return BitwiseAnd.apply(input, other) if out is None else BitwiseAnd.into(out, input, other)


BitwiseOr = stepwise("bitwise_or", operator.or_, kinds=BITS, wraps=True)


@op
def bitwise_or(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Keeps the bits that are set in either integer or bool, as `input | other` does."""
    return BitwiseOr.apply(input, other) if out is None else BitwiseOr.into(out, input, other)


BitwiseXor = stepwise("bitwise_xor", operator.xor, kinds=BITS, wraps=True)


@op
def bitwise_xor(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Keeps the bits that are set in just one of the two integers or bools, as `input ^ other` does."""
    return BitwiseXor.apply(input, other) if out is None else BitwiseXor.into(out, input, other)


BitwiseLeftShift = stepwise("bitwise_left_shift", lambda x, n: scalar.where(_fits(x, n), x << n, 0), kinds=BITS[1:])


@op
def bitwise_left_shift(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Multiplies each integer by 2**other, as `input << other` does. Bits that no longer fit are lost."""
    return BitwiseLeftShift.apply(input, other) if out is None else BitwiseLeftShift.into(out, input, other)


BitwiseRightShift = stepwise(
    "bitwise_right_shift", lambda x, n: scalar.where(_fits(x, n), x >> n, -(x < 0).to(x.dtype)), kinds=BITS[1:]
)


@op
def bitwise_right_shift(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Divides each integer by 2**other and rounds down, as `input >> other` does."""
    return BitwiseRightShift.apply(input, other) if out is None else BitwiseRightShift.into(out, input, other)


Isnan = stepwise("isnan", scalar.isnan)


@op
def isnan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where an element is NaN, "not a number", which is what 0 / 0 and inf - inf give."""
    return Isnan.apply(input) if out is None else Isnan.into(out, input)


Isinf = stepwise("isinf", scalar.isinf)


@op
def isinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where an element is inf or -inf."""
    return Isinf.apply(input) if out is None else Isinf.into(out, input)


Isfinite = stepwise("isfinite", lambda x: ~(scalar.isnan(x) | scalar.isinf(x)))


@op
def isfinite(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where an element is neither infinite nor NaN."""
    return Isfinite.apply(input) if out is None else Isfinite.into(out, input)


Isposinf = stepwise("isposinf", lambda x: x == math.inf, floating=True, kinds=REAL)


@op
def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where an element is inf, and False elsewhere, even at -inf."""
    return Isposinf.apply(input) if out is None else Isposinf.into(out, input)


Isneginf = stepwise("isneginf", lambda x: x == -math.inf, floating=True, kinds=REAL)


@op
def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where an element is -inf, and False elsewhere, even at inf."""
    return Isneginf.apply(input) if out is None else Isneginf.into(out, input)


Isreal = stepwise("isreal", lambda x: scalar.imag(x) == 0)


@op
def isreal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where the imaginary part is 0, and so everywhere unless the dtype is complex."""
    return Isreal.apply(input) if out is None else Isreal.into(out, input)


Signbit = stepwise("signbit", lambda x: scalar.copysign(1, x) < 0, floating=True, kinds=REAL)


@op
def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives True where the sign bit is set: at negative numbers, and unlike `input < 0` at -0.0 too."""
    return Signbit.apply(input) if out is None else Signbit.into(out, input)


@op
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Gives True where |input - other| <= atol + rtol * |other|. NaN is close to NaN only with `equal_nan`."""
    check_same_dtype("isclose", input, other)
    check_not_negative("isclose", rtol=rtol, atol=atol)
    a, b = (x.detach() if x.dtype.is_differentiable else x.long() for x in (input, other))
    distance = floating(a - b).abs()  # Integers are subtracted first, since two large ones may be one float.
    close = (a == b) | (isfinite(distance) & (distance <= atol + rtol * floating(b).abs()))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@op
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Tells, as one Python bool, whether |input - other| <= atol + rtol * |other| holds for every element."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@op
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    same_device("equal", (input.device, other.device))
    return input.shape == other.shape and bool(eq(input, other).all())


@op
def isin(elements: Tensor, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Gives True for each of `elements` that occurs anywhere in `test_elements`, or with `invert` for the others."""
    candidates = test_elements.flatten() if hasattr(test_elements, "flatten") else test_elements
    found = eq(elements.unsqueeze(-1), candidates).any(-1)
    return ~found if invert else found
