"""All that the engine knows of `te.compile`: inside a compiled function there is a tape, on which kernels wait."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ..compiler.tracing.tape import Tape

T = TypeVar("T")


class _Tracing(threading.local):
    tape: Tape | None = None
    is_flushing = False  # This thread is running the kernels of a tape.


tracing = _Tracing()


def untraced(function: Callable[..., T], /, *args: Any) -> T:
    """Its kernels run at once, as another thread's would. Those on the tape go first if they use the same memory."""
    tape = tracing.tape
    try:
        tracing.tape = None
        return function(*args)
    finally:
        tracing.tape = tape


def catch_up(why: str) -> None:
    """Runs the kernels that are waiting, if any are. `why` goes on from "the function", as in "resets an arena"."""
    if tape := tracing.tape:
        tape.cut(why)
