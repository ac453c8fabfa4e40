"""Memory for the `simd` backend's larger results.

The system takes large blocks back as soon as they are freed, and hands them out again as fresh pages. Filling those
costs several times what most kernels do. A training step asks for the same sizes every time, so freed blocks are kept.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

SIZES = range(2**12, 2**27)  # In bytes. The system recycles smaller blocks by itself, and larger are too dear to keep.
MOST_IDLE = 2**28  # When so many bytes lie unused, the sizes have probably changed, and they all go back.
ALIGNMENT = 64  # A vector that lies across two cache lines takes two accesses.

Block = tuple[memoryview, int]  # With its address.


class Recycler:
    """Each step on a shared list or dict is a single one for Python, so threads and finalisers need no lock."""

    def __init__(self) -> None:
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)
        self._lent: dict[int, tuple[Any, Block, int]] = {}
        self._dropped: list[
            Any
        ] = []  # No Python runs when an array dies, since a Ctrl-C that landed there would be lost.

    def take(self, dtype: np.dtype[Any], nbytes: int) -> tuple[NDArray[Any], int]:
        """An array and its address. The block comes back when the array and all NumPy's views of it are gone."""
        self._take_back()
        try:
            block = self._idle[nbytes].pop()  # The last to be freed is the likeliest to be in the cache.
        except IndexError:
            block = self._new(nbytes)
        owner = np.frombuffer(block[0], dtype)  # Every view of it has it as its base.
        watch = ref(owner, self._dropped.append)
        self._lent[id(watch)] = watch, block, nbytes
        return owner, block[1]

    def _take_back(self) -> None:
        while self._dropped:
            with suppress(IndexError):  # Another thread was quicker.
                _, block, nbytes = self._lent.pop(id(self._dropped.pop()))
                self._idle[nbytes].append(block)

    def idle_bytes(self) -> int:
        self._take_back()
        return sum(nbytes * len(blocks) for nbytes, blocks in list(self._idle.items()))

    def _new(self, nbytes: int) -> Block:
        if len(self._idle) > 1024 or self.idle_bytes() > MOST_IDLE:
            self._idle.clear()
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        skip = -memory.ctypes.data % ALIGNMENT
        return memory[skip : skip + nbytes].data, memory.ctypes.data + skip
