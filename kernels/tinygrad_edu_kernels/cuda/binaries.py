"""CUDA C to machine code for one kind of GPU, kept on disk."""

from __future__ import annotations

import contextlib
import hashlib
from pathlib import Path

from ..disk import in_cache, make_room, mark_used, write_whole
from ..simulator import compiler


def architecture(capability: int) -> str:
    return f"sm_{capability}" + ("a" if capability == 90 else "")  # The "a" adds what only that chip has: `wgmma`.


def build(source: str, capability: int) -> Path:
    """The file of machine code. Its name is a hash of all that went into it, and a checksum lies beside it."""
    name = hashlib.sha256(repr((source, capability, compiler.version())).encode()).hexdigest()[:24]

    def build_in(folder: Path) -> Path:
        path, receipt = folder / f"{name}.cubin", folder / f"{name}.sha256"
        with contextlib.suppress(OSError):
            if receipt.read_bytes() == hashlib.sha256(path.read_bytes()).digest():
                mark_used(path)
                mark_used(receipt)
                return path
        code = compiler.to_machine_code(source, architecture(capability))
        make_room(folder)
        write_whole(path, code)
        write_whole(receipt, hashlib.sha256(code).digest())
        return path

    return in_cache("cuda", build_in)
