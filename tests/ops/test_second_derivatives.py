"""Second derivatives where inputs are zero or tied, which is where a shortcut in a rule shows.

The right value is a difference of gradients. Where the two sides disagree, the op has a kink, and is passed over.
"""

import random
import warnings
from functools import partial

import numpy as np
import pytest

import op_db
import tinygrad_edu as te
from oracle import cases, evaluate, flat, normal, torch

STEP = 1e-6
#: Their results are rounded or sparse, or their gradient is a convention: for vectors whose sign is free, for a
#: triangle that is not read, or at the singular values that tied inputs make equal or zero.
PASSED_OVER = ("half", "bfloat16", "float", "cfloat", "to", "to_sparse", "sparse.", "linalg.eig", "linalg.svd")
PASSED_OVER += ("linalg.matrix_norm", "linalg.norm", "norm.nuc")
PASSED_OVER += (
    "nn.functional.cosine_embedding_loss",
)  # Its samples ask for a gradient of labels that must be 1 or -1.
ENTRIES = {
    name: entry
    for name, entry in op_db.entries().items()
    if entry.supports_autograd
    and torch.float64 in entry.supported_dtypes("cpu")
    and not any(name.startswith(each) if "." in each else name == each for each in PASSED_OVER)
}


def joined(tensors):
    return np.concatenate([x.detach().numpy().ravel() for x in tensors])


def check(function, leaves, point, rng):
    """Returns whether the point was smooth enough to judge."""
    directions = [rng.normal(size=x.shape) for x in leaves]

    def gradient(step):
        for x, values, direction in zip(leaves, point, directions):
            x.detach().copy_(te.tensor(np.asarray(values + step * direction)))
        ys = [y for y in flat(function()) if getattr(y, "requires_grad", False)]
        loss = sum((y * te.tensor(normal(*y.shape, dtype=np.float64)) + 0.3 * y * y).sum().real for y in ys)
        return te.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True) if ys else leaves

    try:
        above, below, here = joined(gradient(STEP)), joined(gradient(-STEP)), gradient(0)
    except (RuntimeError, ValueError):  # Outside the op's domain.
        return False
    right, left = (above - joined(here)) / STEP, (joined(here) - below) / STEP
    if not (np.allclose(above, below, 1e-3, 1e-3) and np.allclose(right, left, 1e-3, 1e-3)):
        return False
    along = sum((each * te.tensor(np.asarray(direction))).sum() for each, direction in zip(here, directions))
    found = joined(te.autograd.grad(along, leaves, materialize_grads=True)) if along.requires_grad else 0 * right
    np.testing.assert_allclose(found, right, 1e-2, 1e-2)
    return True


@pytest.mark.slow
def test_pytorchs_samples_with_zeros_and_ties_planted_in_them():
    judged, wrong = set(), {}
    for name, entry in ENTRIES.items():
        torch.manual_seed(0)
        samples = list(entry.sample_inputs("cpu", torch.float64, requires_grad=True))
        rng = np.random.default_rng(0)
        for sample in random.Random(0).sample(samples, min(len(samples), 3)):
            for planted, share in (([0.0], 0.5), ([0.0], 1), ([1.0], 1), ([0.0, 1.0, -1.0], 1)):
                pairs = []
                try:
                    args, kwargs = op_db.converted(((sample.input, *sample.args), sample.kwargs), "cpu", pairs)
                except NotImplementedError:
                    continue
                leaves = [x for _, x in pairs]
                point = [
                    np.where(rng.random(x.shape) < share, rng.choice(planted, x.shape), x.tolist())
                    for x in leaves
                    if x.numel()
                ]
                if len(point) < len(leaves) or not leaves or kwargs.get("dropout_p"):
                    continue
                try:
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")
                        if check(partial(op_db.ours(entry), *args, **kwargs), leaves, point, rng):
                            judged.add(name)
                except AssertionError:
                    wrong[name] = planted, sample.summary()
    assert not wrong, "\n".join(f"{name}: {text}" for name, text in wrong.items())
    assert len(judged) > 280


@cases("""
    x[:3].cumprod(0)
    x.view(2, 2).cumprod(1).sin()
    x.prod()
    t.autograd.grad(x.cumprod(0).sum(), x, create_graph=True)[0]
    t.linalg.det(x.view(2, 2))
    t.linalg.det(t.stack([x[:3], x[1:], x[:3] + x[1:]]) + t.diag(x[:3]))
    x[2] ** x[0]
    x.sinc()
    F.huber_loss(x, x.flip(0) * 0)
    F.smooth_l1_loss(x, x.flip(0) * 0)
""")
def test_points_where_a_rule_has_a_special_case(line):
    x = te.zeros(4, dtype=te.float64, requires_grad=True)
    assert check(lambda: evaluate(te, line, x=x), [x], [np.array([0.0, 0.0, 3.0, 0.5])], np.random.default_rng(0))
