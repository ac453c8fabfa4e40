"""After Ctrl-C in a notebook, every mode is as it was when the cell began.

Ctrl-C can land inside the entry or the exit of any `with` block, which then never ends. A script stops there, but a
notebook would run its next cell with gradients off, or in an arena.
"""

from __future__ import annotations

import sys
from contextvars import Context, ContextVar, copy_context
from typing import Any

from .core.listening import Listener, listen, listeners


def _modes() -> set[ContextVar[Any]]:
    ours = (module for name, module in list(sys.modules.items()) if name.startswith(f"{__package__}."))
    return {value for module in ours for value in vars(module).values() if type(value) is ContextVar}


def guard_cells() -> None:
    """Does nothing outside IPython."""
    if not ((ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython())):
        return
    at_start: list[Context] = [copy_context()]

    listening: list[Listener] = []

    def before(cell: Any) -> None:
        at_start[0], listening[:] = copy_context(), listeners

    def after(outcome: Any) -> None:
        if outcome and isinstance(outcome.error_in_exec, KeyboardInterrupt):
            for mode in _modes():
                mode.set(at_start[0].run(mode.get))
            listen([each for each in listeners if each in listening])

    shell.events.register("pre_run_cell", before)
    shell.events.register("post_run_cell", after)
