"""Recording an op that may have several results, as a user's `Function` may."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.array import Array
from ..core.elementwise import announce_write
from . import inplace
from .calls import running
from .context import Context
from .function import Function
from .node import Node, Operation, attached_to


def attach_to_several(
    function: type[Function], ctx: Context, args: Sequence[Any], sources: Sequence[Node | None], result: Any
) -> tuple[Any, Any]:
    """The node, if any, and the results. Some may have no gradient, and some may be inputs or views of them."""
    results = list(result) if isinstance(result, tuple) else [result]
    tracked = {
        index: y
        for index, y in enumerate(results)
        if isinstance(y, Array.result_class)
        and y.dtype.is_differentiable
        and not any(y is other for other in ctx._non_differentiable)
    }
    if not tracked:
        return None, result
    for x in ctx._dirty:
        announce_write(function.name, x)  # Forward may have written through NumPy, unseen.

    node = Operation(next(iter(tracked.values())), running.call, function, ctx, sources)
    node.outputs = [y._signature if isinstance(y, Array) else None for y in results]
    inputs = [x for x in args if isinstance(x, Array.result_class)]
    unchanged = [x for x in inputs if not any(x is dirty for dirty in ctx._dirty)]
    node.saved_outputs = {
        position: index
        for position, saved in enumerate(ctx.saved_tensors)
        for index, y in tracked.items()
        if saved is y and not any(y is x for x in unchanged)
    }
    ctx.saved_tensors = tuple(x.detach() if at in node.saved_outputs else x for at, x in enumerate(ctx.saved_tensors))
    for index, y in tracked.items():
        results[index] = attached = attached_to(node, y, index)
        if any(y is x for x in ctx._dirty):
            inplace.rebase(y, attached)
            results[index] = y
        elif aliased := [x for x in inputs if x._storage is y._storage]:
            inplace.become_view_of(attached, aliased[0], function.builtin)
    return node, tuple(results) if isinstance(result, tuple) else results[0]
