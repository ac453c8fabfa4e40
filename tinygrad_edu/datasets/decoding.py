"""The text of a data set's file."""

from __future__ import annotations

import unicodedata
from pathlib import Path

from tinygrad_edu_kernels import text

REMEDY = "Save the file as UTF-8, or name its encoding, as in --encoding cp1252 (Western Windows) or utf-16-le."


def read_text(path: Path, megabytes: int, encoding: str | None) -> str:
    """With `é` as one character, whichever way it was typed."""
    return unicodedata.normalize("NFC", text.read_text(path, megabytes, encoding=encoding or "utf-8", remedy=REMEDY))
