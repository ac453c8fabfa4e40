"""Where compiled kernels are kept between runs, for the CPU and the GPU alike."""

import atexit
import contextlib
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

T = TypeVar("T")

MOST_ENTRIES = 10_000  # In one folder. An entry takes about 50 KB.
_ENTRY = re.compile(r"[0-9a-f]{24,}(\.\w+)?|\d+-\d+\.draft")  # Nothing else in the folder is ours to delete.
_temporary: Path | None = None


def _is_private(folder: Path) -> bool:
    """What lies there gets run, so nobody else may be able to write to it."""
    status = folder.stat()
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _temporary_folder() -> Path:
    """It is made again if it has vanished, and removed at exit by the process that made it, not by a forked child."""
    global _temporary
    with contextlib.suppress(OSError):
        if _temporary and _is_private(_temporary):
            return _temporary
    folder = _temporary = Path(tempfile.mkdtemp(prefix="tinygrad-edu-"))
    owner = os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder


def in_cache(name: str, work: Callable[[Path], T]) -> T:
    """`work(folder)` in the user's cache or, if that is full, read-only or not private, in a temporary folder."""
    root = os.environ.get("TINYGRAD_EDU_CACHE") or platformdirs.user_cache_dir("tinygrad-edu", appauthor=False)
    folder = Path(root, name)
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder):
            return work(folder)
    return work(_temporary_folder())


def mark_used(entry: Path) -> None:
    with contextlib.suppress(OSError):  # A cache that is read-only still serves.
        os.utime(entry)


def make_room(folder: Path) -> None:
    """Call it before adding an entry. A full folder loses the quarter that has gone unused for longest."""
    names = os.listdir(folder)
    if len(names) < MOST_ENTRIES:
        return
    with contextlib.suppress(FileNotFoundError):  # Another process is making room too.
        entries = sorted((folder / name for name in names if _ENTRY.fullmatch(name)), key=os.path.getmtime)
        for entry in entries[: max(len(entries) - MOST_ENTRIES * 3 // 4, 0)]:
            shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink()


def write_whole(path: Path, content: bytes) -> None:
    """Others may be writing the same file, or reading it. They find all of it or none."""
    draft = path.with_name(f"{os.getpid()}-{threading.get_ident()}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
