"""Films the workbench in JupyterLab for the README: `python tools/capture_debugger.py`. It needs Chromium."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from browser import Lab, chromium  # noqa: E402
from viewing import SET_UP, box, press  # noqa: E402

SCALARS = """
x = te.tensor(0.5, requires_grad=True)
w = te.tensor(-1.5, requires_grad=True)
h = (w * x).tanh()
loss = h * h
te.explore(te.BackwardStepper(loss))
"""
SET_UP_STEP = """
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
optimizer = te.optim.Adam(model.parameters())
images, labels = te.datasets.digits().train
"""
STEP = """
with te.record() as run:
    scores = model(images[:32])
    loss = F.cross_entropy(scores, labels[:32])
    loss.backward()
    optimizer.step()
te.explore(run)
"""


def main() -> None:
    frames = []
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        lab = Lab(Path(folder))

        def film() -> None:
            notebook.page.mouse.move(0, 0)
            notebook.page.wait_for_timeout(500)
            frames.append(Image.open(io.BytesIO(bench.screenshot())))

        try:
            notebook = lab.open(browser, [SET_UP + SET_UP_STEP, SCALARS.strip()])
            notebook.page.set_viewport_size({"width": 1200, "height": 1000})
            notebook.run(0)
            bench = notebook.run(1).locator(".te")
            for _ in range(3):
                press(bench, "Step")
                film()
            notebook.run(1, STEP), notebook.run(1)  # The first step also imports and allocates.
            box(bench, "layer 1").click()
            film()
            bench.get_by_role("button", name="Saved for backward").click()
            film()
            press(bench, "Timeline", "tab")
            film()
        finally:
            lab.close()
    frames[0].save(ROOT / "docs/images/debugger.gif", save_all=True, append_images=frames[1:], duration=2500, loop=0)


if __name__ == "__main__":
    main()
