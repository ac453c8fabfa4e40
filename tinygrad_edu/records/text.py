"""Numbers and names, as pictures write them."""

from __future__ import annotations

import html
import re
from typing import Any


def format_numbers(values: Any) -> str:
    """A number or nested tuples, to four digits, with a line for each row."""
    if not isinstance(values, tuple):
        return str(values) if isinstance(values, int) else f"{values + 0:.4g}"
    separator = ",\n" if values and isinstance(values[0], tuple) else ", "
    return f"[{separator.join(map(format_numbers, values))}]"


def escape(text: str, limit: int = 80) -> str:
    """Keeps a user's text as text inside DOT's HTML labels, SVG and HTML."""
    text = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)  # XML cannot hold these at all.
    return html.escape(text if len(text) <= limit else text[: limit - 1] + "…")
