import numpy as np
import pytest
from scipy import stats

import tinygrad_edu as te
from oracle import assert_agrees, cases, evaluate, torch


@cases("""
    uniform_(w, -1, 3)
    normal_(w, 1, 2)
    trunc_normal_(w, 0.5, 1, -1, 1)
    trunc_normal_(w, std=0.02)
    xavier_uniform_(w, 2)
    xavier_normal_(w)
    kaiming_uniform_(w, 5**0.5)
    kaiming_normal_(w, mode="fan_out", nonlinearity="relu")
    orthogonal_(w, 2)
""")
def test_random_fills_have_pytorchs_distribution(line):
    torch.manual_seed(0)
    source = f"w = nn.Parameter(t.zeros(40, 100, 3)); assert nn.init.{line} is w; w.detach().flatten().numpy()"
    assert stats.ks_2samp(evaluate(te, source), evaluate(torch, source)).pvalue > 1e-3


@cases("""
    nn.init.constant_(w, 2)
    nn.init.zeros_(w[0]), w
    nn.init.ones_(w)
    nn.init.eye_(w)
    [nn.init.calculate_gain(name) for name in ("linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu")]
""")
def test_fixed_fills_and_gains(line):
    assert_agrees(line, w=np.full((2, 3), 5.0))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_weights_keep_lengths(shape):
    weight = te.nn.init.orthogonal_(te.empty(shape))
    np.testing.assert_allclose(np.linalg.svd(weight).S, 1, atol=1e-5)
