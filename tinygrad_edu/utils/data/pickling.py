"""Turns objects into bytes for a worker, and back.

cloudpickle sends by value what the worker could not import, such as a class from a notebook's cell. This file adds the
cases where a plain copy would give a wrong result.
"""

from __future__ import annotations

import io
import pickle
import random
import sys
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from ... import ops
from ..._tensor import Tensor


def _global_generator(number: int) -> Any:
    """The objects behind `te.rand`, `random.random` and `numpy.random.rand`."""
    return (ops.default_generator, random.random.__self__, np.random.rand.__self__)[number]  # type: ignore[attr-defined]


def _can_be_imported(module: ModuleType) -> bool:
    """Not if it was loaded from a path, nor if it is still running: importing it would start its loaders again."""
    if not str(getattr(module, "__file__", "")).endswith(".py"):
        return True  # It is compiled, so there is no other way to send it.
    if module.__spec__ is None or getattr(module.__spec__, "_initializing", False):
        return False
    parts, folders = module.__name__.split("."), None
    for depth in range(len(parts)):
        specs = (finder.find_spec(".".join(parts[: depth + 1]), folders) for finder in sys.meta_path)
        if (spec := next(filter(None, specs), None)) is None:
            return False
        folders = spec.submodule_search_locations or []
    return spec is not None and spec.origin == module.__spec__.origin


class _Pickler(cloudpickle.Pickler):
    def __init__(self) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self.classes: list[type] = []
        self.held: list[Any] = []  # Generators of random numbers, other than the global ones.
        self.modules: dict[str, ModuleSpec | None] = {}
        self._generators = {id(_global_generator(number)): number for number in range(3)}
        self._by_value: list[ModuleType] = []

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._generators:  # `from random import uniform` holds one. Copies would all draw alike.
            return _global_generator, (self._generators[id(obj)],)
        if isinstance(obj, Tensor) and not obj.is_leaf:
            raise RuntimeError("a tensor that was computed with gradients would lose its graph, so .detach() it")
        if isinstance(obj, (ops.Generator, random.Random, np.random.BitGenerator)):
            self.held.append(obj)
        if isinstance(obj, type):
            self.classes.append(obj)
        if isinstance(obj, (type, FunctionType, ModuleType)):
            self._meet(obj.__name__ if isinstance(obj, ModuleType) else obj.__module__)
        return super().reducer_override(obj)

    def _meet(self, name: str) -> None:
        if name not in self.modules and (module := sys.modules.get(name)):
            self.modules[name] = module.__spec__
            if not _can_be_imported(module) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self._by_value.append(module)

    def dump(self, obj: Any) -> None:
        try:
            super().dump(obj)
        finally:
            while self._by_value:
                cloudpickle.unregister_pickle_by_value(self._by_value.pop())


class _NumberingPickler(_Pickler):
    def __init__(self, numbers: dict[int, int]) -> None:
        super().__init__()
        self._numbers = numbers

    def persistent_id(self, obj: Any) -> int | None:
        return self._numbers.get(id(obj))

    def _meet(self, name: str) -> None:
        """A module that is new here was imported by the sender, so the receiver can import it too."""


class _NumberingUnpickler(pickle.Unpickler):
    classes: list[type]

    def persistent_load(self, number: int) -> type:
        return self.classes[number]


class Pickles:
    """One end of the line. The job goes first, and after that its classes are sent as their numbers.

    A class that came back by value would replace the original's methods with copies, cut off from their globals.
    """

    def __init__(self) -> None:
        self._classes: list[type] = []
        self._numbers: dict[int, int] = {}
        self.modules: dict[str, ModuleSpec | None] = {}  # Those that the job comes from.

    def _know(self, classes: list[type]) -> None:
        self._classes, self._numbers = classes, {id(kind): number for number, kind in enumerate(classes)}

    def dump_job(self, job: Any) -> bytes:
        pickler = _Pickler()
        pickler.dump(job)
        self._know(pickler.classes.copy())
        pickler.dump((self._classes, pickler.held))  # The same pickler, so these refer to what it has just written.
        self.modules = pickler.modules
        return pickler.file.getvalue()

    def load_job(self, content: bytes) -> tuple[Any, list[Any]]:
        """The job, and the generators that it holds."""
        unpickler = pickle.Unpickler(io.BytesIO(content))
        job, (classes, held) = unpickler.load(), unpickler.load()
        self._know(classes)
        return job, held

    def dump(self, value: Any) -> bytes:
        (pickler := _NumberingPickler(self._numbers)).dump(value)
        return pickler.file.getvalue()

    def load(self, content: bytes) -> Any:
        unpickler = _NumberingUnpickler(io.BytesIO(content))
        unpickler.classes = self._classes
        return unpickler.load()
