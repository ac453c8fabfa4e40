"""Numbers and names, as pictures write them."""

from __future__ import annotations

import html
import re
import unicodedata
from typing import Any


def format_numbers(values: Any, digits: int = 4) -> str:
    """A number or nested tuples, with a line for each row."""
    if not isinstance(values, tuple):
        return str(values) if isinstance(values, int) else f"{values + 0:.{digits}g}"
    separator = ",\n" if values and isinstance(values[0], tuple) else ", "
    return f"[{separator.join(format_numbers(value, digits) for value in values)}]"


def printable(text: str, limit: int = 80) -> str:
    """One line of limited length, without the characters that XML cannot hold at all."""
    text = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def escape(text: str, limit: int = 80) -> str:
    """Keeps a user's text as text inside SVG and HTML."""
    return html.escape(printable(text, limit))


def columns(text: str) -> int:
    """How wide `text` is in a code font."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' if number != 1 else ''}"


def bytes_text(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.3g} {unit}" if count < 999 * size else f"{count / size:,.0f} {unit}"
    return counted(count, "byte")
