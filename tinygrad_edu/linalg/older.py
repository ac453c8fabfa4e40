"""`te.norm` and `te.cross`. PyTorch had them before it had `linalg`, whose namesakes have other defaults."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.dtypes import DType
from ..ops.calling import op
from ..ops.reductions import Dims
from . import derived
from .norms import matrix_norm, vector_norm

if TYPE_CHECKING:
    from .._tensor import Tensor


@op
def norm(input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    """Computes sum(|x|**p)**(1 / p) over any dimensions, and by default the Euclidean length of all elements.

    With p="nuc" it is the sum of a matrix's singular values.
    """
    if p == "nuc":
        return matrix_norm(input, p, (-2, -1) if dim is None else dim, keepdim, dtype=dtype)
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@op
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Takes cross products as `linalg.cross` does, but by default along the first dimension of size 3, not the last."""
    return derived.cross(input, other, dim if dim is not None else input.shape.index(3) if 3 in input.shape else -1)
