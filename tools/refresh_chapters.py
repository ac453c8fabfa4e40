"""Runs chapters and stores their outputs, as they are committed: `python tools/refresh_chapters.py [NOTEBOOK ...]`.

A widget's output keeps only its static picture. A widget needs the kernel that made it, and the picture is what
GitHub's preview and a freshly opened copy show. A cell that is tagged `reveals-solution` keeps no output.
"""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    started = time.monotonic()
    NotebookClient(
        notebook, kernel_name="python3", record_timing=False, store_widget_state=False, coalesce_streams=True
    ).execute()
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        if "reveals-solution" in cell.metadata.get("tags", ()):
            cell.outputs, cell.execution_count = [], None
        for output in cell.get("outputs", ()):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.monotonic() - started:.0f} s, {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    for chapter in (
        map(Path, sys.argv[1:]) if sys.argv[1:] else sorted(Path(__file__).parents[1].glob("chapters/*.ipynb"))
    ):
        refresh(chapter)
