"""What only a real GPU can show."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.core import dispatch
from tinygrad_edu.nn import functional as F
from tinygrad_edu.training import models

pytestmark = pytest.mark.gpu


def test_indexing_is_right_past_two_to_the_31():
    if dispatch.load("cuda").library.cuda.Device().mem_info[0] < 24 * 2**30:
        pytest.skip("It takes 24 GB of the GPU's memory")
    rows, columns = 2**21 + 8, 1024
    x = te.zeros(rows, columns, dtype=te.half, device="cuda")
    x[-1] = 2
    x[-3, 5] = 7
    x += 1
    assert x.numel() > 2**31 and x.flatten()[[0, 2**31, -1]].tolist() == [1, 1, 3]
    assert x.amax(1)[-4:].tolist() == [1, 8, 1, 3] and x.amax().item() == x.amax(0)[5].item() == 8
    assert F.embedding(te.tensor([rows - 3], device="cuda"), x)[0, 4:7].tolist() == [1, 8, 1]
    ones = te.ones(columns, 8, dtype=te.half, device="cuda")
    for rung in ("fitted_tiles", "async_copies"):
        with te.use_rung(f"cuda/{rung}"):
            assert (x @ ones)[-4:, 7].tolist() == [1024, 1031, 1024, 3072]
    assert (x[:, :8] @ ones.T)[-3:, -1].tolist() == [15, 8, 24]  # Now the result is the large one.
    assert F.conv2d(x[None, None], ones[None, None, :2, :2], stride=(1, 4))[0, 0, -3:, 1].tolist() == [11, 11, 8]


@pytest.mark.parametrize("wrap", [lambda f: f, te.compile], ids=["eager", "compiled"])
def test_a_stray_index_or_label_raises_and_the_gpu_goes_on(wrap):
    table = te.eye(3, device="cuda")
    loss = wrap(lambda index, labels: F.cross_entropy(F.embedding(index, table), labels))
    good, bad = te.tensor([0, 2], device="cuda"), te.tensor([0, 10**9], device="cuda")
    expected = [loss(good, good).item() for _ in range(3)][-1]
    for arguments, words in (((bad, good), "out of range"), ((good, bad), "not among the 3 classes")):
        with pytest.raises(IndexError, match=words):
            loss(*arguments)
        assert loss(good, good).item() == expected == pytest.approx(np.log(2 + np.e) - 1)


def test_running_out_of_memory_names_who_holds_it():
    hoard = te.zeros(2**28, device="cuda")
    with pytest.raises(MemoryError, match=r"(?s)Out of memory on cuda.*hoard = te.zeros.*smaller batch"):
        te.zeros(2**40, device="cuda")
    assert (hoard[:3] + 1).tolist() == [1, 1, 1]


@pytest.mark.parametrize("wrap", [lambda f: f, te.compile], ids=["eager", "compiled"])
def test_a_step_of_the_sales_network_copies_nothing_to_the_host(monkeypatch, wrap):
    model, x = models.mlp(40, 128, 64, 1).cuda(), te.randn(512, 40, device="cuda")
    optimizer = te.optim.AdamW(model.parameters(), 3e-3)

    @wrap
    def step():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), x[:, :1].abs())
        loss.backward()
        te.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    losses = [step() for _ in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(dispatch.load("cuda"), "download", lambda x: pytest.fail("A step read from the GPU."))
        losses += [step() for _ in range(100)]
    assert losses[-1].item() < losses[0].item() / 20


def test_attention_never_stores_the_scores():
    q = te.randn(8192, 16, device="cuda", requires_grad=True)
    with te.Pool("cuda") as pool:
        F.scaled_dot_product_attention(q, q, q, dropout_p=0.1, is_causal=True).sum().backward()
    assert pool.stats().peak_bytes < 8192**2 / 8 and q.grad.isfinite().all()
