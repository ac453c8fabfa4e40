import math
from xml.etree import ElementTree

import pytest

import tinygrad_edu as te
from tinygrad_edu.records import style
from tinygrad_edu.training import LossCurve

CELL = """
import time
from tinygrad_edu.training import LossCurve
with LossCurve() as curve:
    for step in range(3000):
        curve.add(step, 1 / (step + 1))
    time.sleep(2.1)
    curve.add(3000, 0.5, label="midway")
    curve.add(3000, 0.5, label="last")
"""
TRAINING = "from tinygrad_edu.training import tasks, train\nresult = train(tasks.digits(), steps=20)"


def test_outside_a_notebook_it_only_keeps_the_points(capsys):
    with LossCurve() as curve:
        curve.add(0, te.ones(1, requires_grad=True).sum())
    assert curve.lines == {"training": [(0, 1)]} and capsys.readouterr() == ("", "")


def test_the_picture_stays_small_and_lines_differ_in_more_than_colour():
    curve = LossCurve(log=True)
    for step in range(20_000):
        curve.add(step, 2 + math.sin(step))
        curve.add(step, 1.0 if step < 70 else math.inf, label="_costs <$1 & $2")
    svg = curve.to_svg()
    assert len(svg) < 40_000 and style.VALUE in svg and style.GRADIENT in svg and "stroke-dasharray" in svg
    assert "_costs <$1 & $2 (not finite at step 70)" in "".join(ElementTree.fromstring(svg).itertext())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("losses", [[], [0.0], [math.nan], [1e308, -1.0]])
def test_nothing_to_plot_is_no_error(losses):
    curve = LossCurve(log=True)
    for step, loss in enumerate(losses):
        curve.add(step, loss)
    assert curve.to_svg().startswith("<svg")


def test_in_a_notebook_one_picture_is_updated_a_few_times():
    nbclient = pytest.importorskip("nbclient", reason="needs the lab extra")
    from nbformat import v4

    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data" and index == 0:
                updates.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, cell, index)

    notebook = Client(v4.new_notebook(cells=[v4.new_code_cell(CELL), v4.new_code_cell(TRAINING)])).execute()
    assert len(updates) < 10 and updates[-2:] == ["LossCurve(training, midway)", "LossCurve(training, midway, last)"]
    for cell in notebook.cells:
        pictures = [output for output in cell.outputs if output.output_type == "display_data"]
        assert len(pictures) == 1 and "training" in pictures[0].data["image/svg+xml"]
