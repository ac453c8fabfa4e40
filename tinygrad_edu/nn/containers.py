"""Modules that hold other modules, or parameters, by position or by name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .._tensor import Tensor
from .module import Module
from .parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Module):
    @property
    def _entries(self) -> dict[str, Any]:
        return self._modules

    def _put(self, name: str, value: Any) -> None:
        self.add_module(name, value)

    def __len__(self) -> int:
        return len(self._entries)


class _OfParameters(_Container):
    @property
    def _entries(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, value: Any) -> None:
        self.register_parameter(name, Parameter(value) if type(value) is Tensor else value)


class _List(_Container):
    def __init__(self, entries: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(entries or ())

    def _name(self, index: int) -> str:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is out of range for a {type(self).__name__} of {len(self)}.")
        return list(self._entries)[operator.index(index)]

    def _renumber(self, entries: list[Any]) -> Self:
        self._entries.clear()
        return self.extend(entries)

    def _part(self, entries: dict[str, Any]) -> Any:
        return type(self)(entries.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(dict(list(self._entries.items())[index]))
        return self._entries[self._name(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self._put(self._name(index), value)

    def __delitem__(self, index: int | slice) -> None:
        entries = list(self)
        del entries[index]
        self._renumber(entries)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries.values())

    def append(self, value: Any) -> Self:
        self._put(str(len(self)), value)
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._part({str(number): entry for number, entry in enumerate([*self, *other])})

    def insert(self, index: int, value: Any) -> Self:
        entries = list(self)
        entries.insert(index, value)
        return self._renumber(entries)

    def pop(self, key: int) -> Any:
        value = self[key]
        del self[key]
        return value


class _Dict(_Container):
    def __init__(self, entries: Any = None) -> None:
        super().__init__()
        self.update(entries or {})

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._put(key, value)

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def keys(self) -> Iterable[str]:
        return self._entries.keys()

    def values(self) -> Iterable[Any]:
        return self._entries.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._entries.items()

    def pop(self, key: str) -> Any:
        return self._entries.pop(key)

    def clear(self) -> None:
        self._entries.clear()

    def update(self, entries: Any) -> None:
        for key, value in entries.items() if hasattr(entries, "items") else entries:
            self._put(key, value)


class Sequential(_List):
    """Feeds each module's output to the next. Give it modules, or one dict that names them."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if named else enumerate(modules):
            self._put(str(name), module)

    def _part(self, entries: dict[str, Any]) -> Sequential:
        return Sequential(entries)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list whose modules' parameters are found, as those in a plain list are not."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__(modules)


class ModuleDict(_Dict):
    """Holds modules by name. Unlike a plain dict, it lets `parameters()`, `to()` and `state_dict()` find them."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__(modules)


class ParameterList(_OfParameters, _List):
    """Holds parameters in order. Unlike a plain list, it lets `parameters()`, `to()` and `state_dict()` find them."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__(values)


class ParameterDict(_OfParameters, _Dict):
    """Holds parameters by name. Unlike a plain dict, it lets `parameters()`, `to()` and `state_dict()` find them."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__(parameters)
