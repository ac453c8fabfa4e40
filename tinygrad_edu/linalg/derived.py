"""What follows from products and factorisations, and so needs no gradient rule of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import ops
from ..autograd.function import Context
from ..core import dtypes
from ..core.layout import as_int
from ..ops.calling import op, refuse
from ..ops.pointwise import formula
from .factorisations import eigvalsh, svd, svdvals
from .norms import matrix_norm
from .solving import MatrixOp, check, identity_like, inv

if TYPE_CHECKING:
    from .._tensor import Tensor

matmul = ops.matmul
_DETERMINANT = formula("cross", lambda do, a, b, c, d: a * d - b * c)


@op
def diagonal(A: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Views the diagonal of each matrix in the last two dimensions, so (..., n, n) gives (..., n)."""
    return A.diagonal(offset, dim1, dim2)


@op
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Takes the dot product of each pair of vectors along `dim`: sum(conj(x) * y)."""
    return (x.conj() * y).sum(dim)


@op
def cross(input: Tensor, other: Tensor, dim: int = -1) -> Tensor:
    """Takes the cross product of vectors of size 3 along `dim`. It is at right angles to both."""
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(
            f"cross needs equally many dimensions, and size 3 in dimension {dim}, not shapes {tuple(input.shape)} "
            f"and {tuple(other.shape)}."
        )
    a, b = (ops.cat([x, x.narrow(dim, 0, 2)], dim) for x in (input, other))  # x, y, z, x, y
    return _DETERMINANT(a.narrow(dim, 1, 3), a.narrow(dim, 2, 3), b.narrow(dim, 1, 3), b.narrow(dim, 2, 3))


@op
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """Takes the matrix product of all the tensors in a list, from left to right."""
    return reduce(matmul, tensors)


@op
def matrix_power(A: Tensor, n: int) -> Tensor:
    """Multiplies n copies of a square matrix, by repeated squaring. A negative n takes powers of the inverse."""
    ops.matrices.check_matrices("matrix_power", A, square=True)
    if as_int(n) < 0:
        return matrix_power(inv(A), -n)
    if n == 0:
        return identity_like(A).where(identity_like(A).isfinite(), A)  # So that A gets a gradient, of 0.
    if n == 1:
        return A.clone()
    half = matrix_power(A @ A, n // 2)
    return half @ A if n % 2 else half


@op
def matrix_exp(A: Tensor) -> Tensor:
    """exp(A) = exp(A / 2**k) squared k times, with k so large that a short Taylor series is exact."""
    size = check("matrix_exp", A).detach().abs().sum(-1).nan_to_num(0, 0).max().item() if A.numel() else 0
    halvings = max(math.frexp(size)[1] + 1, 0)
    small = A.to(dtypes.promote_types(A.dtype, dtypes.float64)) / 2**halvings
    y = identity_like(small)
    for term in range(16, 0, -1):
        y = identity_like(small) + small @ y / term
    return matrix_power(y, 2**halvings).to(A.dtype)


def _counts(values: Tensor, a: Tensor, atol: Any, rtol: Any) -> Tensor:
    """Which singular values are more than rounding noise."""
    absolute = ops.as_tensor(0.0 if atol is None else atol, values.dtype, a.device)
    default = (absolute == 0).to(values.dtype) * (dtypes.finfo(values.dtype).eps * max(a.shape[-2:]))
    relative = default if rtol is None else ops.as_tensor(rtol, values.dtype, a.device)
    largest = values.amax(-1) if values.shape[-1] else values.sum(-1)
    return values > ops.maximum(absolute, relative * largest).unsqueeze(-1)


@op
def matrix_rank(A: Tensor, *, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Tensor:
    """Counts a matrix's independent rows: the singular values above both `atol` and `rtol` times the largest."""
    values = eigvalsh(A.detach()).abs() if hermitian else svdvals(A.detach())
    return _counts(values, A, atol, rtol).sum(-1)


class Pinv(MatrixOp):
    """p is the pseudo-inverse of a, so da = -p.T @ dp @ p.T, plus terms for where a has no inverse."""

    @staticmethod
    def forward(ctx: Context, a: Tensor, atol: Any, rtol: Any) -> Tensor:
        u, s, vh = svd(a, False)
        p = (vh.mH * s.reciprocal().where(_counts(s, a, atol, rtol), 0).unsqueeze(-2)) @ u.mH
        ctx.save_for_backward(a, p)
        return p

    @staticmethod
    def backward(ctx: Context, dp: Tensor) -> Tensor:
        a, p = ctx.saved_tensors
        left, right = dp.mH @ p @ p.mH, p.mH @ p @ dp.mH
        return -p.mH @ dp @ p.mH + (left - a @ p @ left) + (right - right @ p @ a)


@op
def pinv(A: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None) -> Tensor:
    """Computes the pseudoinverse, with which pinv(A) @ b is the least-squares solution of A @ x = b.

    `rcond` is NumPy's name for `rtol`.
    """
    refuse("linalg.pinv", hermitian=hermitian)
    return Pinv.apply(A, atol, rtol if rcond is None else rcond)


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


@op
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> LeastSquares:
    """The shortest X that brings A @ X closest to B. Like PyTorch's default, it leaves two results empty."""
    refuse("linalg.lstsq", driver=driver not in (None, "gelsy"))
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    x = (pinv(A, rcond) @ B.unsqueeze(-1)).squeeze(-1) if vectors else pinv(A, rcond) @ B
    return LeastSquares(x, A.real.new_zeros(0), matrix_rank(A, rtol=rcond), A.real.new_zeros(0))


@op
def cond(A: Tensor, p: Any = None) -> Tensor:
    """Computes the condition number norm(A) * norm(inv(A)): how much solving with A can magnify a relative error.

    By default that is the largest singular value divided by the smallest.
    """
    if p not in (None, 2, -2):
        return matrix_norm(A, p) * matrix_norm(inv(A), p)
    s = svdvals(A)
    return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
