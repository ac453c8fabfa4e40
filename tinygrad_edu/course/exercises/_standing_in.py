"""For a part that takes the place of a public function, which the part itself may call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from ...autograd.modes import setting


def standing_in(own: Callable[..., Any], other: Callable[..., Any], when: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `other` for arguments that `when` accepts, and `own` for the rest and from within `other`."""
    within = ContextVar("within", default=False)

    @functools.wraps(own)
    def function(*args: Any, **kwargs: Any) -> Any:
        if within.get() or not when(*args, **kwargs):
            return own(*args, **kwargs)
        with setting(within, True):
            return other(*args, **kwargs)

    return function
