"""All that a built-in op can tell about its arguments without looking at a tensor's values."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from functools import partial
from operator import sub
from types import FunctionType
from typing import Any

from ..._tensor import Tensor
from ...autograd.engine import ONE
from ...core.device import Device
from ...core.dtypes import DType, NarrowFloat
from ...core.expr import ScalarOp
from ...core.generator import Generator
from ...core.layout import Layout, Size
from ...core.storage import Storage
from ...nn import Parameter
from .nesting import Same
from .pieces import first_places

TENSORS = {Tensor, Parameter}
#: These never change, and are equal only to what means the same.
_THEMSELVES = {int, type(None), str, type(...), DType, NarrowFloat, Device, ScalarOp, Generator, Same, range}
_LONGEST = 4096  # Of a list. A longer one is data, and the next will differ.


class Unrepeatable(Exception):
    """What happens cannot be told from a description, so the Python has to run each time."""


def is_built_in(function: Any) -> bool:
    """Whether it is the engine's own code, and calls none of the user's unless it is given some."""
    module = getattr(function, "__module__", None) or ""
    return module.startswith("tinygrad_edu.") and not module.startswith("tinygrad_edu.course")


def _function(function: Any) -> tuple[Any, ...]:
    """One of the engine's that an op leaves in `ctx`, by its code and what it has at hand."""
    code: Any
    held: list[Any]
    if isinstance(function, partial):
        code, held = _function(function.func), [function.args, function.keywords]
    elif type(function) is FunctionType and is_built_in(function):
        code, held = (
            function.__code__,
            [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())],
        )
    else:
        raise Unrepeatable
    described = describe(held, tensors := list[Tensor]())
    if tensors:
        raise Unrepeatable
    return code, described


def describe(values: Iterable[Any], tensors: list[Tensor]) -> tuple[Any, ...]:
    """Equal for values that an op treats alike. The tensors among them are added to `tensors`."""
    key: list[Any] = []
    for x in values:
        kind = type(x)
        if kind in TENSORS:
            if (x._base is not None and x._base._node is not x._base_node) or not x._storage.writable:
                raise Unrepeatable
            tensors.append(x)
            # A node may remember where its input lay. Otherwise only the alignment counts.
            place = x._layout.offset if x._node else ~(x._layout.offset & 7)
            key += Tensor, x._signature, place, x._untracked, x._cuts
        elif kind in _THEMSELVES:
            key.append(x)
        elif kind is float or kind is bool or kind is complex:
            key.append((kind, repr(x)))
        elif kind is Size or kind is Layout or kind is type or x is ONE or isinstance(x, Enum):
            key.append((kind, x))
        elif kind is slice:
            key.append((kind, describe((x.start, x.stop, x.step), tensors)))
        elif isinstance(x, (tuple, list)) and len(x) <= _LONGEST:
            key.append((kind, describe(x, tensors)))
        elif isinstance(x, dict):
            key.append((kind, describe(x, tensors), describe(x.values(), tensors)))
        elif kind is FunctionType or kind is partial:
            key.append(_function(x))
        else:
            raise Unrepeatable
    return tuple(key)


class Arguments:
    """The tensors that a description stands for. `sharing` completes it: it says which of them are one in some way."""

    __slots__ = ("offsets", "sharing", "storages", "tensors")

    def __init__(self, tensors: list[Tensor], only_memory: bool = False) -> None:
        storages: list[Storage] = []
        offsets: list[int] = []
        self.tensors, self.storages, self.offsets = tensors, storages, offsets
        self.sharing: Any = None
        for x in tensors:
            storages.append(x._storage)
            offsets.append(x._layout.offset * x.dtype.itemsize)
        if len(storages) > 1 and len(set(storages)) < len(storages):
            places = first_places(storages)
            self.sharing = places, tuple(map(sub, offsets, map(offsets.__getitem__, places)))
            if not only_memory:
                bases = [id(x if x._base is None else x._base) for x in tensors]
                self.sharing += tuple(map(first_places, (map(id, tensors), bases, [x._node for x in tensors])))
