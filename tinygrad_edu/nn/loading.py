"""Lets a thread that runs a model tell whether `load_state_dict` has changed any weights meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tinygrad_edu_kernels.locks import renewed_by_fork


class Loads:
    def __init__(self) -> None:
        self.lock = renewed_by_fork()  # Held throughout a load.
        self.begun = 0

    @contextmanager
    def one_more(self) -> Iterator[None]:
        with self.lock:
            self.begun += 1
            yield


loads = Loads()
