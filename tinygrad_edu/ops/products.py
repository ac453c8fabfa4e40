"""Matrix multiplication, and the products that are made of it."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..core import dtypes, primitives, scalar
from ..core.array import Array
from ..core.elementwise import elementwise
from ..core.layout import axes, broadcast
from .calling import op
from .conversion import check_not_negative, check_same_dtype

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "addbmm", "addmm", "addmv", "addr", "baddbmm", "bmm", "dot", "inner", "kron", "matmul", "mm", "mv", "outer",
    "tensordot", "vdot",
]  # fmt: skip


class Matmul(BuiltIn):
    """y = a @ b, so da = dy @ b.T and db = a.T @ dy."""

    @staticmethod
    def forward(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
        needs_a, needs_b = ctx.needs_input_grad
        ctx.save_for_backward(a if needs_b else None, b if needs_a else None)
        ctx.b_is_transposed = b._layout.strides[-2] == 1
        if not a.dtype.is_complex:
            return primitives.matmul(a, b)
        real = primitives.matmul(a.real, b.real) - primitives.matmul(a.imag, b.imag)
        imag = primitives.matmul(a.real, b.imag) + primitives.matmul(a.imag, b.real)
        return elementwise(scalar.make_complex, real, imag)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b = ctx.saved_tensors
        da = None if b is None else dy @ b.mT
        # A layer's weight is used transposed. Computing its gradient in the same layout spares a transposing copy.
        db = None if a is None else (dy.mT @ a).mT if ctx.b_is_transposed else a.mT @ dy
        return da, db


def _check_sizes(a: Tensor, b: Tensor) -> None:
    left, right = a._layout.shape, b._layout.shape
    if not left or not right:
        raise RuntimeError(f"matmul: cannot multiply {left} by {right}. To scale by a number, use *.")
    inner = right[-2:][0]
    if left[-1] != inner:
        from ..inspection.names import name_of  # It is built on the ops.

        name = name_of(b)
        hint = f"\nThe right side is {name}; did an earlier layer get skipped, or a flatten?" if name else ""
        raise RuntimeError(f"matmul: cannot multiply {left} by {right}: {left[-1]} != {inner}.{hint}")
    check_same_dtype("matmul", a, b)
    if a.dtype is dtypes.bool_:
        raise RuntimeError("matmul is not defined for te.bool. Convert the tensors first, with .float().")


@op
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The last two dimensions are matrices, and those before them broadcast. A vector is a row or a column."""
    if not isinstance(input, Array) and hasattr(input, "_multiply"):  # A sparse matrix.
        return input._multiply(other)
    if not isinstance(other, Array) and hasattr(other, "_multiply"):
        return other.t()._multiply(input.t()).t()
    _check_sizes(input, other)
    left, right = input._layout.shape, other._layout.shape
    if len(right) == 1:
        return matmul(input, other.unsqueeze(1)).squeeze(-1)
    if len(left) == 1:
        return Matmul.apply(input.unsqueeze(0), other).squeeze(-2)
    if len(left) > 2 == len(right):  # One tall matrix is faster than a batch, and its gradient needs no sum.
        return Matmul.apply(input.reshape(prod(left[:-1]), left[-1]), other).view(*left[:-1], right[-1])
    return Matmul.apply(input, other)


def _check_ndims(op: str, a: Tensor, b: Tensor, ndims: tuple[int, int]) -> None:
    if (a.ndim, b.ndim) != ndims or a.shape[:-2] != b.shape[:-2]:
        raise RuntimeError(
            f"{op} takes a {ndims[0]}-d and a {ndims[1]}-d tensor and does not broadcast, but got shapes "
            f"{tuple(a.shape)} and {tuple(b.shape)}. matmul takes others."
        )


@op
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiplies two matrices: (m, k) and (k, n) give (m, n). For batches, see `matmul`."""
    _check_ndims("mm", input, mat2, (2, 2))
    return matmul(input, mat2)


@op
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiplies two batches of matrices pair by pair: (b, m, k) and (b, k, n) give (b, m, n)."""
    _check_ndims("bmm", input, mat2, (3, 3))
    return matmul(input, mat2)


@op
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """Multiplies a matrix of (m, k) by a vector of (k,), which gives (m,)."""
    _check_ndims("mv", input, vec, (2, 1))
    return matmul(input, vec)


@op
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """Multiplies two vectors of one length element by element, and adds up the products."""
    _check_ndims("dot", input, tensor, (1, 1))
    return matmul(input, tensor)


@op
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """Takes the dot product of two vectors, with the first conjugated. For real numbers it is `dot`."""
    return dot(input.conj(), other)


@op
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Multiplies every element of one vector by every one of another: y[i, j] = input[i] * vec2[j]."""
    _check_ndims("outer", input, vec2, (1, 1))
    return input.unsqueeze(1) * vec2


@op
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sums over the last `dims` dimensions of a and the first of b, or over two lists of dimensions."""
    dims = dims.tolist() if isinstance(dims, Array.result_class) else dims
    if isinstance(dims, int):
        check_not_negative("tensordot", dims=dims)
    left, right = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    left, right = axes(left, a.ndim), axes(right, b.ndim)
    a, b = a.movedim(left, range(-len(left), 0)), b.movedim(right, range(len(right)))
    sizes = broadcast("tensordot", [a.shape[a.ndim - len(left) :], b.shape[: len(right)]])
    a, b = a.expand(a.shape[: a.ndim - len(left)] + sizes), b.expand(sizes + tuple(b.shape[len(right) :]))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    return matmul(a.reshape(prod(rows), prod(sizes)), b.reshape(prod(sizes), prod(columns))).reshape(rows + columns)


@op
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Takes the dot product of every pair of vectors along the last dimensions: (m, k) and (n, k) give (m, n)."""
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"inner: shapes {tuple(input.shape)} and {tuple(other.shape)} must end in the same size.")
    return tensordot(input, other, ([-1], [-1]))


@op
def kron(input: Tensor, other: Tensor) -> Tensor:
    """Replaces each element of `input` with that multiple of all of `other`: (m, n) and (p, q) give (m * p, n * q)."""
    ndim = max(input.ndim, other.ndim)
    left, right = ((1,) * (ndim - x.ndim) + tuple(x.shape) for x in (input, other))
    blocks = input.reshape([n for size in left for n in (size, 1)]) * other.reshape(
        [n for size in right for n in (1, size)]
    )
    return blocks.reshape([m * n for m, n in zip(left, right)])


def _plus(input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """beta * input + alpha * product. With a beta of 0, not even a NaN in `input` counts."""
    input = input.expand(product.shape)
    kept = input * beta if beta else input.where(input.new_zeros((), dtype=dtypes.bool_), 0)
    return kept.add(product, alpha=alpha)


@op
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Computes beta * input + alpha * mat1 @ mat2, for matrices of (m, k) and (k, n)."""
    return _plus(input, mm(mat1, mat2), beta, alpha)


@op
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Computes beta * input + alpha * mat @ vec, for a matrix of (m, k) and a vector of (k,)."""
    return _plus(input, mv(mat, vec), beta, alpha)


@op
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Computes beta * input + alpha * outer(vec1, vec2), for vectors of (m,) and (n,)."""
    return _plus(input, outer(vec1, vec2), beta, alpha)


@op
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Computes beta * input + alpha * batch1 @ batch2, so (b, m, k) and (b, k, n) give (b, m, n)."""
    return _plus(input, bmm(batch1, batch2), beta, alpha)


@op
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Computes beta * input + alpha * the sum of batch1[i] @ batch2[i], so (b, m, k) and (b, k, n) give (m, n)."""
    return _plus(input, bmm(batch1, batch2).sum(0), beta, alpha)
