import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.nn import explicit


def network(layers):
    return layers.Sequential(layers.Linear(3, 5), layers.ReLU(), layers.Linear(5, 2, bias=False), layers.Sigmoid())


@pytest.mark.parametrize("batch", [(), (4,), (2, 4)])
def test_written_out_gradients_equal_autograds_and_add_up(batch, device):
    by_hand, taped, loss = network(explicit).to(device), network(nn).to(device), explicit.MSE()
    taped.load_state_dict(by_hand.state_dict())
    for _ in range(2):
        x, target = te.randn(*batch, 3, device=device, requires_grad=True), te.rand(*batch, 2, device=device)
        expected = nn.MSELoss()(taped(x), target)
        expected.backward()
        assert te.allclose(loss(by_hand(x), target), expected)
        assert te.allclose(by_hand.backward(loss.backward()), x.grad, atol=1e-6)
        for ours, theirs in zip(by_hand.parameters(), taped.parameters(), strict=True):
            assert te.allclose(ours.grad, theirs.grad, atol=1e-6)


def test_nothing_is_recorded_and_the_cache_is_visible():
    model, x = network(explicit), te.randn(4, 3)
    assert model(x).grad_fn is None
    assert model[0].cache["x"] is x and model[1].cache["positive"].dtype is te.bool


def test_a_slice_of_a_network_still_has_its_backward():
    front = network(explicit)[:2]
    assert front.backward(front(te.ones(4, 3))).shape == (4, 3)


def test_mistakes_are_explained():
    with pytest.raises(RuntimeError, match="Call the layer first"):
        explicit.ReLU().backward(te.ones(1))
    with pytest.raises(ValueError, match="used twice"):
        explicit.Sequential(*[explicit.ReLU()] * 2)(te.ones(1))
    with pytest.raises(ValueError, match="must be equal"):
        explicit.MSE()(te.ones(3, 1), te.ones(3))
