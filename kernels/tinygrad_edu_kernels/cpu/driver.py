"""Runs a kernel over its range of work, on several threads when there is enough of it."""

import ctypes
import os
import threading
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numba

from .compiler import compile_kernel

_DRIVER = """
from numba import prange
from tinygrad_edu_kernels.cpu.intrinsics import call_kernel

@njit("void(int64, int64, int64, int64)", parallel=True, nogil=True, cache=True)
def kernel(address, args, count, parts):
    for part in prange(parts):
        call_kernel(address, args, count * part // parts, count * (part + 1) // parts)
"""
# Some of Numba's thread pools abort the process when two threads enter at once.
_pool = threading.Lock()
_threads: int = numba.config.NUMBA_NUM_THREADS


def threads() -> int:
    return _threads


def set_threads(count: int) -> None:
    global _threads
    _threads = min(count, numba.config.NUMBA_NUM_THREADS)


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=lambda: set_threads(1))


class Kernel(NamedTuple):
    address: int
    call: Callable[[int, int, int], None]


@cache
def build(source: str) -> Kernel:
    address = compile_kernel(source).address
    return Kernel(address, ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(address))


def launch(kernel: Kernel, words: Sequence[int], count: int, parts: int) -> None:
    """Does pieces 0 to `count`, shared among at most `parts` threads."""
    args = array("q", words)
    address = args.buffer_info()[0]
    parts = min(parts, count, _threads)
    if parts <= 1:
        kernel.call(address, 0, count)
    else:
        with _pool:
            compile_kernel(_DRIVER)(kernel.address, address, count, parts)
