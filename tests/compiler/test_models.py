"""The three reference models, whole, on our own kernels."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.training.models import GPT, cnn, mlp

#: PyTorch 2.13's peak for activations and gradients, in bytes. `tinygrad-edu bench arena` measures it.
PYTORCH_PEAK = {"cnn": 61e6, "gpt": 27.5e6}


def workload(name, where="cpu", batch=None):
    te.manual_seed(0)
    model = {"mlp": lambda: mlp(784, 256, 10), "cnn": cnn, "gpt": lambda: GPT(65)}[name]().to(where)
    optimizer = te.optim.AdamW(model.parameters(), 1e-4)
    count = batch or (12 if name == "gpt" else 128)

    def data():
        if name == "gpt":
            return te.randint(65, (count, 64), device=where), te.randint(65, (count, 64), device=where)
        shape = (784,) if name == "mlp" else (1, 28, 28)
        return te.randn(count, *shape, device=where), te.randint(10, (count,), device=where)

    def step(x, y):
        optimizer.zero_grad()
        loss = te.nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step, data


@pytest.mark.parametrize(("name", "batch"), [("mlp", 128), ("cnn", 8), ("gpt", 2)])
def test_a_hundred_steps_follow_eager(where, name, batch):
    losses = []
    for wrap in (lambda f: f, te.compile):
        step, data = workload(name, where, batch)
        step = wrap(step)
        losses.append([step(*data()).item() for _ in range(100)])
    np.testing.assert_allclose(losses[1], losses[0], rtol=2e-3 if name == "cnn" else 1e-4)
    assert step.layout()


@pytest.mark.parametrize(
    ("name", "recompute"), [("mlp", False), ("cnn", False), ("cnn", True), ("gpt", False), ("gpt", True)]
)
def test_the_arena_is_tight_and_smaller_than_pytorchs_peak(replay_on_numpy, monkeypatch, name, recompute):
    monkeypatch.setattr(te.core.dispatch.load("numpy"), "multiplies_views", True)  # As simd does.
    step, data = workload(name)
    step = te.compile(step, recompute=recompute)
    for _ in range(3):
        step(*data())
    layout = step.layout()
    assert layout.lower_bound_bytes <= layout.peak_bytes <= 1.05 * layout.lower_bound_bytes
    assert layout.peak_bytes <= PYTORCH_PEAK.get(name, np.inf) * (0.7 if recompute else 1)


def test_replays_allocate_no_tensor_memory_and_the_layout_is_the_same_each_time():
    layouts = []
    for _ in range(2):
        step, data = workload("mlp")
        step, (x, y) = te.compile(step), data()
        for _ in range(5):
            step(x, y)
        layouts.append(step.layout())
    assert layouts[0] == layouts[1]

    def numpys_blocks():
        return len(
            tracemalloc.take_snapshot()
            .filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
            .traces
        )

    tracemalloc.start()
    try:
        for _ in range(1000):
            before = tracemalloc.get_traced_memory()[0]
            tracemalloc.reset_peak()
            step(x, y)
            assert tracemalloc.get_traced_memory()[1] - before < 50_000  # Python's objects. A layer has 131,072.
        assert numpys_blocks() == 1  # The last bias's gradient, which the graph keeps since it is tiny.
        kept = x * 2
        assert numpys_blocks() == 2 and kept.numel()  # The count does see a tensor.
    finally:
        tracemalloc.stop()
