"""Functions with corners or jumps. At a corner the gradient is a convention, and ours is PyTorch's."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..autograd.function import Context
from ..core import dtypes, scalar
from ..core.array import Array
from ..core.elementwise import elementwise
from ..core.expr import Expr, ScalarOp
from ..core.layout import as_int
from ..core.scalar import NUMBERS, REAL
from .calling import op
from .complex_numbers import complex
from .conversion import check_holds, floating
from .pointwise import Pointwise, SavesInputs, SavesOutput, formula, stepwise

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "abs", "absolute", "ceil", "clamp", "clamp_max", "clamp_min", "clip", "copysign", "floor", "fmax", "fmin",
    "frac", "heaviside", "masked_fill", "maximum", "minimum", "nan_to_num", "relu", "round", "sgn", "sign",
    "trunc", "where",
]  # fmt: skip


class Where(Pointwise):
    """y is a where the condition holds and b elsewhere, so dy goes to whichever was chosen."""

    kernel = scalar.where

    @staticmethod
    def forward(ctx: Context, condition: Tensor, a: Any, b: Any) -> Tensor:
        ctx.save_for_backward(condition)
        return elementwise(scalar.where, condition, a, b)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        (condition,) = ctx.saved_tensors
        da = where(condition, dy, 0) if ctx.needs_input_grad[1] else None
        db = where(condition, 0, dy) if ctx.needs_input_grad[2] else None
        return None, da, db


_DRELU = formula("drelu", lambda do, y, dy: do.where(y <= 0, 0, dy))


class Relu(SavesOutput):
    """y = max(x, 0), so dx = dy where y > 0, and 0 elsewhere."""

    kernel = ScalarOp("relu", lambda x: scalar.maximum(x, 0), kinds=NUMBERS)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return _DRELU(y, dy)


@op
def relu(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes max(x, 0) for each element: negative numbers become 0, and the others pass unchanged."""
    return Relu.apply(input) if out is None else Relu.into(out, input)


class Abs(SavesInputs):
    """y = |x|, so dx = dy * sign(x)."""

    kernel = scalar.absolute

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * sgn(x)


@op
def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives each element's distance from 0. That is a real number, even for a complex element."""
    return Abs.apply(input) if out is None else Abs.into(out, input)


absolute = abs


class Maximum(SavesInputs):
    """y is the larger of a and b, so dy goes to that one; a tie shares it."""

    kernel = scalar.maximum

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        share = where(a == b, dy / 2, dy)
        return where(a < b, 0, share), where(a > b, 0, share)


@op
def maximum(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Picks the larger of each pair of elements, or NaN if either is NaN."""
    return Maximum.apply(input, other) if out is None else Maximum.into(out, input, other)


class Minimum(SavesInputs):
    """y is the smaller of a and b, so dy goes to that one; a tie shares it."""

    kernel = scalar.minimum

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        share = where(a == b, dy / 2, dy)
        return where(a > b, 0, share), where(a < b, 0, share)


@op
def minimum(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Picks the smaller of each pair of elements, or NaN if either is NaN."""
    return Minimum.apply(input, other) if out is None else Minimum.into(out, input, other)


class ClampMin(SavesInputs):
    """y = max(x, low), so dx = dy where x >= low, and dlow = dy elsewhere."""

    kernel = ScalarOp("clamp", scalar.maximum, kinds=REAL)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor | None]:
        x, low = ctx.saved_tensors
        return where(x >= low, dy, 0), where(x < low, dy, 0) if ctx.needs_input_grad[1] else None


class ClampMax(SavesInputs):
    """y = min(x, high), so dx = dy where x <= high, and dhigh = dy elsewhere."""

    kernel = ScalarOp("clamp", scalar.minimum, kinds=REAL)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor | None]:
        x, high = ctx.saved_tensors
        return where(x <= high, dy, 0), where(x > high, dy, 0) if ctx.needs_input_grad[1] else None


def _sign(x: Expr) -> Expr:
    return x if x.dtype is dtypes.bool_ else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


Sign = stepwise("sign", _sign, kinds=REAL)


@op
def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Gives -1 for each negative element, 1 for each positive one, and 0 for 0."""
    return Sign.apply(input) if out is None else Sign.into(out, input)


Floor = stepwise("floor", scalar.floor, kinds=NUMBERS)


@op
def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Rounds each element down to a whole number, so -1.5 gives -2. The dtype stays."""
    return Floor.apply(input) if out is None else Floor.into(out, input)


Ceil = stepwise("ceil", scalar.ceil, kinds=NUMBERS)


@op
def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Rounds each element up to a whole number, so -1.5 gives -1. The dtype stays."""
    return Ceil.apply(input) if out is None else Ceil.into(out, input)


Trunc = stepwise("trunc", scalar.trunc, kinds=NUMBERS)


@op
def trunc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Rounds each element towards 0, so 1.5 gives 1 and -1.5 gives -1. The dtype stays."""
    return Trunc.apply(input) if out is None else Trunc.into(out, input)


Heaviside = stepwise("heaviside", lambda x, at_0: scalar.where(x == 0, at_0, (x > 0).to(x.dtype)), kinds=REAL)


@op
def heaviside(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Computes the step function: 0 where `input` is negative, 1 where it is positive, and `other` where it is 0."""
    return Heaviside.apply(input, other) if out is None else Heaviside.into(out, input, other)


def check_mask(op: str, mask: Any) -> None:
    if not isinstance(mask, Array) or mask.dtype is not dtypes.bool_:
        found = getattr(mask, "dtype", type(mask).__name__)
        raise RuntimeError(f"{op} needs a tensor of bools, not {found}. Compare first, as in `mask != 0`.")


@op
def where(condition: Tensor, input: Any = None, other: Any = None, *, out: Tensor | None = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere. With the condition alone, the indices where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    check_mask("where", condition)
    return Where.into(out, condition, input, other)


@op
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """Returns a copy that has the number `value` wherever `mask` is True."""
    check_mask("masked_fill", mask)
    if isinstance(value, Array.result_class):
        if value.ndim:
            raise RuntimeError(f"masked_fill takes one number, not shape {tuple(value.shape)}. For more, use te.where.")
        if value.dtype.is_complex and not input.dtype.is_complex:
            check_holds("masked_fill", input.dtype, value.item())
        value = value.to(input.dtype)
    else:
        check_holds("masked_fill", input.dtype, value)
        if not input.dtype.is_differentiable:
            value = bool(value) if input.dtype is dtypes.bool_ else int(value.real)
    return Where.apply(mask, value, input)


@op
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Raises the elements below `min` to it, and lowers those above `max` to that. One of the two may be left out."""
    if min is None and max is None:
        raise RuntimeError("clamp needs min, max or both.")
    y = input if min is None else ClampMin.apply(input, min)
    return y if max is None else ClampMax.apply(y, max)


clip = clamp


@op
def clamp_min(input: Tensor, min: Any, *, out: Tensor | None = None) -> Tensor:
    """Raises the elements that are below `min` to it, and keeps the others."""
    return ClampMin.into(out, input, min)


@op
def clamp_max(input: Tensor, max: Any, *, out: Tensor | None = None) -> Tensor:
    """Lowers the elements that are above `max` to it, and keeps the others."""
    return ClampMax.into(out, input, max)


@op
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """Like `maximum`, but a number beats NaN."""
    return where((input >= other) | other.isnan(), input, other)


@op
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """Like `minimum`, but a number beats NaN."""
    return where((input <= other) | other.isnan(), input, other)


@op
def sgn(input: Tensor) -> Tensor:
    """`sign`, and for a complex number the point of the unit circle in its direction."""
    if not input.dtype.is_complex:
        return sign(input)
    return (input / abs(input).masked_fill(input == 0, 1)).masked_fill(input == 0, 0)


Round = stepwise("round", scalar.rint, kinds=NUMBERS)


@op
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounds each element to the nearest whole number, or to `decimals` places. Halves go to the even neighbour."""
    if as_int(decimals) < 0:
        return Round.apply(input / 10.0**-decimals) * 10.0**-decimals
    return Round.apply(input * 10.0**decimals) / 10.0**decimals if decimals else Round.apply(input)


@op
def frac(input: Tensor) -> Tensor:
    """Keeps what follows the point, x - trunc(x), so -1.25 gives -0.25."""
    return input - trunc(input)


UnitWithSign = stepwise("copysign", lambda x: scalar.copysign(1, x), floating=True, kinds=REAL)


@op
def copysign(input: Tensor, other: Any) -> Tensor:
    """Gives each element of `input` the sign of `other`, and keeps its absolute value."""
    return abs(floating(input)) * (UnitWithSign.apply(other) if isinstance(other, Array) else math.copysign(1, other))


_REPLACED = formula(
    "nan_to_num",
    lambda do, x, nan, high, low: do.where(
        x != x, nan, do.where(x == math.inf, high, do.where(x == -math.inf, low, x))
    ),
)


@op
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN, inf and -inf with numbers: by default with 0, and the dtype's highest and lowest finite values."""
    if not input.dtype.is_differentiable:
        return input.clone()
    if input.dtype.is_complex:
        return complex(*(nan_to_num(part, nan, posinf, neginf) for part in (input.real, input.imag)))
    largest = dtypes.finfo(input.dtype).max
    return _REPLACED(input, nan or 0.0, largest if posinf is None else posinf, -largest if neginf is None else neginf)
