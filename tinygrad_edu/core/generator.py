"""A generator is a seed and a count of the bits drawn, so every backend draws the same numbers."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.locks import renewed_by_fork

from . import dtypes, primitives
from .array import Array, lasting
from .device import Device
from .tracing import tracing

if TYPE_CHECKING:
    from .._tensor import Tensor

_drawing = renewed_by_fork()


def key_words(seed: int, offset: int) -> NDArray[np.int64]:
    return np.array([seed, offset], np.uint64).view(np.int64)


@lru_cache(maxsize=16)
def _key(seed: int, device: Device) -> Tensor:
    with lasting():
        return primitives.from_host(key_words(seed, 0), device)


@dataclass
class _Position:
    seed: int = 0
    offset: int = 0


_private: ContextVar[dict[Generator, _Position] | None] = ContextVar("private", default=None)


@contextmanager
def drawing_privately() -> Iterator[None]:
    """Every generator goes on from where it is, but for this thread and this block alone."""
    token = _private.set({generator: replace(position) for generator, position in (_private.get() or {}).items()})
    try:
        yield
    finally:
        _private.reset(token)


class Generator:
    """A stream of random numbers. One serves every device."""

    def __init__(self, device: str | Device = "cpu") -> None:
        self.device = Device(device)
        self._shared = _Position()

    @property
    def _position(self) -> _Position:
        private = _private.get()
        return self._shared if private is None else private.setdefault(self, replace(self._shared))

    def manual_seed(self, seed: int) -> Generator:
        start = partial(self._start_from, int(seed) % 2**64)
        tracing.tape.effect(start) if tracing.tape else start()
        return self

    def _start_from(self, seed: int) -> None:
        self._position.seed, self._position.offset = seed, 0

    def seed(self) -> int:
        """Starts from a seed that the operating system picks, and returns it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        return self._position.seed

    def _advance(self, blocks: int) -> int:
        position = self._position
        with _drawing:
            offset, position.offset = position.offset, position.offset + blocks
        return offset

    def _reserve(self, blocks: int, device: Device) -> tuple[Tensor, int]:
        """The key and the first counter for the next `blocks` blocks of bits, which nobody else then gets."""
        if tape := tracing.tape:  # The counter goes into the key, so that the kernel is the same in every call.
            return tape.random_key(self, blocks, device), 0
        return _key(self._position.seed, device), self._advance(blocks)

    def _next_key(self, blocks: int) -> NDArray[np.int64]:
        return key_words(self._position.seed, self._advance(blocks))

    def _draw(self, blocks: int, device: Device) -> Tensor:
        return primitives.random_bits(blocks, *self._reserve(blocks, device))

    def get_state(self) -> Tensor:
        state = struct.pack("<QQ", *astuple(self._position))
        return primitives.from_host(np.frombuffer(state, np.uint8), Device("cpu"))

    def set_state(self, new_state: Tensor) -> Generator:
        if not isinstance(new_state, Array) or (new_state.dtype, new_state.shape) != (dtypes.uint8, (16,)):
            raise RuntimeError("A random state is the 16 bytes that get_state() or te.get_rng_state() returned.")
        self._position.seed, self._position.offset = struct.unpack("<QQ", primitives.to_host(new_state).tobytes())
        return self


default_generator = Generator()
default_generator.seed()
