"""Films the debugger in JupyterLab for the README: `python tools/capture_debugger.py`. It needs Chromium."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from browser import Lab, chromium  # noqa: E402

CELL = """
import tinygrad_edu as te

x = te.tensor(0.5, requires_grad=True)
w = te.tensor(-1.5, requires_grad=True)
h = (w * x).tanh()
loss = h * (h + x)
te.explore(te.BackwardStepper(loss))
"""


def main() -> None:
    frames = []
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        lab = Lab(Path(folder))
        try:
            notebook = lab.open(browser, [CELL.strip()])
            notebook.page.set_viewport_size({"width": 1100, "height": 1000})
            widget = notebook.run(0).locator(".te")
            for number in range(1, 5):
                widget.get_by_role("button", name="Step", exact=True).click()
                widget.get_by_text(f"Step {number}:").wait_for()
                frames.append(Image.open(io.BytesIO(notebook.page.locator(".jp-Cell").first.screenshot())))
        finally:
            lab.close()
    frames[0].save(ROOT / "docs/images/debugger.gif", save_all=True, append_images=frames[1:], duration=2500, loop=0)


if __name__ == "__main__":
    main()
