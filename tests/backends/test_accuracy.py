"""What the `simd` backend promises about its numbers."""

import numpy as np
import pytest
import scipy.special

import tinygrad_edu as te
from tinygrad_edu.core import dispatch
from tinygrad_edu.training import models
from tinygrad_edu_kernels.cpu import driver, elementary

F = te.nn.functional
EXACT = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "erf": scipy.special.erf}


@pytest.fixture(autouse=True)
def on_simd(monkeypatch):
    monkeypatch.setattr(driver, "_threads", driver.threads())
    with te.use_backend("simd"):
        yield


@pytest.mark.parametrize("name", elementary.ERROR_IN_ULP)
def test_an_elementary_function_keeps_its_stated_error_over_all_floats(name):
    edges = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, 88.72, 88.73, -87.4, -103.9, 1e-45], np.float32)
    x = np.concatenate([np.arange(0, 2**32, 1021).astype(np.uint32).view(np.float32), edges])
    found = getattr(te.from_numpy(x), name)().numpy()
    with np.errstate(all="ignore"):
        exact = EXACT[name](x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(found[finite]), np.signbit(rounded[finite]))
    errors = np.abs(found[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= elementary.ERROR_IN_ULP[name]


def test_a_hundred_million_elements_add_up_to_the_last_bit():
    row = te.rand(10**4)
    wanted, x = row.numpy().sum(dtype=np.float64) * 10**4, row.repeat(10**4)
    assert x.sum().item() == pytest.approx(wanted, rel=2**-23)
    assert x.view(-1, 2).sum(0).sum().item() == pytest.approx(wanted, rel=2**-22)
    assert (x @ x).item() == pytest.approx((row.numpy().astype(np.float64) ** 2).sum() * 10**4, rel=1e-6)


@pytest.mark.parametrize("shape", [(2**20,), (2**20 + 1,), (6, 3**11), (1024, 1030)])
def test_a_large_total_is_right_and_the_same_on_any_number_of_threads(shape):
    x = te.randn(shape)[..., :-2]
    compiled, found = te.compile(lambda x: (x * x).sum()), []
    for threads in (2, 1):
        te.set_num_threads(threads)
        found.append([each.item() for each in (x.sum(), x.max(), (x > 0).sum(), *map(compiled, [x] * 3))])
    wide = x.numpy().astype(np.float64)
    assert found[0][:3] == found[1][:3] and found[0][-1] == found[1][-1]
    assert found[0] == pytest.approx([wide.sum(), wide.max(), (wide > 0).sum(), *[(wide**2).sum()] * 3], rel=2e-7)


LAYERS = {
    "gelu": F.gelu,
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:], x[0, 0, 0], x[0, 0, 1]),
    "batch_norm": lambda x: F.batch_norm(x, None, None, x[0, :, 0, 0], x[0, :, 0, 1], training=True),
    "max_pool2d": lambda x: F.max_pool2d(x, 2),
    "cross_entropy": lambda x: F.cross_entropy(x, x[:, 0].gt(0).long(), reduction="none"),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_large_layer_agrees_with_the_reference_even_on_nan_and_infinity(name):
    """At this size, short loops get kernels of their own, and sums are fused with what they add up."""
    x = te.randn(36, 6, 28, 22)
    x[1, 1, 3, 4], x[2, 2, 5, 6], x[3, 2, 27, 21] = te.nan, te.inf, -te.inf
    x.requires_grad_()

    def results():
        y = LAYERS[name](x)
        return y.detach().numpy(), te.autograd.grad(y, x, te.arange(y.numel()).view(y.shape) % 7 / 7)[0].numpy()

    with te.use_backend("numpy"):
        wanted = results()
    for found, right in zip(results(), wanted):
        assert np.isfinite(right).any() and not np.isfinite(wanted[0]).all()
        np.testing.assert_allclose(found, right, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["cnn", "gpt"])
def test_training_gives_the_same_bits_on_any_number_of_threads_and_again(name):
    def weights_after_training(threads):
        te.set_num_threads(threads)
        te.manual_seed(0)
        model = models.cnn() if name == "cnn" else models.GPT(65, layers=1)
        x = te.randn(24, 1, 28, 28) if name == "cnn" else te.randint(65, (12, 64))
        optimizer = te.optim.AdamW(model.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            logits = model(x).flatten(0, -2)
            F.cross_entropy(logits, te.randint(10, (len(logits),))).backward()
            optimizer.step()
        return b"".join(weight.detach().numpy().tobytes() for weight in model.parameters())

    assert weights_after_training(2) == weights_after_training(1) == weights_after_training(2)


def test_the_number_of_threads_can_be_set_up_to_the_cores():
    cores = te.get_num_threads()
    te.set_num_threads(1)
    assert te.get_num_threads() == 1
    te.set_num_threads(cores + 1000)
    assert te.get_num_threads() == cores
    for wrong in (0, -1, 1.5, "2", True):
        with pytest.raises(ValueError, match="whole number from 1 up"):
            te.set_num_threads(wrong)


def test_memory_is_recycled_only_when_numpy_too_has_let_go():
    x = te.full((12345,), 1.0)
    address, view = x.numpy().ctypes.data, x.numpy()[5:][::2]
    del x
    y = te.full((12345,), 2.0)
    assert address % 64 == 0 and y.numpy().ctypes.data != address and (view == 1).all()
    del view
    assert te.full((12345,), 3.0).numpy().ctypes.data == address


def test_unused_memory_goes_back_to_the_system(monkeypatch):
    monkeypatch.setattr("tinygrad_edu.backends.recycling.MOST_IDLE", 2**22)
    for size in range(200_000, 200_050):
        te.empty(size)
    assert 0 < dispatch.load("simd").recycler.idle_bytes() < 2**22 + 2**20
