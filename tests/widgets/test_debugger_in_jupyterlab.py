"""JupyterLab's own debugger, in Chromium."""

import inspect
import re

from tinygrad_edu.ops import trigonometry
from viewing import CUBE, expect

# The names and values that the debugger's table view shows. That is a canvas, so it cannot be read from the page.
VARIABLES = """() => {
    const sidebar = [...jupyterapp.shell.widgets("right")].find((widget) => widget.id === "jp-debugger-sidebar");
    const { variables } = sidebar.variables._tree._model?.scopes?.[0] ?? sidebar.variables._tree.model.scopes[0];
    return Object.fromEntries(variables.map(({ name, value }) => [name, value]));
}"""


def test_jupyterlabs_debugger_stops_in_our_rule_and_in_the_users(lab, browser):
    notebook = lab.open(
        browser,
        [
            "import tinygrad_edu as te" + CUBE.rstrip(),
            "Cube.apply(te.tensor(0.5, requires_grad=True)).tanh().backward()",
        ],
    )
    page = notebook.page
    page.set_viewport_size({"width": 1366, "height": 1000})
    notebook.run(0)
    page.locator(".jp-DebuggerBugButton").click()
    expect(page.locator(".jp-DebuggerBugButton")).to_have_attribute("aria-pressed", "true")

    def click_gutter(editor, text):
        line = editor.locator(".cm-line", has_text=text).first
        line.scroll_into_view_if_needed()
        gutter, place = editor.locator(".cm-breakpoint-gutter").first.bounding_box(), line.bounding_box()
        page.mouse.click(gutter["x"] + gutter["width"] / 2, place["y"] + place["height"] / 2)

    expect(page.locator(".jp-DebuggerKernelSource-source").first).to_be_attached()
    click_gutter(page.locator(".jp-Cell").first, "return dy * 2")
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)
    page.locator("input[placeholder='Filter sources']").press_sequentially("trigonometry")
    page.locator(".jp-DebuggerKernelSource-source", has_text="trigonometry").click()
    source = page.locator(".jp-MainAreaWidget:not(.jp-NotebookPanel)", has=page.locator(".cm-breakpoint-gutter"))
    lines = inspect.getsource(trigonometry).splitlines()
    share = lines.index("        return dy * (1 - y * y)") / len(lines)  # Only the lines in sight exist.
    source.locator(".cm-scroller").evaluate(f"scroller => scroller.scrollTop = {share} * scroller.scrollHeight - 300")
    click_gutter(source, "return dy * (1 - y * y)")
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(2)

    page.locator(".lm-DockPanel-tabBar").get_by_text(".ipynb").click()
    notebook.run(1, wait=False)
    expect(page.locator(".jp-DebuggerCallstack-body")).to_contain_text("backward")
    for names, value in [(["ctx", "dy", "y"], "tensor(1.)"), (["ctx", "dy", "x"], "tensor(0.9845)")]:
        expect(page.get_by_role("treeitem", name=re.compile(f"^{names[-1]}: Tensor"))).to_be_visible()
        shown = page.evaluate(VARIABLES)
        assert list(shown) == names and shown["dy"] == value and "saved_tensors=(tensor(" in shown["ctx"]
        notebook.command("debugger:continue")
    notebook.close()
