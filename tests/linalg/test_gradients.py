"""Linear algebra and Fourier transforms on real and complex numbers: values from PyTorch, gradients by differences."""

import pytest

import tinygrad_edu as te
from oracle import assert_agrees, assert_both_refuse, cases, evaluate, normal, tensors

#: Results that do not depend on the free signs of eigenvectors and singular vectors.
TABLE = cases("""
    t.linalg.solve(a, b), t.linalg.solve(a, b[:, 0]), t.linalg.solve(a, b.T, left=False)
    t.linalg.solve_triangular(a, b, upper=True), t.linalg.inv(a)
    t.linalg.det(a), *t.linalg.slogdet(a)
    t.linalg.cholesky(a @ a.mH), t.linalg.cholesky(a @ a.mH, upper=True)
    *t.linalg.qr(b), *t.linalg.qr(b.T)
    w, v = t.linalg.eigh(a + a.mH); w, v * w.exp() @ v.mH
    u, s, vh = t.linalg.svd(b, False); s, u @ vh
    u, s, vh = t.linalg.svd(b.T, False); s, u @ vh
    t.linalg.pinv(b), t.linalg.lstsq(b, a).solution
    t.linalg.matrix_power(a, -2), t.linalg.matrix_exp(a)
    t.linalg.norm(b), t.linalg.vector_norm(b, 3, 0), t.linalg.matrix_norm(b, "nuc"), t.linalg.norm(b, inf)
    t.linalg.cross(a, a.T), t.linalg.vecdot(a, a.T), t.linalg.multi_dot([a, a, b])
    t.fft.fft(b, 3), t.fft.ifft(b, dim=0, norm="ortho"), t.fft.fftshift(t.fft.fft2(b))
    t.fft.rfft(a.real), t.fft.irfft(a), t.fft.irfft(a, 5), t.fft.hfft(a), t.fft.ihfft(a.real), t.fft.irfft2(a)
    b.abs(), b.sgn(), b.conj() * b.exp(), b.tanh() / b, b ** 3, (b * b.conj()).sqrt(), b.var(0), b.cumprod(0)
    t.polar(b.abs(), b.real).angle(), t.view_as_real(b * 1j), t.einsum("ij,jk,ik->k", a, b, b)
""")


def arrays(dtype):
    return {"a": normal(3, 3, dtype=dtype), "b": normal(3, 2, dtype=dtype)}


@TABLE
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_values_and_gradients_match_pytorch(line, dtype):
    assert_agrees(line, **arrays(dtype))


@TABLE
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("check", [te.autograd.gradcheck, te.autograd.gradgradcheck])
def test_first_and_second_derivatives_match_finite_differences(line, dtype, check):
    assert check(lambda a, b: evaluate(te, line, a=a, b=b), list(tensors(te, arrays(dtype)).values()))


@cases("""
    t.linalg.solve(a, b), t.linalg.det(a), t.linalg.cholesky(a @ a.T)
    t.linalg.svdvals(b), t.linalg.eigvalsh(a + a.T), t.linalg.qr(b).R.abs()
    t.fft.irfft(t.fft.rfft(a) * 2j, 3)
""")
def test_every_backend_factorises_and_transforms(line, device):
    assert_agrees(line, device, **arrays("float32"))


def test_the_zeroth_power_of_a_complex_matrix_is_the_identity():
    assert_agrees("t.linalg.matrix_power(a, 0)", **arrays("complex64"))


def test_a_singular_matrix_has_a_determinants_gradient_but_no_inverse(device):
    a = te.tensor([[1.0, 2.0], [2.0, 4.0]], device=device, requires_grad=True)
    te.linalg.det(a).backward()
    assert te.allclose(a.grad.cpu(), te.tensor([[4.0, -2.0], [-2.0, 1.0]]), atol=1e-5)
    with pytest.raises(te.linalg.LinAlgError, match="pinv"):
        te.linalg.inv(a)


@cases("""
    t.linalg.inv(b)
    t.linalg.det(a.long())
    t.linalg.cholesky(-a @ a.T)
    t.linalg.solve(a, b.T)
    t.linalg.svd(a * nan)
    t.fft.fft(a, 0)
    t.fft.rfft(a * 1j)
""")
def test_misuse_raises_the_kind_of_error_that_pytorch_does(line):
    assert_both_refuse(line, **arrays("float32"))
