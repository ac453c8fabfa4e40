"""The learner's copies of the chapters, and what becomes of them when the package is upgraded.

A copy's metadata has the **edition** that it was made from: a hash of the text of its cells. Hashing the cells again
tells whether it has been edited since. Outputs do not count, so running a chapter is no edit.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from pathlib import Path
from typing import Any, Literal

from tinygrad_edu_kernels.text import read_text

KEY, VERSION = "tinygrad_edu", 1
MEGABYTES = 250  # A larger copy is not read, and so counts as edited.

Outcome = Literal["copied", "kept", "updated", "offered"]


def shipped_chapters() -> list[Path]:
    """They lie inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "chapters" if (package / "chapters").is_dir() else package.parent / "chapters"
    return sorted(folder.glob("*.ipynb"))


def _edition(notebook: Any) -> str:
    cells = [[cell["cell_type"], "".join(cell["source"])] for cell in notebook["cells"]]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:16]


def _examine(copy: Path) -> tuple[str | None, bool]:
    """The edition that it was made from, and whether it is still that. What we cannot read is the learner's."""
    try:
        notebook = json.loads(read_text(copy, MEGABYTES))
        stamp = notebook["metadata"][KEY]
        if stamp["version"] == VERSION:
            return stamp["edition"], stamp["edition"] == _edition(notebook) and not copy.is_symlink()
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        pass
    return None, False


def _write(notebook: Any, target: Path) -> None:
    draft = target.with_name(f".{target.name}.{os.getpid()}")  # Half a chapter would look like an edited one.
    try:
        draft.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def bring(chapter: Path, folder: Path) -> tuple[Outcome, Path]:
    """Sees that the folder has this edition of the chapter: under its own name, or beside an edited copy."""
    notebook = json.loads(chapter.read_bytes())
    edition = _edition(notebook)
    notebook["metadata"][KEY] = {"version": VERSION, "edition": edition}
    first = folder / chapter.name
    for copy in [first, *sorted(folder.glob(f"{chapter.stem}.new*.ipynb"))]:
        if _examine(copy)[0] == edition:
            return "kept", copy
    beside = (folder / f"{chapter.stem}.new{number if number > 1 else ''}.ipynb" for number in itertools.count(1))
    target = next(copy for copy in itertools.chain([first], beside) if not os.path.lexists(copy) or _examine(copy)[1])
    outcome: Outcome = "offered" if target != first else "updated" if first.exists() else "copied"
    _write(notebook, target)
    return outcome, target
