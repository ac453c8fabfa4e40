"""Triangles and diagonals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core import dtypes
from ..core.layout import as_int, as_ints, axes, checked_shape
from .calling import op
from .creation import ones, positions
from .joining import cat
from .pointwise import formula
from .views import atleast_2d, diagonal_of, put_back

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["block_diag", "diag", "diag_embed", "diagflat", "trace", "tril", "tril_indices", "triu", "triu_indices"]


def check_matrices(op: str, x: Tensor, *, square: bool = False) -> None:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise RuntimeError(f"{op} needs {kind} or a batch of them, not shape {tuple(x.shape)}.")


_ABOVE = formula("above", lambda do, row, column, diagonal: column - row > diagonal)


def _within(x: Tensor, diagonal: int) -> int:
    return max(-x.shape[-2], min(as_int(diagonal), x.shape[-1]))


@op
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeroes what lies above a diagonal."""
    check_matrices("tril", input)
    return input.masked_fill(
        _ABOVE(positions(input, -2, True), positions(input, -1, True), _within(input, diagonal)), 0
    )


@op
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeroes what lies below a diagonal."""
    check_matrices("triu", input)
    return input.masked_fill(
        _ABOVE(positions(input, -1, True), positions(input, -2, True), -_within(input, diagonal)), 0
    )


def _all_true(rows: int, columns: int, device: Any) -> Tensor:
    return ones((), dtype=dtypes.bool_, device=device).expand(checked_shape(as_ints([rows, columns])))


@op
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = int, device: Any = None) -> Tensor:
    """Lists the places that `tril` keeps in a matrix of (row, col), as (2, count): their rows, and their columns."""
    return tril(_all_true(row, col, device), offset).nonzero().T.to(dtype)


@op
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = int, device: Any = None) -> Tensor:
    """Lists the places that `triu` keeps in a matrix of (row, col), as (2, count): their rows, and their columns."""
    return triu(_all_true(row, col, device), offset).nonzero().T.to(dtype)


@op
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices that have the last dimension of `input` on a diagonal."""
    shape = list(input.shape[:-1])
    for dim in sorted(axes((dim1, dim2), input.ndim + 1)):
        shape.insert(dim, input.shape[-1] + abs(offset))
    return put_back(input, diagonal_of(offset, dim1, dim2), shape)


@op
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A vector becomes a diagonal matrix, and a matrix its diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(
            f"diag takes a vector or a matrix, not shape {tuple(input.shape)}. See diag_embed and diagonal."
        )
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@op
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """Makes a square matrix with the flattened input on a diagonal, `offset` above the main one, and 0 elsewhere."""
    return diag_embed(input.flatten(), offset)


@op
def trace(input: Tensor) -> Tensor:
    """Adds up the main diagonal of a matrix."""
    if input.ndim != 2:
        raise RuntimeError(f"trace takes a matrix, not shape {tuple(input.shape)}.")
    return input.diagonal().sum()


@op
def block_diag(*tensors: Tensor) -> Tensor:
    """Lays matrices corner to corner down the diagonal of a larger one, which is 0 elsewhere."""
    blocks = atleast_2d(tensors)
    rows, before, width = [], 0, sum(block.shape[1] for block in blocks)
    for block in blocks:
        height, after = len(block), width - before - block.shape[1]
        rows.append(cat([block.new_zeros(height, before), block, block.new_zeros(height, after)], 1))
        before += block.shape[1]
    return cat(rows)
