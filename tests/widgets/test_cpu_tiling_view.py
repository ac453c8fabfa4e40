"""The tiling view of the CPU's rungs."""

import pytest

import tinygrad_edu as te
from tinygrad_edu_kernels.cpu import machine

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect


def test_a_slider_runs_the_kernel_again_in_jupyterlab(lab, browser):
    code = 'import tinygrad_edu as te\nte.explore(te.tiling("cpu/packed", m=8, n=64, k=32, tile_n=32, tile_k=16))'
    notebook = lab.open(browser, [code])
    view = notebook.run(0).locator(".te.tiling")
    expect(view.locator(".phase")).to_contain_text("pack: left 0, first 0, step 0")
    expect(view.locator(".lit").last).to_contain_text("panel[step, column] = b[")
    expect(view.locator(".drawing")).to_contain_text("panel 16 × 32")
    view.get_by_label("tile_k").click(position={"x": 3, "y": 8})
    expect(view.locator(".drawing")).to_contain_text("panel 4 × 32", timeout=20_000)
    notebook.page.keyboard.press("ArrowRight")
    expect(view.locator(".drawing")).to_contain_text("panel 8 × 32", timeout=20_000)
    expect(view.locator(".drawing")).to_contain_text("GFLOP/s on 1 thread")
    view.press("End")
    expect(view.locator(".phase")).to_contain_text("multiply: left 32, first 24, row 0 to 7")
    notebook.close()


def test_a_saved_page_plays_and_marks_the_vector_instructions(browser, tmp_path):
    te.explore(te.tiling("cpu/registers", m=12, n=64, k=16)).save(tmp_path / "view.html")
    page = browser.new_page()
    page.goto((tmp_path / "view.html").as_uri())
    expect(page.locator(".assembly .computes")).to_have_count(machine.ROWS * machine.VECTORS)
    expect(page.get_by_label("tile_k")).to_be_disabled()
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".lit")).to_contain_text(["microkernel("], timeout=20_000)
    expect(page.locator(".registers rect.fill-gradient")).to_have_count(machine.ROWS * machine.VECTORS)
    page.close()
