"""Gives the result of an op its node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.array import restrided
from .calls import running
from .context import Context
from .modes import observers
from .node import Node, Operation
from .noting import note_arguments
from .saved import watch_saved

if TYPE_CHECKING:
    from .function import Function


def record(function: type[Function], ctx: Context, args: Sequence[Any], sources: list[Node | None], result: Any) -> Any:
    """Returns the result, connected to the nodes of the arguments."""
    if function.builtin and type(result) is not tuple and result.dtype.is_differentiable:
        node = Operation(result, running.call, function, ctx, sources)
        if result._base is not None or (ctx.saved_tensors and ctx.saved_tensors[-1] is result):
            result = _alias(node, result)
        result._node = node
    else:
        from .several import attach_to_several  # It is built on Function.

        node, result = attach_to_several(function, ctx, args, sources, result)
        if node is None:
            return result  # Integers and bools have no gradient.
    if None in sources:
        note_arguments(node, args)
    watch_saved(node)
    for observe in observers.get():
        observe(node)
    return result


def _alias(node: Operation, result: Any) -> Any:
    """Another tensor over the same memory. If a saved result held its node, neither would ever be freed."""
    if (saved := node.ctx.saved_tensors) and saved[-1] is result:
        node.saved_outputs = {len(saved) - 1: 0}
    return restrided(result, result._layout)
