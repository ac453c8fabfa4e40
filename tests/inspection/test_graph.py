"""The record of a graph and its static picture, with every pitfall about pictures but the widget's."""

import gc
import json
import os
import random
import signal
import subprocess
import sys
import weakref
from xml.etree import ElementTree

import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.records.draw import graphviz
from tinygrad_edu.records.draw.outline import Outline
from tinygrad_edu.training.models import GPT


def texts(svg):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def fits_a_screen(svg):
    picture = ElementTree.fromstring(svg)
    return int(picture.get("width")) <= 1000 and int(picture.get("height")) <= 800


def test_the_record_has_ops_shapes_inputs_lines_and_the_users_names(device):
    x, w = te.ones(2, 3, device=device), te.ones(3, 4, requires_grad=True, device=device)
    hidden = (x @ w).relu()
    graph = te.graph((2 - hidden).sum())
    assert [(node.op, node.name, node.shape, node.inputs) for node in graph.nodes] == [
        ("leaf", "w", (3, 4), ()),
        ("constant", "x", (2, 3), ()),
        ("matmul", None, (2, 4), (1, 0)),
        ("relu", "hidden", (2, 4), (2,)),
        ("sub", None, (2, 4), (3,)),
        ("sum", None, (), (4,)),
    ]
    assert graph.nodes[3].source.endswith("hidden = (x @ w).relu()") and graph.nodes[4].arguments == "2, ·"
    assert json.loads(json.dumps(graph.to_dict(), allow_nan=False))["edges"] == [list(edge) for edge in graph.edges]


def test_a_name_outlives_its_variable():
    def forward(x):
        hidden = x.relu()
        first, second = hidden.chunk(2)
        return first * second

    shown = texts(te.graph(forward(te.ones(2, requires_grad=True))).to_svg())
    assert "hidden = relu" in shown and "first, second = chunk" in shown


def test_every_form_of_assignment_gives_its_name_and_no_other_does():
    def forward(x, holder):
        query, key = x.sin(), x.cos()
        holder.scores = query * key
        gate: te.Tensor = holder.scores.sigmoid() if holder else x
        if (spread := gate.tanh()).ndim:
            both = [spread.exp(), x]
        total = both[0] - 1
        total += x
        del holder.scores
        return total.sum()

    nodes = te.graph(forward(te.ones(2, requires_grad=True), type("Holder", (), {})())).nodes
    assert {node.op: node.name for node in nodes if node.kind == "op"} == {
        "sin": "query", "cos": "key", "mul": "holder.scores", "sigmoid": "gate", "tanh": "spread", "exp": None,
        "sub": "total", "add_": "total", "sum": None,
    }  # fmt: skip


def test_code_without_a_source_is_drawn_with_the_names_that_are_still_alive():
    variables = {"te": te}
    exec("def f(x):\n  gone = x.exp()\n  return gone.sum()\nloss = f(te.ones(2, requires_grad=True))", variables)
    assert [(node.op, node.name) for node in eval("te.graph(loss)", variables).nodes[1:]] == [
        ("exp", None),
        ("sum", "loss"),
    ]


def test_a_call_is_one_node_and_a_composed_one_can_be_opened():
    layer, mean = [node for node in te.graph(nn.Linear(4, 5)(te.ones(2, 3, 4)).mean()).nodes if node.kind == "op"]
    assert (layer.op, layer.parts) == ("linear", ())
    assert mean.op == "mean" and {"sum", "div"} <= {part.op for part in mean.parts}


def test_after_backward_it_has_the_leaves_gradients_and_marks_what_was_freed():
    w = te.tensor([1.0, 2.0], requires_grad=True)
    loss = (w * te.ones(100, 2)).tanh().sum() * 0 + (w * w).sum()
    loss.backward()
    shown = texts(te.graph(loss).to_svg())
    assert "grad [2, 4]" in shown and any("freed" in text for text in shown)


def test_a_value_that_was_overwritten_is_not_passed_off_as_the_old_one():
    x = te.tensor(2.0, requires_grad=True)
    y = x * 3
    y += 1
    with te.no_grad():
        x += 5
    leaf, product, total = te.graph(y).nodes
    assert (leaf.value_state, product.value, total.value) == ("changed", 6, 7)


@pytest.mark.parametrize("name", ['a<b & "c"', "\\N\\l{x|y}&amp;\\", "</text><script>", "重み"])
def test_markup_in_names_is_shown_as_typed(name):
    class Model(nn.Module):
        def forward(self, x):
            return Op.apply(x * getattr(self, name)).tanh()

    class Op(te.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 1)

    Model.__name__, Op.name = name, f"{name}!"
    model = Model()
    model.register_parameter(name, nn.Parameter(te.ones(2)))
    graph = te.graph(model(te.ones(2)))
    assert {f"model.{name}", f"{name}!", f"model ({name})"} <= set(texts(graph.to_svg()))
    import pygraphviz

    assert f"{name}!" in texts(pygraphviz.AGraph(string=graph.to_dot()).draw(format="svg", prog="dot"))


def test_a_gpts_blocks_start_folded():
    model = GPT(20, 8, 16, layers=12, heads=2)
    svg = te.graph(model(te.randint(20, (2, 8))).sum()).to_svg()
    assert {"12 × Block", "blocks.0 to blocks.11", "tokens.weight"} <= set(texts(svg)) and fits_a_screen(svg)


def by_layer(xs):
    return nn.LSTM(3, 4)(xs)[0]


def by_cell(xs):
    cell, state = nn.LSTMCell(3, 4), None
    for x in xs:
        state = cell(x, state)
    return state[0]


def by_hand(xs):
    w, u, h = te.randn(3, 4, requires_grad=True), te.randn(4, 4, requires_grad=True), te.zeros(2, 4)
    for x in xs:
        h = (x @ w + h @ u).tanh()
    return h


@pytest.mark.parametrize("unroll", [by_layer, by_cell, by_hand])
def test_time_steps_start_folded_and_shared_weights_do_not_hang_the_whole(unroll, monkeypatch):
    monkeypatch.setattr(graphviz, "TIME_LIMIT", 30)  # A busy machine is no failure, and a hang takes longer still.
    graph = te.graph(unroll(te.randn(100, 2, 3)).sum())
    svg = graph.to_svg()
    assert any(text.startswith("100 × ") for text in texts(svg)) and fits_a_screen(svg)
    assert graphviz.lay_out([graph.to_dot(fold=False)])


def test_a_chain_of_5000_additions_is_folded_and_opens_a_little_at_a_time():
    y = te.tensor(1.0, requires_grad=True)
    for _ in range(5000):
        y = y + 1
    graph = te.graph(y)
    assert "5,000 × add" in texts(graph.to_svg())
    assert max(len(group.members) for group in Outline(graph).groups.values()) <= 20


def test_100_000_nodes_with_nothing_repeating_give_a_summary():
    choose, y = random.Random(0).choice, te.tensor(0.5, requires_grad=True)
    for _ in range(100_000):
        y = choose([te.sin, te.cos, te.tanh, te.neg, te.abs, te.atan])(y)
    assert any(text.startswith("100,001 nodes") for text in texts(te.graph(y).to_svg()))


def tangle():
    pick, nodes = random.Random(0).choices, [te.ones(1, requires_grad=True)]
    for _ in range(300):
        nodes.append(te.cat(pick(nodes, k=9) + nodes[-1:]).mean(0, True))
    return te.graph(nodes[-1])


def test_a_tangled_graph_gives_a_picture_or_a_summary(monkeypatch):
    graph = tangle()
    assert any("601 nodes" in text for text in texts(graph.to_svg()))
    monkeypatch.setattr(graphviz, "TIME_LIMIT", 0.01)
    assert "too tangled" in texts(graph.to_svg())[0]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_stops_a_layout(tmp_path):
    (tmp_path / "tangle.dot").write_text(tangle().to_dot(fold=False).replace("splines=line", ""), encoding="utf-8")
    program = f"""
import signal, threading
from tinygrad_edu.records.draw import graphviz
graphviz.TIME_LIMIT = 600
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
graphviz.lay_out([open({str(tmp_path / "tangle.dot")!r}, encoding="utf-8").read()] * 100)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=100)
    assert done.returncode == -signal.SIGINT and b"KeyboardInterrupt" in done.stderr


def test_a_broken_system_graphviz_is_never_called(tmp_path, monkeypatch):
    (tmp_path / "dot").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "sum" in texts(te.graph(te.ones(2, requires_grad=True).sum()).to_svg())


def test_a_record_holds_no_tensor():
    x = te.ones(1000, requires_grad=True)
    loss = x.exp().sum()
    graph, storage = te.graph(loss), weakref.ref(x._storage)
    gc.disable()
    try:
        del x, loss
        assert storage() is None and len(graph.nodes) == 3
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, ::2],
        lambda x: x.T[3],
        lambda x: x[5, 7],
        lambda x: x[:0],
        lambda x: x[:2, None, :3].expand(5, 2, 4, 3),
        lambda x: x.unfold(0, 3, 1)[90:],
    ],
)
def test_each_cell_of_the_strides_picture_is_over_its_place(device, view):
    x = view(te.arange(10000, device=device).view(100, 100))
    record = te.strides(x)
    assert all(x[index].item() == place == value == dict(record.storage)[place] for index, place, value in record.cells)
    assert bool(record.cells) == bool(x.numel()) and f"strides {x.stride()}" in texts(record.to_svg())[0]
