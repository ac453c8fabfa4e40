"""Compiles generated kernel source, and keeps the machine code on disk.

Numba caches only functions that stand in files, and does not notice a change in a helper from another file. So each
source is written to a file that is named by a hash of everything that its machine code depends on.
"""

import hashlib
import importlib.util
import shutil
import sys
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

import numba

from ..disk import cache_folder, write_whole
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
_compiling = threading.Lock()
seconds_spent = 0.0  # On compiling and loading, for a profiler to leave out.


@cache
def _fingerprint() -> bytes:
    here = Path(__file__).parent
    helpers = b"".join(path.read_bytes() for path in sorted([*here.rglob("*.py"), here.parent / "philox.py"]))
    return helpers + f"{numba.__version__} {sys.version} {sorted(cpu_features())}".encode()


def _load(folder: Path, source: str) -> Any:
    folder.mkdir(exist_ok=True)
    path = folder / "kernel.py"
    if not path.exists() or path.read_bytes() != source.encode():
        write_whole(path, source.encode())
    spec = importlib.util.spec_from_file_location(f"tinygrad_edu_generated_{folder.name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def _folder_for(source: str) -> Path:
    return cache_folder("kernels") / hashlib.sha256(_fingerprint() + source.encode()).hexdigest()[:32]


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
        write_whole(path, names["kernel"]._library.get_asm_str().encode())
    return path.read_text(encoding="utf-8")
