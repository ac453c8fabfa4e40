"""Between real and complex numbers. The gradient of a complex z is d/d(real z) + i * d/d(imag z)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..autograd.function import Context
from ..core import scalar
from ..core.loans import move_out
from ..core.storage import StandIn
from ..core.tracing import catch_up
from .calling import op
from .conversion import check_same_dtype, floating
from .joining import stack
from .pointwise import Pointwise

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["angle", "complex", "conj", "conj_physical", "imag", "polar", "real", "view_as_complex", "view_as_real"]


class Complex(Pointwise):
    """y = a + i * b, so da = real(dy) and db = imag(dy)."""

    kernel, holomorphic = scalar.make_complex, False

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        return Real.apply(dy), Imag.apply(dy)


class Real(Pointwise):
    """y = real(z), so dz = dy."""

    kernel = scalar.real

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy


class Imag(Pointwise):
    """y = imag(z), so dz = i * dy."""

    kernel = scalar.imag

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy * 1j


class Conj(Pointwise):
    """y = conj(z), so dz = conj(dy)."""

    kernel, holomorphic = scalar.conj, False

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return conj_physical(dy)


def _in_place_of_a_view(what: str, copy: Tensor, x: Tensor) -> Tensor:
    """In PyTorch these results are views of x."""
    catch_up("takes a part or the conjugate of a complex tensor")  # Until then it has no storage to change.
    copy._native, storage = None, copy._storage
    move_out(storage)
    storage.__class__ = StandIn
    vars(storage).update(what=what, original=x._storage.original or x._storage)
    return copy


def _check_complex(op: str, x: Tensor) -> None:
    if not x.dtype.is_complex:
        raise RuntimeError(f"{op} needs a complex tensor, not {x.dtype}.")


@op
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """Joins two real tensors of one dtype into the complex numbers real + imag * i."""
    check_same_dtype("complex", real, imag)
    return Complex.apply(real, imag)


@op
def real(input: Tensor) -> Tensor:
    """Gives the real part of each complex number, as a read-only copy. A real tensor is returned as it is."""
    return _in_place_of_a_view("real", Real.apply(input), input) if input.dtype.is_complex else input


@op
def imag(input: Tensor) -> Tensor:
    """Gives the imaginary part of each complex number, as a read-only copy."""
    _check_complex("imag", input)
    return _in_place_of_a_view("imag", Imag.apply(input), input)


@op
def conj(input: Tensor) -> Tensor:
    """Flips the sign of each imaginary part.

    A complex result is a read-only copy, and a real tensor is returned as is.
    """
    return _in_place_of_a_view("conj", Conj.apply(input), input) if input.dtype.is_complex else input


@op
def conj_physical(input: Tensor) -> Tensor:
    """Flips the sign of each imaginary part, as `conj` does, but gives a tensor that may be written to."""
    return Conj.apply(input) if input.dtype.is_complex else input


@op
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Makes the complex numbers abs * (cos(angle) + i * sin(angle)) from their lengths and their angles in radians."""
    check_same_dtype("polar", abs, angle)
    return complex(abs * angle.cos(), abs * angle.sin())


@op
def angle(input: Tensor) -> Tensor:
    """Gives each complex number's angle in radians, from -pi to pi. A negative real number has pi."""
    if input.dtype.is_complex:
        return imag(input).atan2(real(input))
    x = floating(input)
    return (x.sign() * 0).masked_fill(x < 0, math.pi).masked_fill(x.isnan(), math.nan)


@op
def view_as_real(input: Tensor) -> Tensor:
    """The real and the imaginary part along a new last dimension."""
    _check_complex("view_as_real", input)
    return _in_place_of_a_view("view_as_real", stack([real(input), imag(input)], -1), input)


@op
def view_as_complex(input: Tensor) -> Tensor:
    """Reads pairs (real, imaginary) as complex numbers, so (..., 2) gives (...). The result is a read-only copy."""
    if input.shape[-1:] != (2,):
        raise RuntimeError(f"view_as_complex needs a last dimension of size 2, not shape {tuple(input.shape)}.")
    return _in_place_of_a_view("view_as_complex", complex(*input.unbind(-1)), input)
