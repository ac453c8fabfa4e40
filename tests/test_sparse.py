import numpy as np
import pytest

import tinygrad_edu as te
from oracle import assert_agrees, cases, normal

PLACES = np.array([[2, 0, 2, 0], [1, 3, 1, 0]])  # Out of order, one place twice, and an empty row.
ARRAYS = {"i": PLACES, "v": normal(4), "x": normal(4, 2)}


@cases("""
    s.to_dense(), s.t().to_dense(), s.shape, s._nnz(), s.is_sparse
    t.sparse.mm(s, x), s @ x, t.mm(s, x), t.spmm(s, x), x[:3].T @ s
    c = s.coalesce(); c.indices(), c.values()
    c = s.detach().to_sparse_csr(); c.crow_indices(), c.col_indices(), c.values(), c @ x, c @ x[:, 0]
    t.sparse_csr_tensor([0, 1, 1, 3], [2, 0, 3], v.detach()[:3]) @ x
    c = x.detach().relu().to_sparse(); c.indices(), c.values()
    (x.detach().T * 0).to_sparse() @ x
""")
def test_values_and_gradients_match_pytorch(line):
    assert_agrees(f"s = t.sparse_coo_tensor(i, v, (3, 4)); {line}", **ARRAYS)


def test_every_backend_multiplies(device):
    assert_agrees("t.sparse.mm(t.sparse_coo_tensor(i, v), x)", device, **ARRAYS)


@pytest.mark.parametrize("dtype", [te.float64, te.complex128])
def test_gradients_match_finite_differences(dtype):
    inputs = [te.randn(shape, dtype=dtype, requires_grad=True) for shape in [(4,), (4, 2)]]
    assert te.autograd.gradcheck(lambda v, x: te.sparse_coo_tensor(PLACES, v).to_sparse_csr() @ x, inputs)


def test_what_cannot_work_says_why():
    matrix = te.eye(2).to_sparse()
    with pytest.raises(IndexError, match="within its shape"):
        te.sparse_coo_tensor([[5], [0]], [1.0], (2, 2))
    with pytest.raises(RuntimeError, match="cannot multiply"):
        matrix @ te.ones(3, 2)
    for unsupported in (lambda: matrix @ matrix, lambda: matrix.sum()):
        with pytest.raises((NotImplementedError, AttributeError, TypeError), match="to_dense"):
            unsupported()
