import re

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

STEP = """
import tinygrad_edu as te
model = te.nn.Sequential(te.nn.Linear(40, 200), te.nn.Tanh(), te.nn.Linear(200, 1))
@te.compile
def step(x):
    model.zero_grad()
    model(x).sum().backward()
for _ in range(3):
    step(te.ones(300, 40))
view = te.explore(step)
"""


def scrub_and_follow_a_block(view):
    counter, slider = view.locator(".memory .counter"), view.get_by_label("Moment")
    at_peak = counter.inner_text()
    slider.fill("0")
    expect(counter).to_contain_text("kernel 1 of")
    expect(view.locator(".alive")).to_contain_text("48 kB")
    expect(view.locator(".alive")).not_to_contain_text("gradient of tanh")
    view.get_by_role("button", name="Peak").click()
    expect(counter).to_have_text(at_peak)
    view.locator(".alive tr", has_text=re.compile("activationtanh in layer 1")).click()
    expect(view.locator(".memory .status")).to_contain_text("model(x).sum().backward()")
    expect(view.locator(".panel h3")).to_contain_text("matmul + add + tanh")
    expect(view.locator(".panel .generated")).to_contain_text("def kernel")


def test_a_block_leads_to_its_kernel_live_and_in_a_saved_page(lab, browser):
    notebook = lab.open(browser, [STEP + "view.save('step.html')\nview"])
    scrub_and_follow_a_block(notebook.run(0).locator(".te-pair"))
    notebook.close()
    page = browser.new_context(offline=True).new_page()
    page.goto((lab.folder / "step.html").as_uri())
    scrub_and_follow_a_block(page.locator(".te-pair"))
