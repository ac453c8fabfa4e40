"""Circular and hyperbolic functions."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from ..autograd.function import Context
from ..core import scalar
from .calling import composite
from .pointwise import SavesInputs, SavesOutput, binary, formula, unary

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


class Cos(SavesInputs):
    """y = cos(x), so dx = -dy * sin(x)."""

    kernel = scalar.cos

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return -dy * sin(x)


class Tan(SavesOutput):
    """y = tan(x), so dx = dy * (1 + y**2)."""

    kernel = scalar.tan

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * (1 + y * y)


class Asin(SavesInputs):
    """y = asin(x), so dx = dy / sqrt(1 - x**2)."""

    kernel = scalar.asin

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 - x * x).sqrt()


class Acos(SavesInputs):
    """y = acos(x), so dx = -dy / sqrt(1 - x**2)."""

    kernel = scalar.acos

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return -dy / (1 - x * x).sqrt()


class Atan(SavesInputs):
    """y = atan(x), so dx = dy / (1 + x**2)."""

    kernel = scalar.atan

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 + x * x)


class Sinh(SavesInputs):
    """y = sinh(x), so dx = dy * cosh(x)."""

    kernel = scalar.sinh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * cosh(x)


class Cosh(SavesInputs):
    """y = cosh(x), so dx = dy * sinh(x)."""

    kernel = scalar.cosh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy * sinh(x)


class Tanh(SavesOutput):
    """y = tanh(x), so dx = dy * (1 - y**2)."""

    kernel = scalar.tanh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * (1 - y * y)


class Asinh(SavesInputs):
    """y = asinh(x), so dx = dy / sqrt(x**2 + 1)."""

    kernel = scalar.asinh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * x + 1).sqrt()


class Acosh(SavesInputs):
    """y = acosh(x), so dx = dy / sqrt(x**2 - 1)."""

    kernel = scalar.acosh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (x * x - 1).sqrt()


class Atanh(SavesInputs):
    """y = atanh(x), so dx = dy / (1 - x**2)."""

    kernel = scalar.atanh

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return dy / (1 - x * x)


class Atan2(SavesInputs):
    """y is the angle of the point (b, a), so da = dy * b / (a**2 + b**2) and db = -dy * a / (a**2 + b**2)."""

    kernel = scalar.atan2

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        squared = a * a + b * b
        scaled = dy / squared.masked_fill(squared == 0, math.inf)
        return scaled * b, -scaled * a


class Hypot(SavesInputs):
    """y = sqrt(a**2 + b**2), so da = dy * a / y and db = dy * b / y."""

    kernel = scalar.hypot

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        y = hypot(a, b)
        return dy * (a / y), dy * (b / y)


sin, cos, tan, sinh, cosh, tanh = unary(Sin), unary(Cos), unary(Tan), unary(Sinh), unary(Cosh), unary(Tanh)
asin, acos, atan, atan2, hypot = unary(Asin), unary(Acos), unary(Atan), binary(Atan2), binary(Hypot)
asinh, acosh, atanh = unary(Asinh), unary(Acosh), unary(Atanh)
arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2


@partial(formula, "sinc", floating=True)
def _sinc(do: Any, x: Any) -> Any:
    angle = math.pi * x
    is_near = abs(angle) < 0.01
    near, far = do.where(is_near, angle, 0), do.where(is_near, 1, angle)
    return do.where(is_near, 1 - near**2 / 6 + (near**2) ** 2 / 120, do.sin(far) / far)


@composite
def sinc(input: Tensor) -> Tensor:
    """sin(pi * x) / (pi * x). Near 0 that is 0 / 0, so there it is the Taylor series, which has every derivative."""
    return _sinc(input)


@composite
def deg2rad(input: Tensor) -> Tensor:
    return input * (math.pi / 180)


@composite
def rad2deg(input: Tensor) -> Tensor:
    return input * (180 / math.pi)
