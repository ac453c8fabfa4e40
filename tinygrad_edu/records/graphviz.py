"""Lays out DOT with the Graphviz inside pygraphviz's wheel, so that none has to be installed.

Layout can take minutes even on a small graph, and does not notice Ctrl-C. So it runs in a process of its own.
"""

from __future__ import annotations

import re
import subprocess
import sys

from . import style
from .text import escape

TIME_LIMIT = 10.0  # Seconds.

_WORKER = """
import sys, pygraphviz
sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.buffer.read().decode()).draw(format="svg", prog="dot"))
"""


def render(dot: str) -> str | None:
    """The SVG, or None if layout runs out of time."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _WORKER], input=dot.encode(), capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        raise RuntimeError(
            "Graphviz could not draw the graph. Try: pip install --upgrade pygraphviz\n"
            + done.stderr.decode(errors="replace")[-1000:]
        )
    svg = done.stdout.decode()
    svg = re.sub(r"<!--.*?-->\n?|<title>.*?</title>\n?", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return re.sub(r'font-family="[^"]*"', f'font-family="{style.FONT}"', svg)


def text_card(lines: list[str]) -> str:
    """A picture of a few lines of text, for what is too large to draw."""
    rows = "".join(f'<text x="16" y="{28 + 20 * row}">{escape(line, 100)}</text>' for row, line in enumerate(lines))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{24 + 20 * len(lines)}" fill="{style.INK}" '
        f'font-family="{style.FONT}" font-size="13"><rect width="100%" height="100%" fill="{style.PLAIN_FILL}"/>'
        f"{rows}</svg>"
    )
