"""What a learner meets who steps through the engine in a debugger."""

import io
import pdb
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_edu as te
from tinygrad_edu.ops.arithmetic import Mul


def lines_run(work, until=None):
    """Those of the engine, up to the first call of the function `until`."""
    lines, stops, tracer = [], [], sys.gettrace()

    def trace(frame, event, argument):
        if until and frame.f_code is until.__code__:
            stops.append(len(lines))
        if event == "line" and frame.f_globals.get("__name__", "").startswith("tinygrad_edu"):
            lines.append(frame.f_lineno)
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(tracer)
    return stops[0] if until else len(lines)


def test_few_lines_lie_between_the_user_and_a_rule():
    a, b = te.tensor(2.0, requires_grad=True), te.tensor(3.0, requires_grad=True)
    with te.use_backend("numpy"):
        (a * b).backward()
        assert 10 < lines_run(lambda: a * b) <= 75
        assert 10 < lines_run((a * b).backward, Mul.backward) <= 100


def test_what_the_tour_asks_a_learner_to_read_is_short():
    docs = Path(__file__).parents[2] / "docs"
    section = (docs / "tour.md").read_text("utf-8").partition("## What to read")[2].partition("\n## ")[0]
    files = re.findall(r"\]\((\S+\.py)\)", section)
    assert len(files) > 5 and sum(len((docs / file).read_text("utf-8").splitlines()) for file in files) <= 900


def test_a_rules_context_shows_the_line_of_forward():
    shown = []

    class Double(te.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, dy):
            shown.append(repr(ctx))
            return 2 * dy

    hidden = Double.apply(te.ones(1, requires_grad=True))
    hidden.backward()
    assert "test_path.py, line" in shown[0] and "hidden = Double.apply(" in shown[0]


@pytest.mark.parametrize(
    ("op", "rule"),
    [("x.tanh()", "trigonometry.py"), ("x.softmax(0)", "probabilities.py"), ("x.max(0, True).values", "reductions.py")],
)
def test_one_call_stops_pdb_in_the_rule_of_that_tensor_alone(op, rule):
    program = f"""
import tinygrad_edu as te
x = te.ones(1, requires_grad=True)
chosen = {op}
other = {op}
te.autograd.break_in_backward(chosen)
(7 * chosen + 5 * other).sum().backward()
print("done")
"""
    commands = "p 'arrived', dy.item()\ncontinue\n"
    done = subprocess.run([sys.executable, "-c", program], input=commands, capture_output=True, text=True, timeout=60)
    assert done.stdout.count(rule) == 1 and "('arrived', 7.0)" in done.stdout and "done" in done.stdout, done


def test_a_leaf_has_no_rule_to_stop_in():
    with pytest.raises(RuntimeError, match="leaf, which no op made"):
        te.autograd.break_in_backward(te.ones(1, requires_grad=True))


def test_a_post_mortem_after_an_anomaly_lands_in_the_rule():
    x, screen = te.zeros(1, requires_grad=True), io.StringIO()
    with te.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="The gradient of sqrt") as raised:
        (3 * x.sqrt()).sum().backward()
    debugger = pdb.Pdb(stdin=io.StringIO("p dy, y\nquit\n"), stdout=screen, nosigint=True)
    debugger.use_rawinput = False
    debugger.reset()
    debugger.interaction(None, raised.tb)
    assert "backward()" in screen.getvalue() and "(tensor([3.]), tensor([0.]))" in screen.getvalue()
    assert sys.getprofile() is None
