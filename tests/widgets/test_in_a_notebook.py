"""The workbench as one output among others: whose keys are whose, and what outlasts a reload or a restart."""

from xml.etree import ElementTree

import pytest

from viewing import CUBE, SCALARS, SET_UP, TRANSFORMER, box, choose, expect, expect_position, find, keys, press


def eventually(notebook, expression):
    for _ in range(60):
        if notebook.run(2, f"print({expression})").inner_text().strip() == "True":
            return
        notebook.page.wait_for_timeout(300)
    pytest.fail(f"It never came true: {expression}")


def test_the_workbench_and_the_cells_share_one_stepper(notebook, live):
    bench = live(SCALARS)
    keys(bench, "End")
    expect_position(bench, 6)
    eventually(notebook, "x.grad is not None and x.grad.item() == 135")
    notebook.run(2, "stepper.back()")
    expect_position(bench, 5)


def test_the_notebook_keeps_its_keys_and_its_wheel(notebook, live):
    page, cells = notebook.page, notebook.page.locator(".jp-Cell")
    bench = live(TRANSFORMER + "view = te.explore(loss)")
    count = cells.count()
    bench.get_by_label("Search").click()
    page.keyboard.type("add dd 00 ii xab")  # All of these are the notebook's shortcuts.
    expect(bench.get_by_label("Search")).to_have_value("add dd 00 ii xab")
    assert cells.count() == count
    box(bench, "3 × Block").click()
    keys(bench, "ArrowDown")
    expect(box(bench, "layer 1")).to_be_visible()
    expect(cells.nth(1)).to_contain_class("jp-mod-active")

    bench.locator(".canvas").hover()
    top = bench.bounding_box()["y"]
    page.mouse.wheel(0, -150)
    page.wait_for_function(
        "([bench, top]) => bench.getBoundingClientRect().y > top + 50", arg=[bench.element_handle(), top]
    )
    with page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
        keys(bench, "Control+s")
    assert "te-root" in notebook.path.read_text(encoding="utf-8")
    prompt = cells.nth(1).locator(".jp-InputPrompt")
    before = prompt.inner_text()
    keys(bench, "Shift+Enter")
    expect(prompt).not_to_have_text(before)
    expect(cells.nth(2)).to_contain_class("jp-mod-active")


def test_a_view_is_as_it_was_left_after_a_reload_and_a_restart(lab, browser):
    code = "a = te.ones(2, requires_grad=True)\ncubed = Cube.apply(a.exp())\nte.explore((cubed * 2).sum())"
    notebook = lab.open(browser, [(SET_UP + CUBE).strip(), code, "pass"])
    page = notebook.page
    notebook.run(0)
    bench = notebook.run(1).locator(".te")
    for number in (5, 6, 7):
        press(bench, "Step")
        expect_position(bench, number)
    page.locator("[data-memo]").wait_for(state="attached")
    page.wait_for_timeout(500), notebook.run(2)
    with page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
        keys(bench, "Control+s")
    page.evaluate("localStorage.clear()")  # As on another computer.
    notebook.reload()
    expect_position(bench, 7)
    press(bench, "Check this gradient numerically")  # The kernel is still there.
    expect(bench.locator(".verdict")).to_contain_text("factor of 0.6667")

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    press(bench, "Step")
    expect(bench.locator(".notice")).to_contain_text("Run the cell that ends with “te.explore((cubed * 2).sum())”")
    press(bench, "Back")
    expect_position(bench, 6)
    notebook.reload()
    expect_position(bench, 6)
    press(bench, "Step")
    expect(bench.locator(".card")).to_contain_text("sends to a.exp()")
    expect(page.get_by_text("model not found")).to_have_count(0)
    notebook.close()


def test_the_widget_goes_into_a_box_and_its_traits_work_both_ways(notebook, live):
    code = (
        "import ipywidgets\nwidget, seen = view.widget, []\nwidget.observe(lambda c: seen.append(c.new), 'selection')\n"
    )
    bench = live(SCALARS + code + "view = ipywidgets.VBox([ipywidgets.Label('Above'), widget])")
    press(bench, "Step")
    eventually(notebook, "widget.cursor == 4 and seen[-1]['name'] == 'loss'")
    notebook.run(2, "widget.cursor = 6")
    expect(box(bench, "x")).to_contain_text("grad135")
    notebook.run(2, "widget.selection = {'name': 'x'}")
    expect(bench.locator(".detail .name")).to_have_text("x")


def test_save_gives_a_page_and_pictures(show, browser, tmp_path):
    bench = show(SCALARS)
    press(bench, "Step")
    for kind in ("HTML", "SVG", "PNG"):
        with bench.page.expect_download() as download:
            choose(bench, "Save", kind)
        download.value.save_as(tmp_path / f"saved.{kind.lower()}")
    assert (tmp_path / "saved.png").read_bytes().startswith(b"\x89PNG")
    assert "h + x" in "".join(ElementTree.parse(tmp_path / "saved.svg").getroot().itertext())
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "saved.html").as_uri())
    expect_position(page, 4)
    press(page, "Step")
    expect(page.locator(".chain")).to_contain_text("12 + 9 = 21")
    page.close()


def test_a_view_that_is_not_live_steps_and_leaves_the_stepper(notebook, live):
    bench = live(SCALARS + "view = te.explore(stepper, live=False)")
    keys(bench, "End")
    expect(box(bench, "x")).to_contain_text("grad135")
    eventually(notebook, "x.grad is None")


def test_an_old_grad_is_not_shown_as_this_graphs(live):
    bench = live("w = te.tensor(2.0, requires_grad=True)\n(w * 77).backward()\nview = te.explore(w * 3)")
    find(bench, "w")
    expect(bench.locator(".tile.gradient")).to_contain_text("None has arrived")
    keys(bench, "End")
    expect(box(bench, "w")).to_contain_text("grad3")


def test_clearing_the_output_frees_the_tensors(notebook, live):
    code = "import weakref\ny = te.ones(999, requires_grad=True).exp()\nheld = weakref.ref(y._storage)\n"
    bench = live(code + "view = te.explore(y.sum())\ndel y")
    eventually(notebook, "held() is not None")
    bench.locator(".box").first.click()
    notebook.command("notebook:clear-cell-output")
    eventually(notebook, "held() is None")


def test_the_workbench_and_the_static_pictures_follow_the_dark_theme(lab, browser):
    image = pytest.importorskip("PIL.Image")
    notebook = lab.open(browser, [SET_UP + SCALARS + "view", "te.graph(loss)"], dark=True)
    bench = notebook.run(0).locator(".te")
    expect(bench).to_have_css("background-color", "rgb(21, 25, 30)")
    expect(bench.locator("text.ink").first).to_have_css("fill", "rgb(230, 235, 240)")
    notebook.run(1).locator("img").screenshot(path=lab.folder / "graph.png")
    assert max(image.open(lab.folder / "graph.png").convert("RGB").getpixel((3, 3))) < 60
    notebook.close()
