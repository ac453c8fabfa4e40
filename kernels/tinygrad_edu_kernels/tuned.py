"""Tile sizes that were measured here. They overrule a kernel's own estimate for products of about that shape."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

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


def tiles(family: str, *shape: int) -> tuple[int, ...]:
    """Those of the nearest shape, if no side of it differs by a factor of 1.5 or more."""
    table = _tables.get(family, {})
    distances = {known: max(abs(math.log(a / b)) for a, b in zip(known, shape)) for known in table}
    nearest = min(distances, key=distances.__getitem__, default=None)
    return table[nearest] if nearest and distances[nearest] < math.log(1.5) else ()
