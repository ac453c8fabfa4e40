"""Cholesky, QR, eigenvalues and the SVD."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from .. import ops
from ..autograd.function import Context
from ..ops.calling import op, refuse
from .solving import MatrixOp, check, factorise, identity_like, solve

if TYPE_CHECKING:
    from .._tensor import Tensor

_FINITE = "Check that the matrix holds no NaN or infinity."


def _hermitian_from_lower(a: Tensor) -> Tensor:
    return a.tril(-1) + a.tril(-1).mH + ops.diag_embed(a.diagonal(0, -2, -1).real)


def _over_gaps(a: Tensor, values: Tensor) -> Tensor:
    """a[i, j] / (values[j] - values[i]), and 0 on the diagonal. Vectors of close values turn easily."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    return a / gaps.masked_fill(identity_like(gaps) == 1, math.inf)


class Cholesky(MatrixOp):
    """a = l @ l.T, so da = inv(l).T @ s @ inv(l) / 2, where s is the lower half of l.T @ dl, mirrored."""

    @staticmethod
    def forward(ctx: Context, a: Tensor) -> Tensor:
        lower = factorise("cholesky", "It must be positive definite: try adding a little of the identity.", a)
        ctx.save_for_backward(lower)
        return lower

    @staticmethod
    def backward(ctx: Context, dl: Tensor) -> Tensor:
        (lower,) = ctx.saved_tensors
        return solve(lower, solve(lower.mH, _hermitian_from_lower(lower.mH @ dl) / 2), left=False)


class Qr(MatrixOp):
    """a = q @ r, so da = (dq + q @ s) @ inv(r).T, where s is the lower half of r @ dr.T - dq.T @ q, mirrored."""

    name = "qr"

    @staticmethod
    def forward(ctx: Context, a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
        q, r = factorise("qr", _FINITE, a, mode=mode)
        ctx.save_for_backward(q, r)
        return q, r

    @staticmethod
    def backward(ctx: Context, dq: Tensor, dr: Tensor) -> Tensor:
        q, r = ctx.saved_tensors
        rows, columns = r.shape[-2:]
        if rows > columns:
            raise RuntimeError(
                'The extra columns of a complete Q are not unique, so use mode="reduced" for a gradient.'
            )
        # In a wide matrix the first columns settle q, and the rest of r is just q.T times the rest of a.
        (r, r_rest), (dr, dr_rest) = (each.split([rows, columns - rows], -1) for each in (r, dr))
        dq = dq + q @ r_rest @ dr_rest.mH
        da = solve(r.mH, dq + q @ _hermitian_from_lower(r @ dr.mH - dq.mH @ q), left=False)
        return ops.cat([da, q @ dr_rest], -1)


class Eigh(MatrixOp):
    """a = v @ diag(w) @ v.T, so da = v @ (diag(dw) + skew(v.T @ dv) / gaps(w)) @ v.T."""

    @staticmethod
    def forward(ctx: Context, a: Tensor, triangle: str) -> tuple[Tensor, Tensor]:
        w, v = factorise("eigh", _FINITE, a, UPLO=triangle)
        ctx.save_for_backward(w, v)
        ctx.set_materialize_grads(False)  # Equal eigenvalues are no problem unless the vectors are used.
        return w, v

    @staticmethod
    def backward(ctx: Context, dw: Tensor | None, dv: Tensor | None) -> Tensor:
        w, v = ctx.saved_tensors
        inner = v.new_zeros(v.shape) if dw is None else ops.diag_embed(dw).to(v.dtype)
        if dv is not None:
            turn = v.mH @ dv
            inner = inner + _over_gaps((turn - turn.mH) / 2, w)
        return v @ inner @ v.mH


class Svd(MatrixOp):
    """a = u @ diag(s) @ v.T, so da = u @ diag(ds) @ v.T, plus terms for how u and v turn."""

    @staticmethod
    def forward(ctx: Context, a: Tensor, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
        u, s, vh = factorise("svd", _FINITE, a, full_matrices=full_matrices)
        ctx.save_for_backward(u, s, vh)
        ctx.set_materialize_grads(False)
        return u, s, vh

    @staticmethod
    def backward(ctx: Context, du: Tensor | None, ds: Tensor | None, dvh: Tensor | None) -> Tensor:
        u, s, vh = ctx.saved_tensors
        rank = s.shape[-1]  # Any further vectors of full matrices are arbitrary, and as in PyTorch are ignored.
        u, vh, row, column = u[..., :rank], vh[..., :rank, :], s.unsqueeze(-2), s.unsqueeze(-1)
        da = u @ ((0 * column if ds is None else ds.unsqueeze(-1)) * vh)
        if du is not None:
            turn = u.mH @ du[..., :rank]
            inner = _over_gaps(turn - turn.mH, s * s) * row
            if u.dtype.is_complex:
                inner = inner + ops.diag_embed(1j * turn.diagonal(0, -2, -1).imag / s)
            outside = (du[..., :rank] - u @ turn) / row if u.shape[-2] > rank else 0
            da = da + (u @ inner + outside) @ vh
        if dvh is not None:
            turn = vh @ dvh[..., :rank, :].mH
            outside = (dvh[..., :rank, :] - turn.mH @ vh) / column if vh.shape[-1] > rank else 0
            da = da + u @ ((column * _over_gaps(turn - turn.mH, s * s)) @ vh + outside)
        return da


class QAndR(NamedTuple):
    Q: Tensor
    R: Tensor


class Eigenpairs(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SingularTriples(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@op
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """Finds the lower triangular L for which A = L @ L.mH, or with `upper` gives L.mH. A must be positive definite."""
    check("linalg.cholesky", A)
    return Cholesky.apply(A.mH).mH if upper else Cholesky.apply(A)


@op
def qr(A: Tensor, mode: str = "reduced") -> QAndR:
    """Factors A into Q @ R, where Q has orthonormal columns and R is upper triangular."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'linalg.qr: mode must be "reduced", "complete" or "r", not {mode!r}.')
    q, r = Qr.apply(check("linalg.qr", A, square=False), "reduced" if mode == "r" else mode)
    return QAndR(q.new_zeros(0) if mode == "r" else q, r)


@op
def eigh(A: Tensor, UPLO: str = "L") -> Eigenpairs:
    """Finds the eigenvalues w, in rising order, and the eigenvectors, as the columns of V, for which A @ V = V * w.

    It is for a symmetric or Hermitian matrix, of which only the lower or upper triangle is read.
    """
    return Eigenpairs(*Eigh.apply(check("linalg.eigh", A), UPLO.upper()))


@op
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """Finds the eigenvalues of a symmetric or Hermitian matrix, in rising order."""
    return eigh(A, UPLO).eigenvalues


@op
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SingularTriples:
    """Factors A into U @ diag(S) @ Vh, where the singular values S fall, and U's columns and Vh's rows are orthonormal.

    For A of (m, n), U is (m, m) and Vh is (n, n). With `full_matrices=False` they have only min(m, n) vectors each.
    """
    refuse("linalg.svd", driver=driver)
    return SingularTriples(*Svd.apply(check("linalg.svd", A, square=False), full_matrices))


@op
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """Finds the singular values, largest first: the factors by which A stretches along its principal axes."""
    return svd(A, False, driver=driver).S
