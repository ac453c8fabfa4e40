import json
import random
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.compiler.passes import fuse, recompute, simplify
from tinygrad_edu.compiler.passes.packing import Lifetime, pack

F = te.nn.functional
PASSES = ("simplify", "fuse", "recompute", "schedule", "reuse")


def compiled(function, *args, **options):
    f = te.compile(function, **options)
    f(*args), f(*args)
    return f


def ops_of(graph):
    return [node.op for node in graph.nodes if node.kind == "op"]


def assert_apart(buffers):
    for a, b in combinations(buffers, 2):
        together = max(a.born, b.born) < min(a.dies, b.dies)
        assert not (together and max(a.offset, b.offset) < min(a.offset + a.nbytes, b.offset + b.nbytes)), (a, b)


def write(target, value):
    if not target.requires_grad and not target._storage.borrowed and 0 not in target.stride():
        target[1:, ::2] = value.detach()[1:, ::2].clamp(-2, 2)
    return value


# Each takes and gives 6 x 12 tensors.
MOVES = [
    lambda a, b, state: a + b,
    lambda a, b, state: a * b.tanh(),
    lambda a, b, state: a.clone(),
    lambda a, b, state: te.cat([a[:, :5], b[:, 5:]], 1).double().float(),
    lambda a, b, state: (a + b[0]).flip(0) * (a * b[:, :1]).flip(1),
    lambda a, b, state: a.relu().where(b > 0, a.sin()),
    lambda a, b, state: a - b.mean(0),
    lambda a, b, state: a.softmax(1) + b.amax(1, True),
    lambda a, b, state: a.T.reshape(6, 12),
    lambda a, b, state: a.view(2, 3, 3, 4).permute(3, 0, 2, 1).reshape(6, 12) if a.is_contiguous() else a,
    lambda a, b, state: (a.T * 2).contiguous().T,
    lambda a, b, state: (a * 3)[:, 1:2].expand(6, 12),
    lambda a, b, state: (a + 1).flatten()[5:41].view(3, 12).repeat(2, 1),
    lambda a, b, state: (a * b).unfold(1, 4, 4).sum(2).repeat_interleave(4, 1),
    lambda a, b, state: te.cat([a[:, 7:].exp().clamp(max=2), b[:, :7]], 1),
    lambda a, b, state: (a @ b.T / 8 + a[0, :6]).sigmoid() @ b,
    lambda a, b, state: (a[:, :6] @ b).T.reshape(6, 12).tanh(),
    lambda a, b, state: F.dropout(a) + te.arange(12.0, device=a.device).cos(),
    lambda a, b, state: a[[5, 0, 0, 2, 3, 1]] + b.cumsum(1) / 4,
    lambda a, b, state: a.double().mul(b).float().clone().mul_(0.5).add_(b),
    lambda a, b, state: a + state.clone(),
    lambda a, b, state: state.mul_(0.5).add_(a.detach().tanh()) + b,
    lambda a, b, state: state.copy_(state.flip(0) * 0.9).clone(),
    lambda a, b, state: write(state, a),
    lambda a, b, state: write(copy := a.detach() * 1, b) + copy,
]


def random_program(seed, length, where):
    choose = random.Random(seed)
    moves = [(choose.choice(MOVES), choose.randrange(1, 4), choose.randrange(1, 6)) for _ in range(length)]
    te.manual_seed(seed)
    state, weight = te.randn(6, 12, device=where), te.randn(6, 12, device=where, requires_grad=True)

    def program(x):
        values = [x, weight, x * weight, x, weight]
        for move, first, second in moves:
            values.append(move(values[-first], values[-second], state))
        (grad,) = te.autograd.grad((values[-1] * values[-3]).sum() + weight.sum(), weight)
        return values[-1].detach(), values[length // 2].detach(), grad, state.clone()

    return program


def check_random_program(seed, length, where, options):
    seen = []
    for wrap in (lambda f: f, te.compile(**options)):
        f = wrap(random_program(seed, length, where))
        seen.append([y.cpu().numpy().copy() for _ in range(4) for y in f(te.randn(6, 12, device=where))])
    for eager, replayed in zip(*seen):
        np.testing.assert_allclose(replayed, eager, rtol=1e-4, atol=1e-4 * max(1, abs(eager).max()))
    assert_apart(f.layout().buffers)


@pytest.mark.parametrize("seed", range(120))
def test_every_choice_of_passes_keeps_the_result_of_a_random_graph(replay_on_numpy, monkeypatch, seed):
    for module in (fuse, recompute, simplify):
        monkeypatch.setattr(module, "SMALL", 16)  # So that these tensors count as large.
    choice = 31 if seed % 2 else seed // 2 % 32
    check_random_program(seed, 14, "cpu", {name: bool(choice >> bit & 1) for bit, name in enumerate(PASSES)})


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_on_our_own_kernels(where, seed):
    check_random_program(1000 + seed, 8, where, {})


@pytest.mark.parametrize("seed", range(20))
def test_packed_lifetimes_never_overlap(seed):
    choose = random.Random(seed)
    lifetimes = [Lifetime(choose.randrange(0, 99), born, born + choose.randint(1, 30)) for born in range(60)]
    placed = list(zip(pack(lifetimes), lifetimes))
    for (a, first), (b, second) in combinations(placed, 2):
        assert first.dies <= second.born or max(a, b) >= min(a + first.nbytes, b + second.nbytes)


def test_dead_repeated_and_constant_work_is_dropped(replay_on_numpy):
    def f(x):
        x.cos()
        return x.exp() + x.exp() * te.arange(4.0).sqrt()

    step = compiled(f, te.ones(4))
    assert {"cos", "sqrt"} < set(ops_of(step.graph("capture"))) and ops_of(step.graph("capture")).count("exp") == 2
    assert ops_of(step.graph("simplify")) == ["exp", "mul", "add"] and ops_of(step.graph()) == ["exp + mul + add"]
    assert ops_of(compiled(f, te.ones(4), fuse=False).graph()) == ["exp", "mul", "add"]


@pytest.mark.parametrize("activation", [F.relu, F.gelu, te.sigmoid, te.tanh])
def test_bias_and_activation_join_the_matmul(where, activation):
    layer, x = te.nn.Linear(70, 90).to(where).requires_grad_(False), te.randn(2, 65, 70, device=where)
    step = compiled(lambda x: activation(layer(x)), x)
    (only,) = ops_of(step.graph())
    assert only.startswith("matmul + add + ") and te.allclose(step(x), activation(layer(x)), atol=1e-5)


def test_a_users_own_op_is_fused_like_any_other(where):
    softsign = te.scalar_op(lambda x, k: (x / (k + abs(x))).where(x > -1, x.exp() ** 2))

    class Twice(te.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + x

    x = te.linspace(-2, 2, 9, device=where)
    step = compiled(lambda x: Twice.apply(softsign(x, 1)).sum(), x)
    assert ops_of(step.graph()) == ["scalar_op + add + sum"] and len(step.sources()) == 1
    by_ops = softsign(x.clone().requires_grad_(), 1)
    assert by_ops.requires_grad and te.allclose(step(x), 2 * by_ops.sum())


def test_scheduling_finishes_one_branch_before_the_next(replay_on_numpy):
    def f(x):
        products = [(x + shift) @ x for shift in range(6)]
        return sum((each @ x[0]).sum() for each in products)

    peaks = [compiled(f, te.ones(64, 64), schedule=on).layout().peak_bytes for on in (False, True)]
    assert peaks[1] < 0.5 * peaks[0]


def test_a_map_works_in_place_only_where_it_reads_what_it_writes(replay_on_numpy):
    def offsets(f):
        return [buffer.offset for buffer in compiled(f, te.ones(8, 8), fuse=False).layout().buffers]

    assert len(set(offsets(lambda x: (x @ x).exp().sin()))) == 2
    product, total = offsets(lambda x: (y := x @ x) + y.T)[1:]
    assert product != total


def test_the_records_say_what_ran(replay_on_numpy):
    model = te.nn.Sequential(te.nn.Linear(40, 50), te.nn.Tanh(), te.nn.Linear(50, 1))
    optimizer = te.optim.Adam(model.parameters())

    @te.compile
    def step(x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    for _ in range(3):
        step(te.ones(30, 40))
    graph, layout = step.graph(), step.layout()
    assert {"x", "model.0.weight"} <= {node.name for node in graph.nodes}
    (hidden,) = (each for each in layout.buffers if each.name == "tanh in layer 1")
    assert (hidden.nbytes, hidden.role) == (6000, "activation") and "model(x).square()" in hidden.source
    assert [part.op for part in graph.nodes[hidden.node].parts] == ["matmul", "add", "tanh"]
    assert dict(layout.outside) == {"parameter": 4 * 2101, "optimizer state": 8 * 2101 + 4 * 8}
    for record in (graph, step.graph("capture"), layout):
        assert json.dumps(record.to_dict()) and ElementTree.fromstring(record.to_svg()) is not None and record.to_dot()
    assert "Planned" in te.explore(layout, te.Pool().layout()).to_svg() and te.explore(step).to_html()


@pytest.mark.parametrize("keeps_the_whole", [False, True])
def test_pieces_are_converted_on_their_way_into_the_whole(where, keeps_the_whole):
    def rotate(x):
        first, second = x.chunk(2, -1)
        whole = te.cat([first * 0.6 - second * 0.8, second * 0.6 + first * 0.8], -1)
        return whole.half(), whole.sum() if keeps_the_whole else x.sum()

    x = te.randn(64, 64, device=where)
    f = compiled(rotate, x)
    for found, wanted in zip(f(x), rotate(x)):
        np.testing.assert_allclose(found.numpy(force=True), wanted.numpy(force=True), rtol=2e-3, atol=1e-3)
    wide = [k for k in f._plans.shown.stages["schedule"].kernels if k.out.value.buffer.nbytes == x.nbytes]
    assert bool(wide) == keeps_the_whole


def test_a_run_says_which_lines_each_kernel_serves():
    w = te.ones(2000, requires_grad=True)

    @te.compile
    def step(x):
        w.grad = None
        scaled = w * x
        scaled.tanh().sum().backward()

    [step(te.ones(2000)) for _ in range(3)]
    x = te.ones(2000)
    with te.record() as run:
        step(x)
    calls, served = {call.id: call for call in run.calls}, [each.serves for each in run.calls[-1].kernels]
    assert run.calls[-1].op == "step" and all(served)
    lines = {(each.op, calls[each.call].op, each.source.partition(": ")[2]) for kernel in served for each in kernel}
    assert ("mul", "mul", "scaled = w * x") in lines
    assert ("gradient of tanh", "tanh", "scaled.tanh().sum().backward()") in lines
