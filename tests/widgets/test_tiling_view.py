"""The tiling view, in JupyterLab and as a saved page."""

import re

import pytest

import tinygrad_edu as te
from tinygrad_edu_kernels import tasks

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect


def click(view, name):
    view.get_by_role("button", name=name).first.click()


def drawn(view, buffer, layer):
    path = view.locator(".buffer").nth(buffer).locator(f"path.{layer}").get_attribute("d")
    return {(int(row), int(column)) for column, row in re.findall(r"M(\d+) (\d+)", path)}


@pytest.fixture
def saved(browser, tmp_path):
    page = browser.new_page()

    def show(record):
        te.explore(record).save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        return page.locator(".te.tiling")

    yield show
    page.close()


def test_it_steps_and_zooms_in_jupyterlab(lab, browser):
    notebook = lab.open(browser, ['import tinygrad_edu as te\nte.explore(te.tiling("cuda/shared_tiles"))'])
    view = notebook.run(0).locator(".te.tiling")
    expect(view.locator(".phase")).to_contain_text("1 / 9load from global memory into shared memory")
    assert drawn(view, 0, "read") == {(row, column) for row in range(16) for column in range(16)}
    click(view, "Step")
    expect(view.locator(".lit")).to_contain_text("__syncthreads();  // Both tiles are complete")
    notebook.page.keyboard.press("ArrowRight")
    expect(view.locator(".lit")).to_contain_text("total +=")

    click(view, "warp")
    assert drawn(view, 3, "read") == {(row, column) for row in range(2) for column in range(16)}
    click(view, "thread")
    view.get_by_label("Which one").select_option(label="(2, 3)")
    assert drawn(view, 0, "copied") == {(3, k) for k in range(16)} and drawn(view, 2, "chosen") == {(3, 2)}
    expect(view.locator(".registers")).to_contain_text("accumulator: C[3, 2]")
    expect(view.locator(".cost")).to_contain_text("Warp 1 needs 1 pass")
    click(view, "Back")
    expect(view.locator(".phase")).to_contain_text("2 / 9barrier")
    notebook.close()


def test_two_rungs_step_together_and_show_their_sectors(saved):
    view = saved(te.tiling("cuda/naive").beside(te.tiling("cuda/shared_tiles")))
    expect(view.locator(".cost")).to_contain_text(["16 sectors of 32 bytes, where 2 would do", "4 sectors"])
    expect(view.locator(".warp").first.locator("rect.fill-plain-fill")).to_have_count(16 * 7)
    view.press("End")
    expect(view.locator(".phase")).to_contain_text(["store the accumulators", "9 / 9store the accumulators"])
    click(view, "Play")
    expect(view.locator(".phase").last).to_contain_text("barrier")


def test_a_fault_jumps_to_its_step(saved):
    view = saved(te.tiling(tasks.load("gemm").wrong["no_second_barrier"]))
    view.press("Home")
    expect(view.locator(".listing .wrong")).to_have_count(0)
    click(view, "race on line 12")
    expect(view.locator(".phase")).to_contain_text("4 / 7load")
    expect(view.locator(".listing .wrong.asking")).to_contain_text("b_tile[y][x] =")


def test_a_bank_conflict_is_drawn(saved):
    view = saved(te.tiling(tasks.load("gemm").wrong["uncoalesced"]))
    click(view, "Step")
    click(view, "Step")
    expect(view.locator(".cost")).to_contain_text("8 passes through the 32 banks: 7 bank conflicts")
    expect(view.locator(".warp rect.fill-fault")).to_have_count(14)


def test_a_thread_shows_its_fragments(saved):
    view = saved(te.tiling("cuda/tensor_cores", m=64, n=64, k=16))
    for name in ("Step", "Step", "thread"):
        click(view, name)
    view.get_by_label("Which one").select_option(index=5)
    expect(view.locator(".phase")).to_contain_text("read fragments")
    assert drawn(view, 0, "copied") == {(row, k) for row in (1, 9, 17, 25) for k in (2, 3, 10, 11)}
    expect(view.locator(".cost")).to_contain_text("1 pass through the 32 banks: no conflict")
