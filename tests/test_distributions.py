import numpy as np
import pytest

import tinygrad_edu as te
from oracle import assert_agrees, assert_both_refuse, cases, normal
from tinygrad_edu.distributions import Bernoulli, Categorical, Normal

ARRAYS = {"x": normal(2, 3), "y": normal(3), "i": np.array([[2, 0], [1, 1], [0, 2]])}


@cases("""
    d = D.Normal(x, y.exp()); d.log_prob(y), d.entropy(), d.mean, d.sample((4,)).shape
    d = D.Normal(0, 2); d.log_prob(x), d.sample().shape, D.kl_divergence(D.Normal(x, y.exp()), d)
    d = D.Categorical(logits=x); d.log_prob(i), d.entropy(), d.probs, d.sample((4, 5)).shape
    d = D.Categorical(y.exp()); d.log_prob(i), d.sample().shape, D.kl_divergence(D.Categorical(logits=x), d)
    D.Categorical(logits=y.detach().masked_fill(i[:, 0] == 0, -inf)).entropy()
    d = D.Bernoulli(logits=x); d.log_prob((y > 0).float()), d.entropy(), d.sample((4,)).shape
    d = D.Bernoulli(x.sigmoid()); d.log_prob((y > 0).float()), d.entropy()
""")
def test_values_and_gradients_match_pytorch(line):
    assert_agrees(f"D = t.distributions; {line}", **ARRAYS)


def test_draws_have_the_right_mean_and_only_rsample_a_gradient():
    p = te.tensor([[0.2, 0.8], [0.9, 0.1]], requires_grad=True)
    for law, mean in [(Normal(p, 0.5), p), (Bernoulli(p), p), (Categorical(p), p[:, 1])]:
        draws = law.sample((5000,))
        assert not draws.requires_grad and te.allclose(draws.float().mean(0), mean, atol=0.03)
    Normal(p, 0.5).rsample((3,)).sum().backward()
    assert p.grad.tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("line", ["Normal(x, y)", "Categorical(x)", "Categorical()", "Bernoulli(1.5)"])
def test_impossible_parameters_are_errors(line):
    assert_both_refuse(f"t.distributions.{line}", **ARRAYS)
