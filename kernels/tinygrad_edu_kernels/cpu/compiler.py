"""Compiles generated kernel source, and keeps the machine code on disk.

Numba caches only functions that stand in files, and does not notice a change in a helper from another file. So each
source is written to a file that is named by a hash of everything that its machine code depends on.
"""

import hashlib
import importlib.util
import shutil
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

import numba

from ..disk import in_cache, make_room, mark_used, write_whole
from ..locks import awaited_by_fork
from .machine import cpu_features

_PRELUDE = """\
import math
from math import inf, nan

import numpy as np
from numba import cfunc, njit

from tinygrad_edu_kernels.cpu import elementary, integers, narrow
from tinygrad_edu_kernels.cpu.intrinsics import KERNEL_SIGNATURE, advance, load, on_stack, pointer, recast, store
from tinygrad_edu_kernels.cpu.intrinsics import choose, hidden, larger, mask_last_vector, smaller

kernel_options = dict(cache=True, error_model="numpy")
"""
_compiling = awaited_by_fork()
seconds_spent = 0.0  # On compiling and loading, for a profiler to leave out.


@cache
def _fingerprint() -> bytes:
    here = Path(__file__).parent
    helpers = b"".join(path.read_bytes() for path in sorted([*here.rglob("*.py"), here.parent / "philox.py"]))
    return helpers + f"{numba.__version__} {sys.version} {sorted(cpu_features())}".encode()


def _name_of(source: str) -> str:
    return hashlib.sha256(_fingerprint() + source.encode()).hexdigest()[:32]


def _imported(folder: Path, source: str) -> Any:
    path, text = folder / "kernel.py", f"{_PRELUDE}\n\n{source}".encode()
    if not path.exists() or path.read_bytes() != text:
        make_room(folder.parent)
        folder.mkdir(exist_ok=True)
        write_whole(path, text)
    mark_used(folder)
    spec = importlib.util.spec_from_file_location(f"tinygrad_edu_generated_{folder.name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def _not_cached(source: str) -> Any:
    names: dict[str, Any] = {}
    exec(f"{_PRELUDE}\nkernel_options['cache'] = False\n{source}", names)
    return names["kernel"]


@cache
def compile_kernel(source: str) -> Any:
    """The function called `kernel` in `source`. Its machine code stays for as long as the process does."""
    global seconds_spent

    def load(cache_folder: Path) -> Any:
        folder = cache_folder / _name_of(source)
        try:
            return _imported(folder, source)
        except Exception:  # A damaged cache file can raise anything. A fault in the source will raise again.
            shutil.rmtree(folder, ignore_errors=True)
            return _imported(folder, source)

    with _compiling:
        start = time.perf_counter()
        try:
            return in_cache("kernels", load)
        except OSError:  # No disk has room.
            return _not_cached(source)
        finally:
            seconds_spent += time.perf_counter() - start


@cache
def assembly_of(source: str) -> str:
    """The machine's code for a kernel. Numba's cache cannot give it back, so it is kept beside it as text."""
    kernel = compile_kernel(source)

    @cache
    def compiled_now() -> str:
        with _compiling:
            return (_not_cached(source) if kernel.cache_hits else kernel)._library.get_asm_str()

    def read(cache_folder: Path) -> str:
        path = cache_folder / f"{_name_of(source)}.s"
        if not path.exists():
            write_whole(path, compiled_now().encode())
        return path.read_text(encoding="utf-8")

    try:
        return in_cache("kernels", read)
    except OSError:
        return compiled_now()
