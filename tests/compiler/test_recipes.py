"""Every op does the same from its recipe as from its Python: on PyTorch's samples, with other values each time."""

import warnings

import numpy as np
import pytest

import op_db
import tinygrad_edu as te
from oracle import flat, torch
from tinygrad_edu.compiler.tracing.tape import Tape
from tinygrad_edu.core.primitives import whole_storage
from tinygrad_edu.training import models

ENTRIES = {name: entry for name, entry in op_db.entries().items() if "sparse" not in name}
SAMPLES = 6  # Of each op, at least.
pytestmark = pytest.mark.usefixtures("replay_on_numpy")


def observed(function, sample, call):
    leaves = []
    args, kwargs = op_db.converted(((sample.input, *sample.args), sample.kwargs), "cpu", leaves)
    for _, x in leaves:
        whole_storage(x).mul_(1 - call / 64)
    te.manual_seed(call)
    results = function(args, kwargs)
    tensors = [x for x in flat(args) if te.is_tensor(x)]
    facts = [
        (y.shape, y.stride(), y.dtype, repr(y.grad_fn), [y._storage is x._storage for x in tensors]) for y in results
    ]
    return facts, [y.detach() for y in results] + [x.grad for _, x in leaves if x.grad is not None]


@pytest.mark.parametrize("name", ENTRIES)
def test_an_op_and_its_gradient(name):
    entry = ENTRIES[name]

    def step(args, kwargs):
        results = [y for y in flat(op_db.ours(entry)(*args, **kwargs)) if te.is_tensor(y)]
        if tracked := [y for y in results if y.requires_grad]:
            te.autograd.backward(tracked, [te.rand(y.shape).to(y.dtype) for y in tracked])
        return results

    torch.manual_seed(0)
    compiled = te.compile(step)  # One for all samples, so that a recipe which fits too many shows.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(entry.sample_inputs("cpu", torch.float32, requires_grad=entry.supports_autograd))
        for sample in samples[:: max(1, len(samples) // SAMPLES)]:
            for call in range(3):
                try:
                    wanted = observed(step, sample, call)
                except NotImplementedError:
                    break
                found = observed(compiled, sample, call)
                assert found[0] == wanted[0], sample.summary()
                for ours, theirs in zip(found[1], wanted[1], strict=True):
                    ours, theirs = (x.to(te.complex128).numpy() for x in (ours, theirs))
                    np.testing.assert_allclose(ours, theirs, 1e-3, 1e-4, err_msg=sample.summary())


@pytest.mark.parametrize("name", ["mlp", "cnn", "gpt"])
def test_no_python_of_the_ops_runs_in_a_steady_step(name, monkeypatch):

    model, x = {
        "mlp": lambda: (models.mlp(8, 8, 10), te.ones(2, 8)),
        "cnn": lambda: (models.cnn(), te.ones(2, 1, 28, 28)),
        "gpt": lambda: (models.GPT(10, 4, 8, 2, 2), te.ones(2, 4, dtype=te.int64)),
    }[name]()
    optimizer, noted, note = te.optim.AdamW(model.parameters()), [], Tape._note
    schedule = te.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    @te.compile
    def step(x):
        optimizer.zero_grad()
        logits = model(x).flatten(0, -2)
        te.nn.functional.cross_entropy(logits, te.zeros(len(logits), dtype=te.int64)).backward()
        optimizer.step(), schedule.step()

    monkeypatch.setattr(Tape, "_note", lambda tape, *args: noted.append(args[0]) or note(tape, *args))
    step(x), step(x), step(x)
    assert len(noted) > 50
    noted.clear()
    step(x)
    assert noted == []
