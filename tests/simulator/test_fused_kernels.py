"""Attention, reductions, an embedding's gradient and whole graphs, on a GPU and in the simulator."""

import numpy as np
import pytest

import tinygrad_edu as te
from simulated import T4
from tinygrad_edu import nn
from tinygrad_edu.backends.cuda import backend as backend_module
from tinygrad_edu.backends.cuda import graph
from tinygrad_edu.nn import functional as F
from tinygrad_edu_kernels.cuda import Launch


def attend(values, device, dtype, twice=False, **options):
    te.manual_seed(3)
    *inputs, dy = (te.tensor(x, dtype=dtype, device=device, requires_grad=True) for x in values)
    if "attn_mask" in options:
        options["attn_mask"] = te.tensor(options["attn_mask"], device=device)
    y = F.scaled_dot_product_attention(*inputs, **options)
    grads = te.autograd.grad(y, inputs, dy, create_graph=twice)
    grads = te.autograd.grad(grads[0].square().sum(), inputs) if twice else grads
    return [x.numpy(force=True).astype(float) for x in (y, *grads)]


SEEN = np.random.default_rng(0).random((19, 37)) < np.linspace(0, 1, 19)[:, None]  # The first query sees nothing.
ATTENTIONS = {
    "causal": ("float32", (2, 2, 40, 16), (2, 2, 40, 16), {"is_causal": True}),
    "masked, odd, with dropout": ("float32", (2, 19, 5), (1, 37, 5), {"attn_mask": SEEN, "dropout_p": 0.3}),
    "on tensor cores": ("bfloat16", (1, 2, 70, 24), (1, 2, 76, 24), {"is_causal": True, "dropout_p": 0.25}),
    "on a T4": ("float16", (21, 16), (18, 16), {"scale": 0.4}),
}


@pytest.mark.parametrize("case", ATTENTIONS)
def test_tiled_attention_equals_the_ops_that_it_stands_for(engine, monkeypatch, normal, case):
    (backend, device), (name, queries, keys, options) = engine, ATTENTIONS[case]
    monkeypatch.setattr(
        backend, "chip", {"on a T4": T4, "on tensor cores": backend.chip._replace(processors=1)}.get(case, backend.chip)
    )
    values = [(8 * normal(*shape)).round() / 8 for shape in (queries, keys, keys, queries)]
    found = attend(values, device, getattr(te, name), **options)
    assert {"attention", "attention_backward"} <= set(backend.launched)
    with te.use_backend("numpy"):
        for ours, exact in zip(found, attend(values, "cpu", te.float64, **options)):
            limit = max(2 * te.finfo(getattr(te, name)).eps, 2e-6) * np.abs(exact).max()
            np.testing.assert_allclose(ours, exact, 0, limit)


def test_tiled_attention_has_a_second_derivative(engine, monkeypatch, normal):
    backend, device = engine
    monkeypatch.setattr(backend, "rung", "coalesced")  # Quicker to compile.
    values, options = normal(4, 2, 19, 5), {"attn_mask": SEEN[:, :19], "dropout_p": 0.3}
    found = attend(values, device, te.float32, True, **options)
    with te.use_backend("numpy"):
        for ours, exact in zip(found, attend(values, "cpu", te.float64, True, **options)):
            np.testing.assert_allclose(ours, exact, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("shape", "dims", "launches"), [((3, 40004), (1,), 2), ((9001, 33), (0,), 2), ((70, 2), (1,), 1)]
)
def test_a_long_reduction_is_cut_into_parts(engine, normal, shape, dims, launches):
    (backend, device), values = engine, normal(*shape)
    found = te.tensor(values, device=device).sum(dims).numpy(force=True)
    np.testing.assert_allclose(found, values.sum(dims, float), 1e-7)
    assert backend.launched == ["reduce"] * launches


@pytest.mark.parametrize("sorted_first", [False, True])
def test_an_embeddings_gradient_needs_no_atomics(engine, monkeypatch, normal, sorted_first):
    backend, device = engine
    monkeypatch.setattr(backend_module, "MOST_SEARCHED", 0 if sorted_first else 2**26)
    index, values, expected = np.abs(2 * normal(300)).astype(int), normal(300, 133), np.zeros((11, 133))
    np.add.at(expected, index, values)
    table = te.zeros(11, 133, device=device, requires_grad=True)
    F.embedding(te.tensor(index, device=device), table).backward(te.tensor(values, device=device))
    np.testing.assert_allclose(table.grad.numpy(force=True), expected, 1e-5, 1e-5)
    assert "add_rows" in backend.launched and ("merge" in backend.launched) == sorted_first


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_casts_round_as_on_the_cpu(engine, name):
    values = np.random.default_rng(0).integers(2**20, size=4096).astype(np.uint32) << 12  # Many lie on a tie.
    values = np.r_[values.view(np.float32), np.float32([np.inf, -np.inf, 0, 3.4e38])]
    found = te.tensor(values, device=engine[1]).to(getattr(te, name)).float().numpy(force=True)
    with te.use_backend("numpy"):
        np.testing.assert_array_equal(found, te.tensor(values).to(getattr(te, name)).float().numpy())


def test_a_graph_waits_only_where_bytes_overlap_and_batches_what_is_independent():
    def node(code, reads, writes):
        return graph.Node([Launch(code, "map", (1,), (256,), ((1, 2),))], [reads], [writes])

    def nodes():
        return [
            node("a", (0, 8), (8, 16)),
            node("b", (0, 8), (16, 24)),  # It only reads what the first reads.
            node("a", (40, 48), (48, 56)),
            node("a", (12, 20), (24, 32)),  # It reads the results of the first two,
            node("b", (40, 48), (0, 4)),  # whose operand this one overwrites.
            node("c", (8, 32), (32, 40)),
        ]

    assert graph.waits(nodes()) == [[], [], [], [1, 0], [1, 0], [3]]
    assert [len(each.launches) for each in graph.batched(nodes())] == [2, 1, 1, 1, 1]


def test_a_replayed_step_updates_all_parameters_in_the_same_launches(simulated):
    def trained(layers, compile):
        te.manual_seed(0)
        model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(layers)))
        optimizer, x = te.optim.AdamW(model.parameters(), 0.1), te.randn(4, 4)

        @compile
        def step():
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()

        with te.use_backend("numpy"):  # Only the replay is simulated.
            [step() for _ in range(3)]
            simulated.traces.clear()
            step()
            return nn.utils.parameters_to_vector(model.parameters()).tolist()

    replayed, jobs = trained(3, te.compile), [trace.grid[1:2] for trace in simulated.traces]
    np.testing.assert_allclose(replayed, trained(3, lambda step: step), 1e-4, 1e-5)
    assert jobs.count((6,)) >= 2  # Six parameters' means in one launch, and their squares in another.
