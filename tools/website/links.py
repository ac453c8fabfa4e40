"""Links are written to work in the repository. On the site they go to the same page, or to a page of source.

A link such as [`Function.apply`](../tinygrad_edu/autograd/function.py) goes to the line that defines that name. If the
file or the name is gone there is a warning, which fails a strict build.
"""

import ast
import logging
import posixpath
import re
from pathlib import Path

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_for_filename

ROOT = Path(__file__).resolve().parents[2]
log = logging.getLogger("mkdocs.hooks.links")


def line_of(name: str, path: Path) -> int | None:
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".py":
        found = re.search(rf"\b{re.escape(name)}\s*[(<]", text)
        return text.count("\n", 0, found.start()) + 1 if found else None
    node = ast.parse(text)
    for part in name.split("."):
        defined = (
            each
            for each in getattr(node, "body", ())
            if part in [getattr(each, "name", None), *(getattr(x, "id", None) for x in getattr(each, "targets", ()))]
        )
        if (node := next(defined, None)) is None:
            return None
    return node.lineno


class Links:
    def __init__(self, pages: dict[Path, str]) -> None:
        self.pages = pages
        self.sources: dict[Path, str] = {}  # The files that were linked to, and the page that each needs.

    def rewrite(self, markdown: str, path: Path, uri: str) -> str:
        """`markdown` was written at `path`, and will be the page `uri`."""

        def link(found: re.Match[str]) -> str:
            label, target, anchor = found[1], (path.parent / found[2]).resolve(), found[3] or ""
            if not target.is_file():
                log.warning("%s links to %s, which is no file.", path.name, found[2])
                return label
            if target in self.pages:
                there = self.pages[target]
            elif target.is_relative_to(ROOT / "docs"):
                there = target.relative_to(ROOT / "docs").as_posix()
            else:
                there = self.sources[target] = f"source/{target.relative_to(ROOT).as_posix().lstrip('.')}.md"
                anchor = self._anchor(label, target, path)
            return f"[{label}]({posixpath.relpath(there, posixpath.dirname(uri))}{anchor})"

        return re.sub(r"\[([^\]]*)\]\((?!\w+:)([\w./-]+)(#[\w-]+)?\)", link, markdown)

    @staticmethod
    def _anchor(label: str, target: Path, page: Path) -> str:
        if not re.fullmatch(r"`[\w.]+`", label) or (name := label.strip("`")) == target.name:
            return ""
        if (line := line_of(name, target)) is None:
            log.warning("%s links to %s, which %s does not define.", page.name, name, target.name)
            return ""
        return f"#L-{line}"


def source_page(path: Path) -> str:
    formatter = HtmlFormatter(cssclass="highlight source", linenos="inline", linespans="L", wrapcode=True)
    lexer = get_lexer_for_filename(path.name if path.suffix else "script.sh", stripnl=False)
    code = pygments.highlight(path.read_text(encoding="utf-8"), lexer, formatter)
    head = "---\nhide: [navigation, toc]\nsearch: {exclude: true}\n---\n"
    return f"{head}\n# `{path.relative_to(ROOT).as_posix()}`\n\n{code}"
