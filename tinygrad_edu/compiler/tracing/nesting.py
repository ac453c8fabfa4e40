"""Takes the tensors out of nested arguments and results, and puts others in their places."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.array import Array
from ...core.device import Device
from ...core.dtypes import DType

#: These mean the same whenever they print the same.
PLAIN = (type(None), bool, int, float, complex, str, bytes, DType, Device, slice, range, type(...))


class Same:
    """Stands for an object by its identity."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.thing is self.thing

    def __hash__(self) -> int:
        return id(self.thing)


def _parts(x: Any) -> dict[Any, Any] | None:
    if isinstance(x, (tuple, list)):
        return dict(enumerate(x))
    if isinstance(x, dict):
        return x
    if not dataclasses.is_dataclass(x) or callable(x) or isinstance(x, PLAIN):
        return None
    names = [*(field.name for field in dataclasses.fields(x)), *getattr(x, "__dict__", ())]
    parts = {name: getattr(x, name) for name in names if hasattr(x, name)}
    # One that holds a model or an optimizer is state, like any other object, and not data.
    return None if any(hasattr(type(part), "zero_grad") for part in parts.values()) else parts


def flatten(x: Any, tensors: list[Any], others: list[Any]) -> Any:
    """Adds what it finds to the two lists, and returns a form that is equal if only the tensors differ."""
    if isinstance(x, Array):
        tensors.append(x)
        return Array
    if isinstance(x, (*PLAIN, np.number, np.bool_)):
        return repr(x)
    if (parts := _parts(x)) is None:
        others.append(x)
        return Same(x)
    return type(x), *[(key, flatten(part, tensors, others)) for key, part in parts.items()]


def with_tensors(x: Any, tensors: Iterator[Any]) -> Any:
    """A copy of `x` with the next of `tensors` in each place where it has one."""
    if isinstance(x, Array) or x is Array:
        return next(tensors)
    if isinstance(x, PLAIN) or (parts := _parts(x)) is None:
        return x
    new = {key: with_tensors(part, tensors) for key, part in parts.items()}
    if isinstance(x, (tuple, list)):
        return getattr(x, "_make", type(x))(new.values())
    twin = copy.copy(x)  # A constructor could compute something a second time.
    for key, part in new.items():
        if isinstance(x, dict):
            twin[key] = part
        if not isinstance(x, dict) or key in getattr(x, "__dict__", ()):  # Some dicts keep their items as attributes.
            object.__setattr__(twin, key, part)
    return twin
