"""Ctrl-C in the middle of a step would leave some weights updated and others not. This makes it wait."""

from __future__ import annotations

import signal
import threading
from typing import Any, Self


class DeferredInterrupt:
    """Inside the `with` block the first Ctrl-C only sets `requested`. A second one interrupts as usual."""

    def __init__(self) -> None:
        self.requested = False
        self._previous: Any = None

    def __enter__(self) -> Self:
        # Only the main thread gets signals, and a process that was told to ignore Ctrl-C should go on doing so.
        if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(signal.SIGINT)):
            self._previous = signal.signal(signal.SIGINT, self._note)
        return self

    def _note(self, *details: object) -> None:
        if self.requested:
            raise KeyboardInterrupt
        self.requested = True

    def __exit__(self, *exception: object) -> None:
        if self._previous is not None:
            signal.signal(signal.SIGINT, self._previous)
