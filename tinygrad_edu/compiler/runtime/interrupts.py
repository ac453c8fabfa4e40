"""Python has already done its part of a step when the kernels start. Ctrl-C therefore lets them finish first."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # The module `signal` takes ten times as long, to make enums.
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any


def uninterrupted(function: Callable[..., None], /, *args: Any) -> None:
    """Ctrl-C takes effect when `function` has ended, or at once if it is pressed a second time."""
    handler = _signal.getsignal(_signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return function(*args)
    is_held = False

    def hold(number: int, frame: FrameType | None) -> None:
        nonlocal is_held
        is_held = not is_held
        if not is_held:
            handler(number, frame)

    try:
        _signal.signal(_signal.SIGINT, hold)
        return function(*args)
    finally:
        _signal.signal(_signal.SIGINT, handler)
        if is_held:
            handler(_signal.SIGINT, None)
