"""`te.explore` as Python sees it."""

import gc
import importlib.util
import sys
import weakref
from types import SimpleNamespace

import pytest
from IPython.core.formatters import DisplayFormatter

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu_widgets import explorer as explorer_module

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def in_a_notebook(monkeypatch):
    monkeypatch.setattr(explorer_module, "_in_notebook", lambda: True)
    monkeypatch.delenv("VSCODE_PID", raising=False)


def test_looking_changes_no_result(in_a_notebook):
    def train(look):
        te.manual_seed(0)
        model, fired = nn.Sequential(nn.Linear(3, 40), nn.BatchNorm1d(40), nn.Dropout(), nn.Linear(40, 1)), []
        model[0].weight.register_hook(lambda grad: fired.append(1))
        x = te.randn(8, 3)
        look(model, x)
        loss = model(x).sum()
        look(loss), look(te.BackwardStepper(loss))
        loss.backward()
        look(loss)
        state = [*model.state_dict().values(), *(p.grad for p in model.parameters()), te.rand(3)]
        return fired, [each.tolist() for each in state]

    def look(*what):
        explorer = te.explore(*what, gradients=True)
        explorer._repr_mimebundle_(), explorer.to_html()

    assert train(look) == train(lambda *what: None)


@pytest.mark.parametrize("subject", [lambda loss: loss, te.BackwardStepper])
def test_a_closed_view_keeps_no_tensor(in_a_notebook, subject):
    x = te.ones(1000, requires_grad=True)
    y = x.exp()
    storages = [weakref.ref(each._storage) for each in (x, y)]
    explorer = te.explore(subject(y.sum()), gradients=True)
    explorer._repr_mimebundle_()
    del x, y
    assert storages[1]() is not None
    gc.disable()
    try:
        explorer.close()
        assert [get() for get in storages] == [None, None]
    finally:
        gc.enable()
    assert "closed" in explorer._repr_mimebundle_()["text/plain"]


def test_a_closed_view_opens_again_while_its_tensor_lives():
    loss = te.ones(2, requires_grad=True).sum()
    explorer = te.explore(loss)
    explorer.close()
    assert "sum" in explorer.to_svg()


def test_exploring_a_model_keeps_every_value():
    model = nn.Sequential(nn.Linear(3, 100), nn.Linear(100, 100), nn.ReLU(inplace=True))
    view = te.explore(model, te.ones(5, 3))
    answers = [view._answer("value", {"id": node.id}) for node in view._session.graph.nodes]
    assert len(answers) == 8 and all(answer["value"] and not answer["note"] for answer in answers)


def test_each_surrounding_gets_what_it_can_show(monkeypatch):
    monkeypatch.delenv("VSCODE_PID", raising=False)
    loss = te.ones(2, requires_grad=True).sum()
    assert te.explore(loss)._repr_mimebundle_() == {"text/plain": "Graph of 2 nodes: 1 leaf, 1 sum"}
    monkeypatch.setattr(explorer_module, "_in_notebook", lambda: True)
    assert set(te.explore(loss)._repr_mimebundle_()) == {"text/plain", "image/svg+xml", "text/html"}
    monkeypatch.setenv("VSCODE_PID", "1")
    assert set(te.explore(loss)._repr_mimebundle_()[0]) == {"text/plain", "image/svg+xml", WIDGET}
    assert set(te.explore(loss, live=False)._repr_mimebundle_()) == {"text/plain", "image/svg+xml", "text/html"}
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "te-root" in te.explore(te.graph(loss))._repr_mimebundle_()["text/html"]


def arena_layout():
    with te.Arena(1024) as arena:
        te.ones(4)
    return arena.layout()


@pytest.mark.parametrize(
    "subject",
    [
        lambda: te.ones(2, requires_grad=True).sum(),
        lambda: te.BackwardStepper(te.ones(2, requires_grad=True).sum()),
        lambda: te.strides(te.ones(2, 3)),
        lambda: te.tiling("cuda/shared_tiles"),
        arena_layout,
    ],
)
def test_colab_is_told_which_manager_draws_the_widget(in_a_notebook, monkeypatch, subject):
    """Colab adds that by itself to what `display` sends, but not to the result of a cell."""
    colab = SimpleNamespace(enable_custom_widget_manager=lambda: None, _widgets=SimpleNamespace(_installed_url="m.js"))
    monkeypatch.setitem(sys.modules, "google.colab.output", colab)
    data, metadata = DisplayFormatter().format(explorer := te.explore(subject()))
    assert metadata == {WIDGET: {"colab": {"custom_widget_manager": {"url": "m.js"}}}}
    assert data[WIDGET]["model_id"] == explorer.widget.model_id and data["text/plain"] == repr(explorer)


@pytest.mark.parametrize(("suffix", "start"), [(".html", "<!DOCTYPE"), (".svg", "<svg"), (".dot", "digraph")])
@pytest.mark.parametrize("thing", [lambda x: x.sum(), lambda x: x.detach().T])
def test_saving_picks_the_format_by_the_name(tmp_path, thing, suffix, start):
    explorer = te.explore(thing(te.ones(2, 3, requires_grad=True)))
    explorer.save(tmp_path / f"picture{suffix}")
    assert (tmp_path / f"picture{suffix}").read_text(encoding="utf-8").startswith(start)
    with pytest.raises(ValueError, match=".html, .svg, .png, .pdf, .dot"):
        explorer.save(tmp_path / "picture.jpg")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((nn.ReLU(),), r"te.explore\(model, x\)"),
        (([1, 2],), "not list"),
        ((te.ones(2), te.ones(2)), "only after a model"),
        ((lambda: 3,), "returned int"),
    ],
)
def test_what_cannot_be_explored_gets_a_clear_error(arguments, message):
    with pytest.raises((TypeError, RuntimeError), match=message):
        te.explore(*arguments)


def test_a_view_that_was_never_drawn_lets_go_when_its_cell_is_run_again():
    """A front end that lacks the widgets never says that the view has gone."""
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel()

    def run(cell, code):
        request = client.session.msg("execute_request", {"code": code, "silent": False}, metadata={"cellId": cell})
        client.shell_channel.send(request)
        while (reply := client.get_shell_msg(timeout=100))["parent_header"]["msg_id"] != request["msg_id"]:
            pass
        assert reply["content"]["status"] == "ok", reply["content"]

    try:
        run("start", "import gc, weakref, tinygrad_edu as te\nmade = []")
        for cell in "aaaab":
            run(cell, "w = te.ones(99, requires_grad=True)\nmade.append(weakref.ref(w))\nte.explore((w * w).sum())")
        run("end", "gc.collect()\nassert [w() is not None for w in made] == [False, False, False, True, True]")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
