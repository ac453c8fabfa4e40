"""Attention, reductions and whole graphs, on a GPU and in the simulator."""

from functools import partial

import numpy as np
import pytest

import tinygrad_edu as te
from simulated import T4
from tinygrad_edu import nn
from tinygrad_edu.backends.cuda import graph, siblings
from tinygrad_edu.core import scalar
from tinygrad_edu.core.array import restrided
from tinygrad_edu.core.expr import trace
from tinygrad_edu.core.layout import Layout
from tinygrad_edu.core.together import together
from tinygrad_edu.nn import functional as F
from tinygrad_edu.ops import statistics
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
    "grouped": ("float32", (2, 4, 20, 8), (2, 2, 35, 8), {"is_causal": True, "enable_gqa": True, "dropout_p": 0.2}),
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
    values = [normal(heads, 19, 5) for heads in (4, 2, 2, 4)]
    options = {"attn_mask": SEEN[:, :19], "dropout_p": 0.3, "enable_gqa": True}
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


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_mean_and_a_variance_take_one_pass_and_do_not_cancel(engine, normal, dtype):
    (backend, device), values = engine, (normal(300, 8) + [0, 0, 0, 1e3, 3e4, -3e4, 0, 0]).astype(dtype)
    values[0, 1], values[:, 2] = 1e3, 0.1  # The first element is an outlier; and one column is constant.
    x, exact = te.tensor(values, device=device), values.astype(float)
    backend.launched.clear()
    mean, variance = (each.numpy(force=True)[0] for each in statistics.mean_and_variance(x, (0,)))
    np.testing.assert_allclose([mean, variance], [exact.mean(0), exact.var(0)], 2e-7, 1e-20)
    assert backend.launched.count("reduce") == 1 and variance[2] == 0


def test_a_compiled_network_keeps_its_channels_last_between_convolutions(engine, normal):
    device, values = engine[1], [normal(2, 8, 16, 12), normal(8, 8, 3, 3) / 8, normal(8, 16, 1, 1) / 4]

    def gradients(x, first, second):
        hidden = F.batch_norm(F.conv2d(x, first, padding=1), None, None, training=True).relu()
        y = F.conv2d(te.cat([hidden, x], 1), second, stride=2, padding=1)
        return te.autograd.grad(y.float().square().mean(), (first, second))

    with te.use_backend("numpy"):
        exact = gradients(*(te.tensor(x).half().double().requires_grad_() for x in values))
    x, *weights = (te.tensor(each, device=device).half() for each in values)
    compiled = te.compile(lambda x: gradients(x, *(w.detach().requires_grad_() for w in weights)))
    for found, wanted in zip([compiled(x) for _ in range(3)][-1], exact):
        np.testing.assert_allclose(found.numpy(force=True), wanted.numpy(), 0, 0.02 * wanted.abs().max().item())
    large = [k for k in compiled._plans.shown.stages["schedule"].kernels if k.is_map and np.prod(k.shape) >= x.numel()]
    channels_first = [k for k in large if (16 * 12, 8) in zip(k.out.layout.strides, k.out.layout.shape)]
    assert large and not channels_first


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_casts_round_as_on_the_cpu(engine, name):
    values = np.random.default_rng(0).integers(2**20, size=4096).astype(np.uint32) << 12  # Many lie on a tie.
    values = np.r_[values.view(np.float32), np.float32([np.inf, -np.inf, 0, 3.4e38])]
    found = te.tensor(values, device=engine[1]).to(getattr(te, name)).float().numpy(force=True)
    with te.use_backend("numpy"):
        np.testing.assert_array_equal(found, te.tensor(values).to(getattr(te, name)).float().numpy())


@pytest.mark.parametrize("options", [{}, {"amsgrad": True, "weight_decay": 0.1}], ids=str)
def test_adams_update_is_two_launches(engine, torch, normal, options):
    (backend, device), (start, *grads), results = engine, normal(3, 6, 10), []
    for library, where in ((torch, "cpu"), (te, device)):
        weight = library.tensor(start, device=where).T.detach().requires_grad_()
        optimizer = library.optim.AdamW([weight], 0.1, **options)
        for grad in grads:
            weight.grad = library.tensor(grad.T.copy(), device=where)
            backend.launched.clear()
            optimizer.step()
        launched, results = list(backend.launched), [*results, weight.numpy(force=True)]
    np.testing.assert_allclose(*results, 1e-5, 1e-6)
    assert launched == ["maps"] * 2


def test_ops_that_share_memory_are_not_joined(engine):
    x = te.arange(4.0, device=engine[1])
    with together(x.device) as each:
        each(scalar.add, each(scalar.mul, x[:3], 2), x[1:], out=x[1:])
    assert x.tolist() == [0, 1, 4, 7]


@pytest.mark.parametrize(("in_between", "count"), [("nothing", 1), ("a reader", 3), ("reversed", 2)])
def test_a_graph_joins_maps_only_where_that_changes_nothing(engine, monkeypatch, in_between, count):
    (backend, device), double = engine, trace(scalar.add, (te.float32,) * 2, te.float32)
    monkeypatch.setattr(siblings, "WORTH_SHARING", 8)
    x, first, second = te.arange(64.0, device=device), *te.zeros(2, 64, device=device)
    total = te.zeros((), device=device)
    later = restrided(first, Layout((64,), (-1,), 63)) if in_between == "reversed" else first
    calls = [partial(backend.fused, first, double, None, x, x), partial(backend.fused, second, double, None, x, later)]
    calls[1:1] = [partial(backend.reduce, total, first, scalar.add, (0,))] * (in_between == "a reader")
    assert len(siblings.joined(backend, calls)) == count
    backend.prepare(calls)()
    assert second.tolist() == [n + 2 * (63 - n if in_between == "reversed" else n) for n in range(64)]
    assert total.item() == 63 * 64 * (in_between == "a reader")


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
