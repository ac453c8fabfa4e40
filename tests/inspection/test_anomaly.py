import re

import pytest

import tinygrad_edu as te

F = te.nn.functional


def nan_in_the_loss_only(x):
    shifted = x - 5
    logs = shifted.log()
    return (logs + 1).sum()


def nan_far_upstream(x):
    roots = (x - 5).sqrt()
    return (roots + 1).tanh().nan_to_num().mean()


def steep_at_zero(x):
    length = (x * 0).square().sum().sqrt()
    return length + 1


def in_the_branch_not_taken(x):
    ratios = x / (x * 0)
    return te.where(x > 9, ratios, x).sum()


def in_the_data(x):
    data = te.full((3,), te.nan, device=x.device)
    product = x[:3] * data
    return product.sum()


CASES = {
    nan_in_the_loss_only: r"loss holds NaN.*forward pass, log .*logs = shifted.log\(\)",
    nan_far_upstream: r"forward pass, sqrt .*roots = ",
    steep_at_zero: r"gradient of sqrt .*length = .*infinity.*derivative is not finite",
    in_the_branch_not_taken: r"forward pass, div .*ratios = .*an infinity",
    in_the_data: r"mul .*product = .* was given a tensor that holds NaN",
}


@pytest.mark.parametrize("size", [3, 1000], ids=["kept", "freed"])
@pytest.mark.parametrize("make", CASES)
def test_the_stepper_stops_at_the_first_nan_and_names_the_forward_line(device, make, size):
    x = te.ones(size, requires_grad=True, device=device)
    stepper = te.BackwardStepper(make(x))
    stepper.break_on_nan()
    assert re.search(CASES[make], stepper.run().anomaly)
    assert stepper.run().anomaly is None or stepper.done


@pytest.mark.parametrize("make", CASES)
def test_detect_anomaly_raises_the_same(make):
    with pytest.raises(RuntimeError, match=CASES[make]), te.autograd.detect_anomaly():
        make(te.ones(1000, requires_grad=True)).backward()
    make(te.ones(1000, requires_grad=True)).backward()


def test_a_mask_of_minus_infinity_is_no_anomaly():
    q = te.randn(1, 4, 3, requires_grad=True)
    with te.autograd.set_detect_anomaly(True):
        weights = (q @ q.mT).masked_fill(te.ones(4, 4).tril() == 0, -te.inf).softmax(-1)
        (weights @ q + F.scaled_dot_product_attention(q, q, q, te.zeros(4, 4).bool())).sum().backward()
    assert q.grad.isfinite().all()
