"""Linear algebra. NumPy or CuPy does the factorisations; the gradients are ours."""

from ..core.missing import missing_from
from . import norms as norms
from . import older as older
from .derived import (
    cond,
    cross,
    diagonal,
    lstsq,
    matmul,
    matrix_exp,
    matrix_power,
    matrix_rank,
    multi_dot,
    pinv,
    vecdot,
)
from .factorisations import cholesky, eigh, eigvalsh, qr, svd, svdvals
from .norms import matrix_norm, norm, vector_norm
from .solving import LinAlgError, det, inv, slogdet, solve, solve_triangular

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lstsq", "matmul",
    "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet",
    "solve", "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip
__getattr__ = missing_from(__name__)
