"""JupyterLab's own debugger, worked with real keys, from a cell's `loss.backward()` into a rule."""

import linecache

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

FORWARD = """import tinygrad_edu as te
weight = te.tensor([2.0, 3.0], requires_grad=True)
hidden = weight.tanh()
loss = hidden[0] * hidden[1]"""


#: On the way from the cell to a rule, these calls are stepped into, and all other lines over.
WAY_DOWN = (
    "loss.backward(",
    "derivatives.backward(",
    "engine.walk(",
    "(take_turn",
    "step()",
    "function(*args)",
    "node.backward(",
    "rule(",
)


@pytest.fixture
def notebook(lab, browser):
    opened = lab.open(browser, [FORWARD, "loss.backward()", "te.autograd.break_in_backward(hidden)"])
    opened.page.set_viewport_size({"width": 1366, "height": 768})
    opened.run(0)
    yield opened
    show_notebook(opened.page)
    opened.close()


def show_notebook(page):
    page.locator(".lm-DockPanel-tabBar").get_by_text(".ipynb").click()


def switch_on_debugger(page):
    page.locator(".jp-DebuggerBugButton").click()
    expect(page.locator(".jp-DebuggerBugButton")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".jp-DebuggerKernelSource-source").first).to_be_attached()


def frames(page):
    return page.locator(".jp-DebuggerCallstackFrame-location")


def test_a_few_steps_lead_from_a_cell_into_a_rule(notebook):
    page = notebook.page
    switch_on_debugger(page)
    gutter = page.locator(".jp-Cell").nth(1).locator(".cm-breakpoint-gutter").first.bounding_box()
    page.mouse.click(gutter["x"] + gutter["width"] / 2, gutter["y"] + 12)
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)
    notebook.run(1, wait=False)
    expect(frames(page)).to_have_count(1)
    line, presses = "loss.backward()", 0
    while "arithmetic.py" not in (place := frames(page).first.inner_text()):
        if presses:
            path, _, number = place.rpartition(":")
            line = linecache.getline(path, int(number))
        page.keyboard.press("F11" if any(call in line for call in WAY_DOWN) else "F10")
        expect(frames(page).first).not_to_have_text(place)
        presses += 1
        assert presses <= 35, place
    expect(page.get_by_role("treeitem", name="dy: Tensor")).to_be_visible()
    page.keyboard.press("F9")
    expect(frames(page)).to_have_count(0)


def test_one_call_stops_it_in_the_rule_of_a_tensor(notebook):
    page = notebook.page
    switch_on_debugger(page)
    notebook.run(2)
    notebook.run(1, wait=False)
    expect(frames(page).first).to_contain_text("trigonometry.py")
    expect(page.get_by_role("treeitem", name="dy: Tensor")).to_be_visible()
    page.keyboard.press("F9")
    expect(frames(page)).to_have_count(0)
    show_notebook(page)
    expect(notebook.run(2, "weight.grad is not None")).to_contain_text("True")


def test_with_the_debugger_off_that_call_gives_a_prompt_in_the_rule(notebook):
    notebook.run(2)
    output = notebook.run(1, wait=False)
    for command, answer in (("p ctx", "hidden = weight.tanh()"), ("continue", "continue")):
        output.locator("input").last.click()
        notebook.page.keyboard.type(command + "\n")
        expect(output).to_contain_text(answer)
    expect(output).to_contain_text("trigonometry.py")
