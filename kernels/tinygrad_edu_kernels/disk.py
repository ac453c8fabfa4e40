"""Where compiled kernels are kept between runs, for the CPU and the GPU alike."""

import contextlib
import os
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import platformdirs


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tinygrad-edu-", ignore_cleanup_errors=True)


def cache_folder(name: str) -> Path:
    """Private to the user, because what lies there gets run. A read-only home gets a temporary one."""
    root = os.environ.get("TINYGRAD_EDU_CACHE") or platformdirs.user_cache_dir("tinygrad-edu", appauthor=False)
    folder = Path(root, name)
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        private = sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
        if private and os.access(folder, os.W_OK):
            return folder
    return Path(_temporary_folder().name)


def write_whole(path: Path, content: bytes) -> None:
    """Others may be writing the same file, or reading it. They find all of it or none."""
    draft = path.with_name(f"{os.getpid()}-{threading.get_ident()}.draft")
    draft.write_bytes(content)
    draft.replace(path)
