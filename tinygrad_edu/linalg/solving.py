"""Linear systems, inverses and determinants. `.mH` is the conjugate transpose, which for real numbers is `.mT`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import ops
from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import is_recorded
from ..core.device import CPU
from ..ops.calling import op
from ..ops.conversion import check_floating, check_same_dtype
from ..ops.library import call_library
from ..ops.matrices import check_matrices

if TYPE_CHECKING:
    from .._tensor import Tensor


class LinAlgError(RuntimeError):
    """The matrix is singular, not positive definite, or could not be factorised."""


class MatrixOp(BuiltIn):
    holomorphic = False  # The rules here write out their conjugates.


def check(op: str, a: Tensor, *, square: bool = True) -> Tensor:
    check_matrices(op, a, square=square)
    check_floating(op, a)
    return a


def factorise(name: str, remedy: str, *tensors: Tensor, **options: Any) -> Any:
    try:
        result = call_library(f"linalg.{name}", *tensors, **options)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"linalg.{name}: {error}. {remedy}") from None
    # CuPy reports a failure only by leaving NaN or infinity.
    if tensors[0].device is not CPU and not isinstance(result, tuple) and not result.isfinite().all():  # noqa: SIM102
        if all(x.isfinite().all() for x in tensors):
            raise LinAlgError(f"linalg.{name} failed. {remedy}")
    return result


def identity_like(a: Tensor) -> Tensor:
    return ops.eye(a.shape[-1], dtype=a.dtype, device=a.device)


_SINGULAR = "A singular matrix has no inverse: use linalg.pinv or linalg.lstsq."


class Solve(MatrixOp):
    """x solves a @ x = b, so db solves a.T @ db = dx, and da = -db @ x.T."""

    @staticmethod
    def forward(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
        x = factorise("solve", _SINGULAR, a, b) if b.numel() else b.new_zeros(b.shape)  # CuPy divides by its size.
        ctx.save_for_backward(a, x)
        return x

    @staticmethod
    def backward(ctx: Context, dx: Tensor) -> tuple[Tensor, Tensor]:
        a, x = ctx.saved_tensors
        db = Solve.apply(a.mH, dx)
        return -db @ x.mH, db


class Det(MatrixOp):
    """y = det(a), so da = dy * y * inv(a).T, which is dy times the matrix of cofactors."""

    @staticmethod
    def forward(ctx: Context, a: Tensor) -> Tensor:
        y = call_library("linalg.det", a)
        ctx.save_for_backward(a, y)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        a, y = ctx.saved_tensors
        if (y != 0).all():
            return (dy * y.conj())[..., None, None] * inv(a).mH
        if is_recorded(a):  # Cofactor (i, j) is det(a) with row i replaced by unit vector j, which has a derivative.
            units = identity_like(a)
            replaced = units[:, None].where(units[:, None, :, None] == 1, a[..., None, None, :, :])
            return dy[..., None, None] * det(replaced).conj()
        # With no inverse, the cofactors come from the SVD: each singular value becomes the product of the others.
        u, s, vh = factorise("svd", "", a)
        others = s.unsqueeze(-2).masked_fill(identity_like(a) == 1, 1).prod(-1)
        return (dy * (det(u) * det(vh)).conj())[..., None, None] * (u * others.unsqueeze(-2)) @ vh


class Slogdet(MatrixOp):
    """y = log(abs(det(a))), so da = dy * inv(a).T."""

    @staticmethod
    def forward(ctx: Context, a: Tensor) -> tuple[Tensor, Tensor]:
        sign, y = call_library("linalg.slogdet", a)
        ctx.save_for_backward(a, sign)
        return sign, y

    @staticmethod
    def backward(ctx: Context, dsign: Tensor, dy: Tensor) -> Tensor:
        a, sign = ctx.saved_tensors
        if a.dtype.is_complex:  # There the sign is a direction, and turns smoothly.
            dy = dy - 1j * (dsign.conj() * sign).imag
        return dy[..., None, None] * inv(a).mH


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@op
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X for which A @ X = B, or with `left=False` X @ A = B."""
    check_same_dtype("linalg.solve", check("linalg.solve", A), B)
    if not left:
        return solve(A.mT, B.mT).mT
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    b = B.unsqueeze(-1) if vectors else B
    if b.ndim < 2 or b.shape[-2] != A.shape[-1]:
        raise RuntimeError(f"linalg.solve: a right side of shape {tuple(B.shape)} does not fit {tuple(A.shape)}.")
    batch = ops.broadcast_shapes(A.shape[:-2], b.shape[:-2])
    x = Solve.apply(A.expand(*batch, -1, -1), b.expand(*batch, -1, -1))
    return x.squeeze(-1) if vectors else x


@op
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """Finds the X for which A @ X = B, reading only the upper or the lower triangle of A.

    With `unitriangular`, the diagonal is taken to be all ones.
    """
    check_matrices("linalg.solve_triangular", A, square=True)
    triangle = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    a = triangle + identity_like(A) if unitriangular else triangle
    return solve(a.expand(*ops.broadcast_shapes(a.shape[:-2], B.shape[:-2]), -1, -1), B, left=left)


@op
def inv(A: Tensor) -> Tensor:
    """Finds, for each square matrix, the X for which A @ X is the identity.

    For inv(A) @ B, `solve` is more accurate.
    """
    return Solve.apply(check("linalg.inv", A), identity_like(A).expand(A.shape))


@op
def det(A: Tensor) -> Tensor:
    """Computes the determinant of each square matrix: the factor by which it scales volumes, which is 0 if singular."""
    return Det.apply(check("linalg.det", A))


@op
def slogdet(A: Tensor) -> SignAndLog:
    """Returns the determinant's sign and log(|det|), which stays finite where the determinant itself overflows."""
    return SignAndLog(*Slogdet.apply(check("linalg.slogdet", A)))


@op
def logdet(input: Tensor) -> Tensor:
    """Computes log(det(input)) without forming the determinant, which may overflow. A negative one gives NaN."""
    sign, size = slogdet(input)
    return size + (sign if sign.dtype.is_complex else sign.detach()).log()
