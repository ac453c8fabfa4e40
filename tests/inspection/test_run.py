"""`te.record`, and that everything else which looks at a step agrees with it."""

import gc
import json
import weakref
from collections import Counter

import pytest

import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn
from tinygrad_edu.utils.checkpoint import checkpoint


def small_network(device="cpu"):
    layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 10)
    return nn.Sequential(*layers).to(device), te.randn(5, 1, 8, 8, device=device), te.arange(5, device=device)


FORWARD = ["conv2d", "relu", "max_pool2d", "flatten", "linear", "cross_entropy"]


def test_a_training_step_is_its_calls_in_order(device):
    model, images, labels = small_network(device)
    optimizer = te.optim.Adam(model.parameters())
    with te.record() as run:
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
    forward, backward, updates = run.calls[:6], run.calls[6:12], run.calls[12:]
    assert [(call.phase, call.op) for call in forward] == [("forward", op) for op in FORWARD]
    assert [call.module for call in forward] == ["0", "1", "2", "3", "4", None]
    for made, undoing in zip(forward, backward[::-1]):
        assert (undoing.phase, undoing.undoes) == ("backward", made.id)
        assert (undoing.op, undoing.module, undoing.source, undoing.shape) == (
            made.op,
            made.module,
            made.source,
            made.shape,
        )
    assert [(call.phase, call.shape) for call in updates] == [("optimizer", p.shape) for p in model.parameters()]
    relu, flatten = forward[1], forward[3]
    assert (len(relu.kernels), relu.allocated_bytes, relu.shape) == (1, 5 * 4 * 6 * 6 * 4, (5, 4, 6, 6))
    assert (flatten.kernels, flatten.allocated_bytes) == ((), 0) and flatten.seconds > 0
    assert "loss = F.cross_entropy(model(images), labels)" in relu.source
    assert json.loads(json.dumps(run.to_dict()))["calls"][1]["op"] == "relu" and run.error is None


def test_the_graph_the_profile_and_an_arena_agree_with_it():
    model, images, labels = small_network()
    with te.Arena(2**20) as arena, te.profile() as profile, te.record() as run:
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
    by_id, graph = {call.id: call for call in run.calls}, te.graph(loss)
    assert run.graph() == graph
    ops = [node for node in graph.nodes if node.kind == "op"]
    assert [(n.call, n.op, n.module, n.source, n.shape) for n in ops] == [
        (c.id, c.op, c.module, c.source, c.shape) for c in run.calls if c.phase == "forward"
    ]
    assert [(e.call, e.seconds) for e in profile.record.events] == [
        (call.id, kernel.seconds) for call in run.calls for kernel in call.kernels
    ]
    for layout in (arena.layout(), run.layout()):
        nbytes = Counter()
        for buffer in layout.buffers:
            nbytes[buffer.call] += buffer.nbytes
            assert buffer.source == by_id[buffer.call].source
        assert nbytes == {call.id: call.allocated_bytes for call in run.calls if call.allocated_bytes}
    assert run.layout().lower_bound_bytes == arena.layout().lower_bound_bytes


def test_no_two_living_buffers_are_drawn_over_each_other():
    model, images, labels = small_network()
    with te.record() as run:
        F.cross_entropy(model(images), labels).backward()
    buffers = run.layout().buffers
    meeting = [(a, b) for a in buffers for b in buffers if a.born < b.born < a.dies]
    assert meeting and all(a.offset + a.nbytes <= b.offset or b.offset + b.nbytes <= a.offset for a, b in meeting)
    assert run.layout().peak_bytes < sum(buffer.nbytes for buffer in buffers)


def test_without_a_gradient_the_graph_follows_the_data_through_writes_in_place():
    x = te.ones(2, 3)
    with te.record() as run:
        doubled = x * 2
        x.exp()
        doubled[0].zero_()
        total = doubled.sum()
    assert total == 6 and [call.op for call in run.calls if call.op != "index"] == ["mul", "exp", "zero_", "sum"]
    nodes = run.graph().nodes
    assert [(node.name, node.inputs) for node in (nodes[0], nodes[1], nodes[-1])] == [
        ("x", ()),
        ("doubled", (0,)),
        ("total", (3,)),
    ]
    assert nodes[3].op == "zero_" and "zero_" in run.graph().to_svg()


def test_a_failing_call_is_named_and_the_run_is_kept():
    model, _, _ = small_network()
    too_large = te.ones(2, 1, 12, 12)
    with pytest.raises(RuntimeError), te.record() as run:
        model(too_large)
    assert [call.op for call in run.calls] == FORWARD[:5]
    assert (run.error.call, run.error.op, run.error.module) == (run.calls[-1].id, "linear", "4")
    assert "100 != 36" in str(run.error) and str(run.error) in repr(run)
    assert [node.op for node in run.graph().nodes if node.kind == "op"][-2:] == ["flatten", "linear"]


def test_an_error_that_was_caught_is_not_blamed_for_a_later_one():
    with pytest.raises(ZeroDivisionError), te.record() as run:
        with pytest.raises(RuntimeError):
            te.ones(2) + te.ones(3)
        print(1 / 0)
    assert run.error.call is None and "1 / 0" in run.error.source


def test_recording_keeps_no_tensor_alive():
    weight = te.ones(1000, requires_grad=True)
    gc.disable()
    try:
        with te.record() as run:
            hidden = weight.exp()
            gone = weakref.ref(hidden._storage)
            del hidden
            assert gone() is None
    finally:
        gc.enable()
    assert run.graph().nodes[-1].op == "exp"


def test_the_calls_of_a_checkpoint_are_not_timed_twice():
    x = te.randn(200, 200, requires_grad=True)
    with te.record() as run:
        checkpoint(lambda x: (x @ x).tanh(), x, use_reentrant=False).sum().backward()
    assert Counter(call.op for call in run.calls if not call.undoes)["tanh"] >= 1
    assert sum(call.seconds for call in run.calls) <= run.to_dict()["seconds"]


def test_a_replay_is_one_call_after_those_that_it_serves():
    @te.compile
    def energy(x):
        return (x * x).sum()

    x = te.ones(4)
    for _ in range(3):
        with te.record() as run:
            energy(x)
    assert [call.op for call in run.calls] == ["mul", "sum", "energy"]
    assert [len(call.kernels) for call in run.calls] == [0, 0, 1]


def test_it_says_when_there_is_nothing_to_read_yet():
    with te.record() as run, pytest.raises(RuntimeError, match="after the block"):
        run.graph()
    assert run.calls == () and "0 calls" in repr(run) and not run.layout().buffers
    with pytest.raises(RuntimeError, match="no graph"):
        run.graph()


def test_the_table_of_a_long_run_shows_both_ends():
    x = te.zeros(1)
    with te.record() as run:
        for _ in range(100):
            x = x + 1
        x.exp()
    assert "41 more" in repr(run) and "exp" in repr(run).splitlines()[-1]
