"""Programs to look at, and ways to work a workbench with real keys and a real mouse."""

import runpy

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

SET_UP = """
import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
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
loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
"""
CUBE = """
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
U_NET = """
class Double(nn.Sequential):
    def __init__(self, a, b):
        super().__init__(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())

class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.downs, self.middle = nn.ModuleList([Double(1, 4), Double(4, 8), Double(8, 16)]), Double(16, 16)
        self.ups = nn.ModuleList([Double(32, 8), Double(16, 4), Double(8, 4)])

    def forward(self, x):
        skips = []
        for down in self.downs:
            skips.append(down(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for up in self.ups:
            x = up(te.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1))
        return x

view = te.explore(UNet(), te.randn(2, 1, 16, 16))
"""
LSTM = """
embed, cell, head = nn.Embedding(20, 8), nn.LSTMCell(8, 12), nn.Linear(12, 5)
state = None
for x in embed(te.randint(20, (3, 12))).unbind(1):
    state = cell(x, state)
view = te.explore(te.BackwardStepper(head(state[0]).sum()))
"""
STEP = """
model = nn.Sequential(nn.Linear(40, 200), nn.Tanh(), nn.Linear(200, 1))
optimizer = te.optim.Adam(model.parameters())
def step(x):
    optimizer.zero_grad()
    hidden = model[1](model[0](x))
    model[2](hidden).sum().backward()
    optimizer.step()
"""
RUN = STEP + "with te.record() as run:\n    step(te.ones(30, 40))\nview = te.explore(run)\n"


def view_from(code, folder):
    path = folder / f"program_{len(list(folder.iterdir()))}.py"
    path.write_text(SET_UP + code, encoding="utf-8")
    return runpy.run_path(str(path))["view"]


def press(bench, name, role="button"):
    bench.get_by_role(role, name=name, exact=True).first.click()


def choose(bench, menu, start):
    press(bench, menu)
    bench.get_by_role("menuitem", name=start).click()


def keys(bench, *names):
    for name in names:
        bench.page.keyboard.press(name)


def find(bench, words):
    keys(bench, "/")
    bench.page.keyboard.type(words)
    keys(bench, "Enter")


def pick(bench, name, start):
    """A list takes the option that starts with what is typed."""
    bench.get_by_label(name, exact=True).press_sequentially(start)


def box(bench, title):
    return bench.locator(".box").filter(has=bench.page.get_by_text(title, exact=True))


def position(bench):
    return int(bench.locator(".track[aria-valuenow]").get_attribute("aria-valuenow"))


def expect_position(bench, number):
    expect(bench.locator(".track")).to_have_attribute("aria-valuenow", str(number))
