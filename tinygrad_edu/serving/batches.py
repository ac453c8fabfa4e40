"""Requests that will be answered together. They share one object, so that a request costs little more than a row."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import lru_cache
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._tensor import Tensor
from ..core import dtypes
from ..core.array import wrap
from ..core.device import CPU
from ..core.layout import Layout, packed
from ..core.storage import Storage


class Batch:
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], room: int) -> None:
        self.shape, self.dtype, self.room, self._process = shape, dtype, room, os.getpid()
        # NumPy would let go of the GIL to copy into an array, and threads would queue for it.
        self.rows: list[bytes] = []
        self.arrivals: list[float] = []  # One for each request.
        self.outcomes: Any = None  # A row of the results, or an exception, for each.
        self._done = threading.Event()
        self._callbacks: list[Callable[[], Any]] = []

    def stacked(self, rows: list[bytes]) -> NDArray[Any]:
        return np.frombuffer(b"".join(rows), self.dtype).reshape(len(rows), *self.shape)

    def finish(self, outcomes: Any) -> list[float]:
        """Returns how long each request has waited."""
        self.outcomes, now = outcomes, perf_counter()
        del self.rows
        self._done.set()
        self._call_back()
        return [now - arrival for arrival in self.arrivals]

    def wait(self, timeout: float | None) -> bool:
        if self._process != os.getpid():
            raise RuntimeError("This request was made before a fork, so the parent gets its answer. Submit it again.")
        return self._done.wait(None if timeout is None or timeout > threading.TIMEOUT_MAX else timeout)

    def _call_back(self) -> None:
        while self._callbacks:
            with suppress(IndexError, RuntimeError):  # Another thread took it, or its event loop has closed.
                self._callbacks.pop()()


class Answer:
    """What a request will get. Call `result()` from a thread, or `await` it."""

    __slots__ = ("_batch", "_row")

    def __init__(self, batch: Batch, row: int) -> None:
        self._batch = batch
        self._row = row

    def done(self) -> bool:
        return self._batch.outcomes is not None

    def result(self, timeout: float | None = None) -> Tensor:
        """A CPU tensor. If the model raised on this request, so does this."""
        batch = self._batch
        if batch.outcomes is None and not batch.wait(timeout):
            raise TimeoutError(f"The request has not been answered within {timeout} s. It is still in the queue.")
        if isinstance(outcome := batch.outcomes[self._row], BaseException):
            raise outcome
        own = np.array(outcome)
        return wrap(Storage(own, own.nbytes, CPU), *_form(own.shape, own.dtype))

    def __await__(self) -> Generator[Any, None, Tensor]:
        if not (self.done() or self._batch.wait(0)):
            loop, woken = asyncio.get_running_loop(), asyncio.Event()
            self._batch._callbacks.append(lambda: loop.call_soon_threadsafe(woken.set))
            if not self.done():  # It may have finished just before the callback was there.
                yield from woken.wait().__await__()
        return self.result()


@lru_cache(maxsize=64)
def _form(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Layout, dtypes.DType]:
    return packed(shape), dtypes.from_numpy(dtype)
