"""Compiles generated kernel source, and keeps the machine code on disk.

Numba caches only functions that stand in files, and does not notice a change in a helper from another file. So each
source is written to a file that is named by a hash of everything that its machine code depends on.
"""

import contextlib
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

from .machine import cpu_features

_PRELUDE = """\
import math
from math import inf, nan

import numpy as np
from numba import cfunc, njit

from tinygrad_edu_kernels.cpu import elementary, narrow
from tinygrad_edu_kernels.cpu.intrinsics import KERNEL_SIGNATURE, advance, load, on_stack, pointer, recast, store
from tinygrad_edu_kernels.cpu.intrinsics import choose, hidden, larger, mask_last_vector, smaller

kernel_options = dict(cache=True, error_model="numpy")
"""
_compiling = threading.Lock()
seconds_spent = 0.0  # On compiling and loading, for a profiler to leave out.


@cache
def _fingerprint() -> bytes:
    here = Path(__file__).parent
    helpers = b"".join(path.read_bytes() for path in sorted([*here.rglob("*.py"), here.parent / "philox.py"]))
    return helpers + f"{numba.__version__} {sys.version} {sorted(cpu_features())}".encode()


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tinygrad-edu-", ignore_cleanup_errors=True)


def cache_folder() -> Path:
    """Private to the user, because Numba's cache files are pickles. A read-only home gets a temporary one."""
    root = os.environ.get("TINYGRAD_EDU_CACHE") or platformdirs.user_cache_dir("tinygrad-edu", appauthor=False)
    folder = Path(root, "kernels")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        private = sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
        if private and os.access(folder, os.W_OK):
            return folder
    return Path(_temporary_folder().name)


def _load(folder: Path, source: str) -> Any:
    folder.mkdir(exist_ok=True)
    path = folder / "kernel.py"
    if not path.exists() or path.read_bytes() != source.encode():
        draft = folder / f"{os.getpid()}.draft"  # Another process may be writing the same kernel.
        draft.write_bytes(source.encode())
        draft.replace(path)
    spec = importlib.util.spec_from_file_location(f"tinygrad_edu_generated_{folder.name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def _folder_for(source: str) -> Path:
    return cache_folder() / hashlib.sha256(_fingerprint() + source.encode()).hexdigest()[:32]


@cache
def compile_kernel(source: str) -> Any:
    """The function called `kernel` in `source`."""
    global seconds_spent
    folder, source = _folder_for(source), f"{_PRELUDE}\n\n{source}"
    with _compiling:
        start = time.perf_counter()
        try:
            return _load(folder, source)
        except Exception:  # A damaged cache file can raise anything. A fault in the source will raise again.
            shutil.rmtree(folder, ignore_errors=True)
            return _load(folder, source)
        finally:
            seconds_spent += time.perf_counter() - start


@cache
def assembly_of(source: str) -> str:
    """The machine's code for a kernel. Numba's cache cannot give it back, so it is kept beside it as text."""
    names, path = {"kernel": compile_kernel(source)}, _folder_for(source) / "kernel.s"
    if not path.exists():
        if names["kernel"].cache_hits:
            exec(f"{_PRELUDE}\nkernel_options['cache'] = False\n{source}", names)
        draft = path.with_name(f"{os.getpid()}.draft")
        draft.write_text(names["kernel"]._library.get_asm_str(), encoding="utf-8")
        draft.replace(path)
    return path.read_text(encoding="utf-8")
