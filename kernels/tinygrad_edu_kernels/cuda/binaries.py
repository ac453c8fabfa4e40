"""CUDA C to machine code for one kind of GPU, kept on disk."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import threading
from functools import cache
from pathlib import Path

import platformdirs

from ..simulator import compiler


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tinygrad-edu-", ignore_cleanup_errors=True)


def _folder() -> Path:
    """A read-only home gets a temporary one."""
    root = os.environ.get("TINYGRAD_EDU_CACHE") or platformdirs.user_cache_dir("tinygrad-edu", appauthor=False)
    folder = Path(root, "cuda")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(_temporary_folder().name)


def architecture(capability: int) -> str:
    return f"sm_{capability}" + "a" * (capability == 90)  # The "a" adds what only that chip has: `wgmma`.


def build(source: str, capability: int) -> Path:
    """The file of machine code. Its name is a hash of all that went into it, and a checksum lies beside it."""
    name = hashlib.sha256(repr((source, capability, compiler.version())).encode()).hexdigest()[:24]
    path, receipt = _folder() / f"{name}.cubin", _folder() / f"{name}.sha256"
    with contextlib.suppress(OSError):
        if receipt.read_bytes() == hashlib.sha256(path.read_bytes()).digest():
            return path
    code = compiler.to_machine_code(source, architecture(capability))
    for target, content in ((path, code), (receipt, hashlib.sha256(code).digest())):
        draft = target.with_suffix(f".{os.getpid()}-{threading.get_ident()}")  # Others may be writing the same.
        draft.write_bytes(content)
        draft.replace(target)
    return path
