"""Tile sizes that were measured here. They overrule a kernel's own estimate for products of about that shape."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from .table import replaceable

Function = TypeVar("Function", bound=Callable[..., Any])
Table = Mapping[tuple[int, ...], tuple[int, ...]]  # From m, n and k.

_tables: dict[str, Table] = {}
_caches: list[Any] = []


def cached(function: Function) -> Function:
    """For a function whose answers depend on the tiles."""
    _caches.append(lru_cache(maxsize=4096)(function))
    return _caches[-1]


def use(family: str, table: Table) -> None:
    _tables[family] = table
    for each in _caches:
        each.cache_clear()


@replaceable
def nearest(shape: tuple[int, ...], known: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    """The one whose worst side differs by the smallest factor, if that is under 1.5."""
    factors = {other: max(max(a / b, b / a) for a, b in zip(shape, other)) for other in known}
    return min((other for other in known if factors[other] < 1.5), key=factors.__getitem__, default=None)


def tiles(family: str, *shape: int) -> tuple[int, ...]:
    table = _tables.get(family, {})
    return table.get(nearest(shape, list(table)) or (), ())
