"""Text that a notebook shows as Markdown, and a terminal as it is."""

from __future__ import annotations

import inspect
import textwrap
from pathlib import Path
from typing import Any


class Note(str):
    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return str(self)


def code_block(thing: Any) -> str:
    return f"```python\n{textwrap.dedent(inspect.getsource(thing))}```"


def show_source(*things: Any) -> Note:
    """The real source of functions or classes of the engine, with the file that each is in."""
    blocks = []
    for thing in map(inspect.unwrap, things):
        parts = Path(inspect.getfile(thing)).parts
        start = max((at for at, part in enumerate(parts) if part.startswith("tinygrad_edu")), default=-1)
        blocks.append(f"`{'/'.join(parts[start:])}`\n\n{code_block(thing)}")
    return Note("\n\n".join(blocks))
