"""Circular and hyperbolic functions."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from ..autograd.function import Context
from ..core import scalar
from .calling import op
from .pointwise import SavesInputs, SavesOutput, formula

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "acos", "acosh", "arccos", "arcsin", "arctan", "arctan2", "asin", "asinh", "atan", "atan2", "atanh", "cos",
    "cosh", "deg2rad", "hypot", "rad2deg", "sin", "sinc", "sinh", "tan", "tanh",
]  # fmt: skip


class Sin(SavesInputs):
    """y = sin(x), so dx = dy * cos(x)."""

    kernel = scalar.sin

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * cos(x)


@op
def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes the sine of each element, which is an angle in radians."""
    return Sin.apply(input) if out is None else Sin.into(out, input)


class Cos(SavesInputs):
    """y = cos(x), so dx = -dy * sin(x)."""

    kernel = scalar.cos

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return -dy * sin(x)


@op
def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes the cosine of each element, which is an angle in radians."""
    return Cos.apply(input) if out is None else Cos.into(out, input)


class Tan(SavesOutput):
    """y = tan(x), so dx = dy * (1 + y**2)."""

    kernel = scalar.tan

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * (1 + y * y)


@op
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes sin(x) / cos(x) for each element, which is an angle in radians."""
    return Tan.apply(input) if out is None else Tan.into(out, input)


class Asin(SavesInputs):
    """y = asin(x), so dx = dy / sqrt(1 - x**2)."""

    kernel = scalar.asin

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 - x * x).sqrt()


@op
def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Finds the angle from -pi / 2 to pi / 2 whose sine is each element. A real number beyond -1 or 1 gives NaN."""
    return Asin.apply(input) if out is None else Asin.into(out, input)


class Acos(SavesInputs):
    """y = acos(x), so dx = -dy / sqrt(1 - x**2)."""

    kernel = scalar.acos

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return -dy / (1 - x * x).sqrt()


@op
def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Finds the angle from 0 to pi whose cosine is each element. A real number beyond -1 or 1 gives NaN."""
    return Acos.apply(input) if out is None else Acos.into(out, input)


class Atan(SavesInputs):
    """y = atan(x), so dx = dy / (1 + x**2)."""

    kernel = scalar.atan

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 + x * x)


@op
def atan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Finds the angle between -pi / 2 and pi / 2 whose tangent is each element."""
    return Atan.apply(input) if out is None else Atan.into(out, input)


class Sinh(SavesInputs):
    """y = sinh(x), so dx = dy * cosh(x)."""

    kernel = scalar.sinh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * cosh(x)


@op
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes the hyperbolic sine, (exp(x) - exp(-x)) / 2, of each element."""
    return Sinh.apply(input) if out is None else Sinh.into(out, input)


class Cosh(SavesInputs):
    """y = cosh(x), so dx = dy * sinh(x)."""

    kernel = scalar.cosh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * sinh(x)


@op
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Computes the hyperbolic cosine, (exp(x) + exp(-x)) / 2, of each element."""
    return Cosh.apply(input) if out is None else Cosh.into(out, input)


class Tanh(SavesOutput):
    """y = tanh(x), so dx = dy * (1 - y**2)."""

    kernel = scalar.tanh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * (1 - y * y)


@op
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Squashes each element to between -1 and 1, by the hyperbolic tangent sinh(x) / cosh(x)."""
    return Tanh.apply(input) if out is None else Tanh.into(out, input)


class Asinh(SavesInputs):
    """y = asinh(x), so dx = dy / sqrt(x**2 + 1)."""

    kernel = scalar.asinh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * x + 1).sqrt()


@op
def asinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Undoes `sinh`: it computes log(x + sqrt(x**2 + 1)) for each element."""
    return Asinh.apply(input) if out is None else Asinh.into(out, input)


class Acosh(SavesInputs):
    """y = acosh(x), so dx = dy / sqrt(x**2 - 1)."""

    kernel = scalar.acosh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * x - 1).sqrt()


@op
def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Undoes `cosh`: it computes log(x + sqrt(x**2 - 1)) for each element. A real number below 1 gives NaN."""
    return Acosh.apply(input) if out is None else Acosh.into(out, input)


class Atanh(SavesInputs):
    """y = atanh(x), so dx = dy / (1 - x**2)."""

    kernel = scalar.atanh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 - x * x)


@op
def atanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Undoes `tanh`: it computes log((1 + x) / (1 - x)) / 2 for each element, which is infinite at -1 and 1."""
    return Atanh.apply(input) if out is None else Atanh.into(out, input)


class Atan2(SavesInputs):
    """y is the angle of the point (b, a), so da = dy * b / (a**2 + b**2) and db = -dy * a / (a**2 + b**2)."""

    kernel = scalar.atan2

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        squared = a * a + b * b
        scaled = dy / squared.masked_fill(squared == 0, math.inf)
        return scaled * b, -scaled * a


@op
def atan2(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Finds the angle, from -pi to pi, of the point whose y is `input` and whose x is `other`."""
    return Atan2.apply(input, other) if out is None else Atan2.into(out, input, other)


class Hypot(SavesInputs):
    """y = sqrt(a**2 + b**2), so da = dy * a / y and db = dy * b / y."""

    kernel = scalar.hypot

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        y = hypot(a, b)
        return dy * (a / y), dy * (b / y)


@op
def hypot(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Computes sqrt(input**2 + other**2), the distance of each such point from the origin."""
    return Hypot.apply(input, other) if out is None else Hypot.into(out, input, other)


arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2


@partial(formula, "sinc", floating=True)
def _sinc(do: Any, x: Any) -> Any:
    angle = math.pi * x
    is_near = abs(angle) < 0.01
    near, far = do.where(is_near, angle, 0), do.where(is_near, 1, angle)
    return do.where(is_near, 1 - near**2 / 6 + (near**2) ** 2 / 120, do.sin(far) / far)


@op
def sinc(input: Tensor) -> Tensor:
    """sin(pi * x) / (pi * x). Near 0 that is 0 / 0, so there it is the Taylor series, which has every derivative."""
    return _sinc(input)


@op
def deg2rad(input: Tensor) -> Tensor:
    """Converts angles from degrees to radians, so 180 gives pi."""
    return input * (math.pi / 180)


@op
def rad2deg(input: Tensor) -> Tensor:
    """Converts angles from radians to degrees, so pi gives 180."""
    return input * (180 / math.pi)
