"""The same clicks in JupyterLab, served under a base URL with every other address blocked, and in a saved page."""

import inspect
import re

import pytest

from tinygrad_edu.ops import trigonometry

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

SET_UP = """
import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.training.models import GPT
te.manual_seed(0)
"""
SCALARS = """
x = te.tensor(3.0, requires_grad=True)
h = x * x
loss = h * (h + x)
stepper = te.BackwardStepper(loss)
view = te.explore(stepper)
"""
TRANSFORMER = """
model = GPT(20, 8, 16, layers=3, heads=2)
tokens = te.randint(20, (2, 8))
loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
"""
BROKEN = """
class Cube(te.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        return dy * 2 * x**2
"""
# The names and values that the debugger's table view shows. That is a canvas, so it cannot be read from the page.
VARIABLES = """() => {
    const sidebar = [...jupyterapp.shell.widgets("right")].find((widget) => widget.id === "jp-debugger-sidebar");
    const { variables } = sidebar.variables._tree._model?.scopes?.[0] ?? sidebar.variables._tree.model.scopes[0];
    return Object.fromEntries(variables.map(({ name, value }) => [name, value]));
}"""


@pytest.fixture(scope="module")
def notebook(lab, browser):
    opened = lab.open(browser, [SET_UP, "", ""])
    opened.run(0)
    yield opened
    opened.close()


@pytest.fixture(params=["jupyterlab", "saved page"])
def show(request, notebook, browser, tmp_path):
    """Runs code that makes `view`, and gives its widget."""
    errors, page = [], notebook.page if request.param == "jupyterlab" else browser.new_page(offline=True)
    page.on("pageerror", lambda error: errors.append(error))

    def show(code):
        if request.param == "jupyterlab":
            return notebook.run(1, code + "\nview").locator(".te")
        notebook.run(1, f"{code}\nview.save({str(tmp_path / 'page.html')!r})")
        page.goto((tmp_path / "page.html").as_uri())
        return page.locator(".te")

    yield show
    if page is not notebook.page:
        page.close()
    assert not errors


@pytest.fixture
def is_live(request):
    return request.node.callspec.params["show"] == "jupyterlab"


def press(widget, label):
    widget.get_by_role("button", name=label, exact=True).click()


def box(widget, title):
    return widget.locator(".box").filter(has=widget.page.get_by_text(title, exact=True))


def test_stepping_by_button_key_and_slider_moves_gradients_and_not_boxes(show):
    widget = show(SCALARS)
    press(widget, "Step")
    expect(widget.locator(".chain")).to_contain_text("∂L/∂h += ∂L/∂loss × ∂loss/∂h = 1 × 12 = 12")
    expect(widget.locator(".rule")).to_contain_text("da = None if b is None else dy * b")
    places = [each.bounding_box() for each in widget.locator(".box.leaf > rect").all()]
    widget.page.keyboard.press("ArrowRight")
    expect(widget.locator(".sum")).to_contain_text("12 + 9 = 21")
    widget.get_by_label("Timeline").fill("3")
    expect(box(widget, "x")).to_contain_text("grad 135")
    press(widget, "Back")
    expect(box(widget, "x")).to_contain_text("grad 9")
    expect(widget.locator(".box.current")).to_contain_text("add")
    assert places == [each.bounding_box() for each in widget.locator(".box.leaf > rect").all()]
    press(widget, "⇤")
    press(widget, "Play")
    expect(widget.locator(".counter")).to_have_text("3 / 3")


def test_a_hook_is_given_as_the_reason_for_what_cannot_be_shown(show, is_live):
    hooked = "x = te.ones(2, requires_grad=True)\nh = x.exp()\nh.register_hook(lambda grad: 0 * grad)\nloss = h.sum()\n"
    widget = show(hooked + "view = te.explore(loss, gradients=True)")
    expect(widget.locator(".status")).to_contain_text("Edges cannot be coloured. A hook at h may change")
    widget = show(hooked + "view = te.explore(te.BackwardStepper(loss))")
    press(widget, "Step")
    expect(widget.locator(".counter")).to_have_text("1 / 2")
    press(widget, "Step")
    if is_live:
        expect(box(widget, "x")).to_contain_text("grad [0, 0]")
    else:
        widget.page.evaluate("new Promise(requestAnimationFrame)")
        expect(widget.locator(".status")).to_contain_text("before one that runs your own code or hook")


def test_breakpoints_into_and_over_in_a_transformer(show):
    widget = show(
        TRANSFORMER + "stepper = te.BackwardStepper(loss)\nstepper.break_at(op='gelu')\nview = te.explore(stepper)"
    )
    press(widget, "Run")
    expect(widget.locator(".panel")).to_contain_text(re.compile("Stopped at op gelu.*blocks.2.mlp.gelu", re.S))
    expect(widget.locator(".box.current")).to_contain_text("3 × Block")
    press(widget, "● op gelu ×")
    widget.get_by_label("Add a breakpoint").select_option("module blocks.1.attention")
    press(widget, "Run")
    expect(widget.locator(".panel")).to_contain_text("in module blocks.1.attention.output")
    press(widget, "Into")
    expect(widget.locator(".box.current")).to_contain_text("linear")
    expect(widget.locator(".received .heat")).to_be_visible()
    press(widget, "Step"), press(widget, "Into")
    expect(widget.locator(".panel h3")).to_contain_text("part 1 of")
    press(widget, "Over"), press(widget, "Over")
    expect(widget.locator(".panel h3")).not_to_contain_text("part")
    expect(widget.locator(".panel")).to_contain_text("in module blocks.1.attention")


def test_folding_searching_clicking_panning_and_zooming(show):
    widget = show(TRANSFORMER + "view = te.explore(loss)")
    box(widget, "3 × Block").locator(".fold").click()
    expect(box(widget, "blocks.1")).to_be_attached()
    widget.get_by_label("Search").fill("blocks.1.mlp.hidden.weight")
    widget.get_by_label("Search").press("Enter")
    expect(widget.locator(".box.selected")).to_contain_text("blocks.1.mlp.hidden.weight")
    expect(widget.locator(".box.selected")).to_be_in_viewport()
    expect(widget.locator(".facts").first).to_contain_text("shape(64, 16)strides(16, 1)dtypefloat32devicecpu")
    expect(widget.locator(".panel .histogram")).to_have_count(2)
    press(widget, "Refold")
    expect(box(widget, "3 × Block")).to_be_attached()
    box(widget, "linear").click()
    expect(widget.locator(".saved")).to_contain_text("Saved for backward: 2.3 kB")
    expect(widget.locator(".source")).to_contain_text("loss = nn.functional.cross_entropy")

    sheet, mouse = widget.locator(".sheet"), widget.page.mouse
    fitted, canvas = sheet.bounding_box(), widget.locator(".canvas").bounding_box()
    (
        mouse.move(canvas["x"] + 5, canvas["y"] + 5),
        mouse.down(),
        mouse.move(canvas["x"] + 55, canvas["y"] + 5),
        mouse.up(),
    )
    assert sheet.bounding_box()["x"] == pytest.approx(fitted["x"] + 50, abs=1)
    press(widget, "+")
    assert sheet.bounding_box()["width"] == pytest.approx(fitted["width"] * 1.25, abs=1)
    press(widget, "Fit")
    assert sheet.bounding_box() == pytest.approx(fitted, abs=1)


def test_the_first_nan_names_its_forward_line(show):
    widget = show(
        "w = te.zeros(3, requires_grad=True)\nroots = w.sqrt()\nview = te.explore(te.BackwardStepper(roots.sum() * 2))"
    )
    widget.get_by_label("Add a breakpoint").select_option(label="the first NaN or infinity")
    press(widget, "Run")
    expect(widget.locator(".anomaly")).to_contain_text("roots = w.sqrt()")


def test_checking_a_node_and_asking_why(show, is_live):
    """A saved page runs no code of the user's, so it has only the checks that were asked for before."""
    code = "a, b = te.ones(2, requires_grad=True), te.ones(2, requires_grad=True)\nfixed = b.detach()\n"
    code += "view = te.explore((Cube.apply(a) * fixed).sum())"
    widget = show(BROKEN + code + ("" if is_live else "\nview._answer('check_all')"))
    expect(widget.locator(".missing")).to_contain_text("fixed = b.detach()")
    widget.get_by_label("Parameter").select_option("a")
    expect(widget.locator(".why")).to_contain_text("a does get a gradient" if is_live else "use te.why_no_grad")
    box(widget, "Cube").click()
    press(widget, "Check this node")
    expect(widget.locator(".wrong")).to_contain_text("each by a factor of 0.6667")


def test_edges_show_a_vanishing_gradient(show):
    widget = show("x = te.ones(3, requires_grad=True)\nview = te.explore((x * 1e-4 * 1e-5).sum())")
    widget.get_by_label("Gradient size").check()
    for size in ("<10", "<1e-5", "<1e-8"):
        expect(widget.locator(f'.edge[data-size="{size}"]')).to_have_count(1)


def test_names_stay_text(show):
    name = '</script><img src=x onerror="alert(1)">'
    widget = show(
        f"model = nn.Sequential()\nmodel.add_module({name!r}, nn.Linear(2, 1))\nview = te.explore(model, te.ones(2))"
    )
    box(widget, f"{name}.bias").click()
    expect(widget.locator(".panel h3")).to_contain_text(f"{name}.bias")
    assert widget.locator("img").count() == 0


def test_the_strides_view_lights_up_one_place(show):
    widget = show("view = te.explore(te.arange(3).expand(2, 3))")
    widget.locator(".cell").nth(4).hover()
    expect(widget.locator(".status")).to_have_text("[1, 1] is at 0 + 1 × 0 + 1 × 1 = 1")
    expect(widget.locator(".cell.current")).to_have_count(3)


def test_the_widget_and_the_kernel_share_one_stepper(notebook):
    widget = notebook.run(1, SCALARS + "view").locator(".te")
    press(widget, "Run")
    expect(widget.locator(".counter")).to_have_text("3 / 3")
    expect(notebook.run(2, "stepper.back()\nprint(x.grad)")).to_have_text("tensor(135.)")
    expect(widget.locator(".counter")).to_have_text("2 / 3")
    with notebook.page.expect_download() as download:
        press(widget, "Save page")
    assert download.value.path().read_text(encoding="utf-8").startswith("<!DOCTYPE html>")


def test_the_page_stands_in_where_widgets_cannot_run(notebook):
    widget = notebook.run(1, SCALARS + "te.explore(stepper, live=False)").frame_locator("iframe").locator(".te")
    press(widget, "Run")
    expect(widget.locator(".box.leaf")).to_contain_text("grad 135")


def test_clearing_the_output_frees_the_tensors(notebook):
    code = "import weakref\ny = te.ones(999, requires_grad=True).exp()\nheld = weakref.ref(y._storage)\n"
    notebook.run(1, code + "view = te.explore(y.sum())\ndel y\nview").locator(".box").first.wait_for()
    expect(notebook.run(2, "print(held() is None)")).to_have_text("False")
    notebook.run(1, "pass")
    for _ in range(60):
        if notebook.run(2).inner_text().strip() == "True":
            return
        notebook.page.wait_for_timeout(500)
    pytest.fail("The view still holds its tensors.")


def test_it_follows_the_dark_theme(lab, browser):
    notebook = lab.open(browser, [SET_UP + SCALARS + "view"], dark=True)
    widget = notebook.run(0).locator(".te")
    expect(widget).to_have_css("background-color", "rgb(21, 25, 30)")
    expect(widget.locator("text.ink").first).to_have_css("fill", "rgb(230, 235, 240)")
    notebook.close()


def test_jupyterlabs_debugger_stops_in_our_rule_and_in_the_users(lab, browser):
    notebook = lab.open(
        browser, [(SET_UP + BROKEN).strip(), "Cube.apply(te.tensor(0.5, requires_grad=True)).tanh().backward()"]
    )
    page = notebook.page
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
    page.locator("input[placeholder='Filter sources']").fill("trigonometry")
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
