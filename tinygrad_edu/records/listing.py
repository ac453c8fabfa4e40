"""The user's code beside a graph: the lines to show, and the stretch of one of them that made each call."""

from __future__ import annotations

import ast
import linecache
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import NamedTuple

MOST_LINES = 400  # Of one function or statement.


class Span(NamedTuple):
    listing: int  # Its position in `Graph.listings`.
    line: int
    start: int  # In letters.
    end: int


@dataclass(frozen=True)
class Listing:
    title: str
    lines: tuple[tuple[int, str], ...]  # Each with its number.


@lru_cache(maxsize=64)
def _statements(source: str) -> list[tuple[int, int, int]]:
    """The first and the last line of each, with the last of its heading if it has a body."""
    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    except SyntaxError:
        return []
    found = []
    for node in statements:
        last = node.end_lineno or node.lineno
        found.append((node.lineno, last, max(node.body[0].lineno - 1, node.lineno) if hasattr(node, "body") else last))
    return found


class Listings:
    """A function is listed whole. Of a cell or a script, only the statements that ran an op are, with the headings of
    the blocks around them. So a saved page does not give away whatever else stands there, such as a password.
    """

    def __init__(self) -> None:
        self._shown: dict[str, set[int]] = {}
        self._spans: dict[tuple[int, int], tuple[Span | None, str]] = {}

    def add(self, code: CodeType, offset: int) -> tuple[Span | None, str]:
        """The place of an instruction, and the expression there if that takes one line."""
        if (key := (id(code), offset)) not in self._spans:
            self._spans[key] = self._found(code, offset)
        return self._spans[key]

    def _found(self, code: CodeType, offset: int) -> tuple[Span | None, str]:
        first, last, start, end = next(islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4)
        lines = linecache.getlines(code.co_filename)
        if first is None or not 0 < first <= len(lines):
            return None, ""
        shown = self._shown.setdefault(code.co_filename, set())
        shown.add(first)
        around = [each for each in _statements("".join(lines)) if each[0] <= first <= each[1]]
        for top, _, heading in around:
            shown.update(range(top, min(heading, top + MOST_LINES) + 1))
        if not code.co_name.startswith("<"):
            bottom = max((line or 0 for _, _, line in code.co_lines()), default=first)
            shown.update(range(code.co_firstlineno, min(bottom, code.co_firstlineno + MOST_LINES) + 1))
        raw = lines[first - 1].rstrip().encode()  # Python counts columns in bytes.
        start, end = (len(raw[:at].decode(errors="ignore")) for at in (start or 0, end if last == first else None))
        span = Span(list(self._shown).index(code.co_filename), first, start, end)
        return span, lines[first - 1][start:end] if last == first else ""

    def records(self) -> tuple[Listing, ...]:
        return tuple(
            Listing(_title(path), tuple((at, linecache.getline(path, at).rstrip()[:400]) for at in sorted(shown)))
            for path, shown in self._shown.items()
        )


def _title(path: str) -> str:
    return "a cell" if re.search(r"ipykernel_\d+|<ipython-input", path) else os.path.basename(path)
