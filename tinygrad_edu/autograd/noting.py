"""What an op was given besides tensors with a node. Backward needs none of it; the picture does.

In a list of noted arguments a number stands for itself, a tensor that needs no gradient is a `Constant`, and one
that has a node is `...`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import is_
from typing import Any

from ..core.array import Array
from ..core.dtypes import EXACT
from .calls import running
from .node import Constant, Operation


def note_arguments(node: Operation, args: Sequence[Any]) -> None:
    """Those of the node, and with the first such node those of its call."""
    call, given = node.call, running.arguments
    node.arguments = [
        ... if source else Constant(x, node.time) if isinstance(x, Array) else x
        for x, source in zip(args, node.sources)
    ]
    if given:
        is_whole_call = len(given) == len(args) and all(map(is_, given, args))
        call.arguments, running.arguments = node.arguments if is_whole_call else _noted(given, call.id), ()


def _noted(arguments: Iterable[Any], time: int) -> list[Any]:
    found: list[Any] = []
    for x in arguments:
        if isinstance(x, Array):
            found.append(Constant(x, time) if x._node is None else ...)  # type: ignore[attr-defined]
        elif type(x) in EXACT:
            found.append(x)
        elif isinstance(x, (list, tuple)) and x and isinstance(x[0], Array):
            found += _noted(x, time)
    return found
