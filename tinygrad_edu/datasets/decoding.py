"""From a file's bytes to its text, however an editor or a spreadsheet saved it."""

from __future__ import annotations

import codecs
import re
import unicodedata
from pathlib import Path

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file. Unpack it, or save it as CSV or plain text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV or plain text",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF-": "a PDF. Save it as plain text",
}


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text with no byte-order mark, with lines that end in `\\n`, and with `é` as one character."""
    content = path.read_bytes()
    for magic, what in NOT_TEXT.items():
        if content.startswith(magic):
            raise ValueError(f"{path} is {what}.")
    encoding = encoding or _encoding_of(content)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Some usual ones: utf-8, cp1252, cp1251, gbk.") from None
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{path}, line {line}: byte 0x{content[error.start]:02X} is not {encoding} text. "
            "Save the file as UTF-8, or name its encoding, as in --encoding cp1251."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{path}, line {line}: there is a zero byte, so the file is binary or damaged. "
            "If it is UTF-16 text, say --encoding utf-16."
        )
    text = text.lstrip("\ufeff").removesuffix("\x1a")  # Old Windows tools end a file with Ctrl-Z.
    return unicodedata.normalize("NFC", re.sub(r"\r\r\n|\r\n?", "\n", text))


def _encoding_of(content: bytes) -> str:
    for mark, encoding in MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:400:2].count(0), content[1:400:2].count(0)
    if max(even, odd) > len(content[:400]) / 4 and not min(even, odd):  # Latin letters in UTF-16 are half zeros.
        return "utf-16-be" if even else "utf-16-le"
    # Western Windows' default, which has no mark. Its accents stand among ASCII letters, where other alphabets make
    # long runs of high bytes; those stay UTF-8, to fail with a message. So does a file that is partly UTF-8.
    no_utf8 = content.decode("utf-8", "ignore").isascii()
    return "cp1252" if no_utf8 and not content.isascii() and not re.search(rb"[\x80-\xff]{4}", content) else "utf-8"
