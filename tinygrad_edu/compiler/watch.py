"""Finds the Python values that a function can read, and notices when one of them changes.

Kernels say nothing of why they ran: of `model.training`, a global, or which tensor a name stands for. So each trace is
filed under all of those. The walk follows the names in the user's own code, and the tables of modules and optimizers.
"""

from __future__ import annotations

import dis
import inspect
import operator
import pickle
import random
import re
import sys
import sysconfig
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, count, islice
from types import BuiltinMethodType, CodeType, FunctionType, GeneratorType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._tensor import Tensor
from ..core.generator import Generator
from ..core.site import _PACKAGE, Site
from ..nn import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from .nesting import PLAIN, Same

MOST_ITEMS = 4096  # Of one list or dict.
LARGEST_ARRAY = 2**20  # Bytes, of a NumPy array whose contents are compared.

_LIBRARIES = (*_PACKAGE, "<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_CALLED_BY_US = ("forward", "backward", "update")
# Syntax calls special methods without naming them. These name every attribute, and take no part in a result.
_NOT_FOLLOWED = re.compile("__(new|init|post_init|init_subclass|del|repr|str|eq|hash|[gs]etstate|reduce|annotate.*)__")
_READ_EVERY_ATTRIBUTE = ("vars", "asdict", "astuple", "__dict__")
_CONTAINERS = (tuple, list, deque, dict, MappingProxyType)
_TABLES = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_hooks")


class _Names(NamedTuple):
    """What some code mentions, each with a place where it does."""

    globals: dict[str, Site]
    attributes: dict[str, Site]
    cells: dict[str, Site]
    imports: dict[str, Site]


@lru_cache(maxsize=1024)
def _names_in(code: CodeType, file: str) -> _Names:
    names = _Names({}, {}, {}, {})
    for each in dis.get_instructions(code):
        kind = each.opname.rpartition("_")[2]
        if isinstance(each.argval, CodeType):
            for table, inner in zip(names, _names_in(each.argval, file)):
                table.update(inner)
        elif each.opname == "IMPORT_NAME":
            names.imports[each.argval] = (code, each.offset)
        elif isinstance(each.argval, str) and kind in ("GLOBAL", "ATTR", "METHOD", "CONST", "DEREF", "FROM"):
            table = names.globals if kind == "GLOBAL" else names.cells if kind == "DEREF" else names.attributes
            if each.argval not in table or each.opname.startswith("STORE"):
                table[each.argval] = (code, each.offset)
    return names


def _is_users(thing: type | ModuleType) -> bool:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    if module is None or module.__name__ == "__main__":
        return True
    return not (getattr(module, "__file__", None) or _PACKAGE[0]).startswith(_LIBRARIES)


def _is_special(name: str, value: Any) -> bool:
    return name.startswith("__") and isinstance(value, FunctionType) and not _NOT_FOLLOWED.fullmatch(name)


def _slots_of(kind: type) -> list[str]:
    tables = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for table in tables for name, value in table.items() if inspect.ismemberdescriptor(value)]


def _mark(value: Any) -> Any:
    return repr(value) if isinstance(value, (*PLAIN, np.generic)) else Same(value)


def _position(iterator: Any) -> Any:
    """How far it has come, where Python tells."""
    if isinstance(iterator, GeneratorType) and (frame := iterator.gi_frame):
        return frame.f_lasti, *map(_mark, frame.f_locals.values())
    return repr(iterator) if isinstance(iterator, count) else operator.length_hint(iterator)


class Watch:
    def __init__(self, roots: Sequence[Any]) -> None:
        self.roots = roots
        self.sites: dict[str, Site] = {}
        self._attributes = set(_CALLED_BY_US)
        known = 0
        while known < len(self._attributes):  # Code that is found late may name attributes of objects found early.
            known = len(self._attributes)
            self._walk()

    def unchanged(self) -> bool:
        """Quick, for every call. If it says no, a new walk may still find equal values."""
        try:
            return (
                list(map(len, self._containers)) == self._sizes
                and all(map(operator.is_, map(operator.getitem, *self._items[:2]), self._items[2]))
                and all(map(operator.is_, map(getattr, *self._fields[:2]), self._fields[2]))
                and all(map(operator.is_, chain.from_iterable(self._ordered), self._keys))
                and all(read() == value for read, value in self._probes)
            )
        except (LookupError, AttributeError, ValueError):
            return False

    def random_states(self) -> dict[str, bytes]:
        return {path: pickle.dumps(state()) for path, state in self._generators.items()}

    def site_of(self, path: str) -> Site | None:
        words = path.replace("[", ".").replace("]", "").replace("'", "").split(".")
        return next((self.sites[word] for word in reversed(words) if word in self.sites), None)

    def _walk(self) -> None:
        self.values: dict[tuple[str, int], Any] = {}  # By their paths. Equal for states that mean the same.
        self.names: dict[Any, tuple[str, Any]] = {}  # With the shape, for each storage.
        self._items: tuple[list[Any], ...] = ([], [], [])  # Containers, keys and values.
        self._fields: tuple[list[Any], ...] = ([], [], [])
        self._containers: list[Any] = []
        self._ordered: list[Any] = []  # Dicts and sets. A loop over one depends on its keys, and on their order.
        self._probes: list[tuple[Callable[[], Any], Any]] = []
        self._generators: dict[str, Callable[[], Any]] = {}
        self._queue = deque((getattr(root, "__name__", ""), root) for root in self.roots)
        seen: dict[int, Any] = {}
        while self._queue:
            path, thing = self._queue.popleft()
            if id(thing) not in seen and not isinstance(thing, (*PLAIN, Generator)):
                seen[id(thing)] = thing
                self._visit(path, thing)
        self._sizes = list(map(len, self._containers))
        self._keys = list(chain.from_iterable(self._ordered))

    def _note(self, path: str, value: Any) -> None:
        """Two functions may each have a variable of one name."""
        self.values[next(key for number in count() if (key := (path, number)) not in self.values)] = value

    def _probe(self, path: str, read: Callable[[], Any]) -> None:
        """For what is no item or attribute, and has to be read again in each call."""
        self._probes.append((read, read()))
        self._note(path, self._probes[-1][1])

    def _slot(self, table: tuple[list[Any], ...], owner: Any, key: Any, value: Any, path: str) -> None:
        for column, entry in zip(table, (owner, key, value)):
            column.append(entry)
        by_content = isinstance(value, (tuple, list, dict, set, frozenset, deque))
        self._note(path, type(value) if by_content else _mark(value))
        self._queue.append((path, value))
        if isinstance(value, Tensor) and len(path) < len(self.names.get(value._storage, [path * 2])[0]):
            self.names[value._storage] = path, value._layout.shape  # The shortest way to it reads best.

    def _entries(self, table: Any, keys: Iterable[Any], path: Callable[[Any], str]) -> None:
        for key in keys:
            self._slot(self._items, table, key, table[key], path(key))

    def _members(self, path: str, table: Any, names: Iterable[str]) -> None:
        self._entries(table, names, lambda name: f"{path}.{name}".lstrip("."))

    def _named(self, path: str, table: Any) -> None:
        """The public attributes that the user's code mentions."""
        self._members(path, table, [name for name in table if name in self._attributes and not name.startswith("_")])

    def _sized(self, path: str, container: Any) -> None:
        self._containers.append(container)
        self._note(path, len(container))

    def _visit(self, path: str, thing: Any) -> None:
        if isinstance(thing, Tensor):
            self._tensor(path, thing)
        elif isinstance(thing, FunctionType):
            self._function(thing)
        elif isinstance(thing, (MethodType, BuiltinMethodType)):
            self._queue += [("self", thing.__self__), (path, getattr(thing, "__func__", None))]
        elif isinstance(thing, (partial, staticmethod, classmethod, property)):
            parts = ("func", "args", "keywords", "__func__", "fget", "fset")
            self._queue += [(path, getattr(thing, name, None)) for name in parts]
        elif isinstance(thing, (*_CONTAINERS, set, frozenset)):
            self._container(path, thing)
        elif isinstance(thing, np.ndarray):
            if thing.nbytes <= LARGEST_ARRAY:
                self._probe(path, thing.tobytes)
        elif isinstance(thing, (ModuleType, type)):
            self._namespace(path, thing)
        elif isinstance(thing, LRScheduler):
            self._queue.append((f"{path}.optimizer", thing.optimizer))
            self._named(path, vars(thing))  # Its methods are left out: `step` runs again with each replay.
        elif isinstance(thing, Optimizer):
            self._optimizer(path, thing)
        elif not self._generator(path, thing):
            if isinstance(thing, Iterator):
                self._probe(path, partial(_position, thing))
            self._object(path, thing)

    def _container(self, path: str, thing: Any) -> None:
        self._sized(path, thing)
        is_sequence = isinstance(thing, Sequence)
        keys = list(islice(range(len(thing)) if is_sequence else thing, MOST_ITEMS))
        if not is_sequence and len(thing) <= MOST_ITEMS:
            self._ordered.append(thing)
            self._note(path, [repr(key) if isinstance(key, tuple) else _mark(key) for key in keys])
        if isinstance(thing, (set, frozenset)):
            self._queue += [(f"{path}[…]", each) for each in keys]
        else:
            self._entries(thing, keys, lambda key: f"{path}[{key if isinstance(key, PLAIN) else '…'!r}]")
        if _is_users(type(thing)):
            self._object(path, thing)

    def _generator(self, path: str, thing: Any) -> bool:
        if thing is random or isinstance(thing, random.Random):
            self._generators[path] = thing.getstate
        elif type(thing).__module__.startswith("numpy.random"):
            self._generators[path] = lambda: thing
        elif thing is sys.modules.get("numpy.random") or (thing is np and "random" in self._attributes):
            self._generators[f"{path}.random"] = np.random.get_state
        return path in self._generators

    def _tensor(self, path: str, x: Tensor) -> None:
        self.names.setdefault(x._storage, (path, x._layout.shape))
        for owner, name in [
            (x, "_storage"),
            (x, "_layout"),
            (x, "_node"),
            *([(x._node, "hooks"), (x._node, "after")] if x._node else []),
        ]:
            for column, entry in zip(self._fields, (owner, name, getattr(owner, name))):
                column.append(entry)
        self._note(path, (x._storage, x._layout, x.dtype, x._node is None))
        self._named(path, vars(x))
        self._queue += [(f"{path}.hooks", hooks) for hooks in ((x._node.hooks, x._node.after) if x._node else ())]

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        self._queue.append((function.__name__, getattr(function, "__wrapped__", None)))
        if code.co_filename.startswith(_LIBRARIES) and not any(function is root for root in self.roots):
            return
        names = _names_in(code, code.co_filename)
        self._attributes.update(names.attributes, names.globals.keys() & _READ_EVERY_ATTRIBUTE)
        self._named(function.__name__, vars(function))
        package = function.__globals__.get("__package__")
        for name in names.imports:  # It may be relative, and may bind its first part.
            for module in dict.fromkeys([name, name.partition(".")[0], f"{package}.{name}".rstrip(".")]):
                self._probe(module, partial(sys.modules.get, module))
                self._queue.append((module, sys.modules.get(module)))
        self.sites = {**names.attributes, **names.globals, **names.cells, **self.sites}
        self._members("", function.__globals__, [name for name in names.globals if name in function.__globals__])
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # It has no value yet.
                self._slot(self._fields, cell, "cell_contents", cell.cell_contents, name)
        self._queue += [
            (f"{function.__name__}.defaults", each) for each in (function.__defaults__, function.__kwdefaults__)
        ]

    def _namespace(self, path: str, thing: ModuleType | type) -> None:
        self._generator(path, thing)
        for each in filter(_is_users, getattr(thing, "__mro__", [thing])):
            table = vars(each)
            names = [name for name, value in table.items() if name in self._attributes or _is_special(name, value)]
            self._members(each.__name__, table, [name for name in names if name != "__dict__"])

    def _optimizer(self, path: str, optimizer: Optimizer) -> None:
        reads_rates = not self._attributes.isdisjoint(("param_groups", "get_last_lr"))
        self._sized(path, optimizer.param_groups)
        for at, group in enumerate(optimizer.param_groups):
            self._slot(self._items, optimizer.param_groups, at, group, f"{path}.param_groups[{at}]")
            self._queue.pop()  # It is not walked as any dict would be.
            scheduled = () if reads_rates else optimizer._scheduled(group)
            self._probe(f"{path}.param_groups[{at}]", partial(optimizer._scheduled, group))  # Not those that are 0.
            self._members(f"{path}.param_groups[{at}]", group, [name for name in group if name not in scheduled])
        self._members(path, vars(optimizer), ["state"])
        self._object(path, optimizer, skipped=("param_groups", "state"))

    def _object(self, path: str, thing: Any, skipped: Sequence[str] = ()) -> None:
        kind, table = type(thing), getattr(thing, "__dict__", {})
        self._queue.append((path, kind))
        wanted = self._attributes | {"__wrapped__"}
        if isinstance(thing, Module):
            for name in _TABLES:
                self._sized(path, table[name])
                self._members(path, table[name], list(table[name]))
            is_layer = any(
                issubclass(base, Module) and base is not Module and not _is_users(base) for base in kind.__mro__
            )
            wanted = (wanted | {"training", *_HOOKS, *(table if is_layer else ())}) - {*_TABLES, "_unsaved"}
        elif isinstance(thing, (UserDict, UserList, ChainMap)):
            wanted |= {"data", "maps"}
        elif not wanted.isdisjoint(_READ_EVERY_ATTRIBUTE) and kind.__module__.partition(".")[0] != "tinygrad_edu":
            wanted |= {*table, *_slots_of(kind)}
        self._containers.append(table)
        self._members(path, table, [name for name in table if name in wanted and name not in skipped])
        for name in _slots_of(kind):
            if name in wanted and hasattr(thing, name):
                self._slot(self._fields, thing, name, getattr(thing, name), f"{path}.{name}")


def first_difference(old: Watch, new: Watch) -> str | None:
    """The path of a value in which two states differ."""
    keys = (key for key in {**old.values, **new.values} if old.values.get(key, old) != new.values.get(key, new))
    return next((path for path, _ in keys), None)
