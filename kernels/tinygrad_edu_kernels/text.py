"""Text from a user's file, and to their terminal. It lies in the lowest layer because the kernel tasks need it too."""

import codecs
import re
import sys
from pathlib import Path

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file. Unpack it, or save it as CSV or plain text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV or plain text",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF-": "a PDF. Save it as plain text",
}


def read_text(path: Path, megabytes: int, **options: str) -> str:
    """Refuses a larger file. `options` are those of `decode`."""
    with path.open("rb") as file:
        content = file.read(megabytes * 10**6 + 1)
    if len(content) > megabytes * 10**6:
        raise ValueError(f"{path} is larger than the limit of {megabytes} MB. Use a smaller file.")
    return decode(content, str(path), **options)


def decode(
    content: bytes, name: str, encoding: str = "utf-8", errors: str = "strict", remedy: str = "Save it as UTF-8."
) -> str:
    """As the byte-order mark says, or else by `encoding`. Lines end in `\\n`. Errors call the file `name`."""
    import webencodings

    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this refuses codecs that are not for text, such as "hex".
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Some usual ones: utf-8, cp1252, cp1251, gbk.") from None
    for magic, what in _NOT_TEXT.items():
        if content.startswith(magic):
            raise ValueError(f"{name} is {what}.")
    try:
        text, _ = webencodings.decode(content, webencodings.Encoding(encoding, codecs.lookup(encoding)), errors)
    except UnicodeDecodeError as error:
        line, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
        raise ValueError(f"{name}, line {line}: byte 0x{byte:02X} is not {error.encoding} text. {remedy}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{name}, line {line}: a zero byte shows that it is no text, or in another encoding. {remedy}")
    # A tool may add a second mark, and old ones on Windows end a file with Ctrl-Z.
    return re.sub(r"\r\r\n|\r\n?", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def printable(text: str, cross: str = "x") -> str:
    """For `print`, which on Windows may write to a file or a pipe in an encoding that has no tick."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "✓".encode(encoding, "ignore").decode(encoding):
        text = text.replace("✓", "ok").replace("✗", cross)
    return text.encode(encoding, "backslashreplace").decode(encoding)
