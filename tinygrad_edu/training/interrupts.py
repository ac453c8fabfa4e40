"""A signal in the middle of a step would leave some weights updated and others not. This makes it wait."""

from __future__ import annotations

import signal
import threading
from typing import Any, Self

#: Ctrl-C; `kill`, a shutdown or the end of a cluster's job; a terminal that closes; and Windows' Ctrl-Break.
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class DeferredInterrupt:
    """Inside the `with` block, a signal to stop only sets `requested`. A second Ctrl-C interrupts as usual."""

    def __init__(self) -> None:
        self.requested = 0  # The signal's number.
        self.waits = True  # If not, the first signal interrupts too.
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        # Only the main thread gets signals. One that is ignored, as SIGHUP is under `nohup`, should stay so.
        for number in SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def _note(self, number: int, frame: object) -> None:
        earlier, self.requested = self.requested, self.requested or number
        # The others often come twice with nobody asking, and must not cut the save short.
        if earlier == number == signal.SIGINT or not (earlier or self.waits):
            raise KeyboardInterrupt

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if callable(own := self._previous.get(self.requested)) and own is not signal.default_int_handler:
            own(self.requested, None)  # The program's own handler has waited too.
