"""The error for a name that PyTorch may have and we do not."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import NoReturn


def no_such_name(owner: str, name: str, known: Iterable[str]) -> AttributeError:
    if name.startswith("_"):  # Python and other libraries probe for these all the time.
        return AttributeError(f"{owner} has no attribute {name!r}")
    from difflib import get_close_matches

    close = get_close_matches(name, [each for each in known if not each.startswith("_")], 3, 0.75)
    return AttributeError(
        f"{owner} has no `{name}`. If PyTorch has it, it is not supported here: compose it from other ops, or "
        "write it as an autograd.Function." + (f" Similar names: {', '.join(close)}." if close else "")
    )


def missing_from(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a module."""

    def __getattr__(name: str) -> NoReturn:
        raise no_such_name(module, name, vars(sys.modules[module]).get("__all__", ()))

    return __getattr__
