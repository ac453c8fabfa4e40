"""Gives the result of an op its node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.array import Array, restrided
from ..core.elementwise import announce_write
from ..core.site import user_site
from .context import Context
from .cuts import follow
from .modes import current_call, observers, pause
from .node import Call, Constant, Node, Operation

if TYPE_CHECKING:
    from .function import Function

Sources = Sequence[Node | None]


def record(function: type[Function], ctx: Context, args: Sequence[Any], sources: Sources, result: Any) -> Any:
    """Returns the result, connected to the nodes of the arguments."""
    if isinstance(result, Array) and not result.dtype.is_differentiable:
        return _cut_off(function, args, result)
    arguments = _as_noted(args, sources) if False in ctx.needs_input_grad else ()
    call = current_call.get() or Call(function.name, user_site(4 if function.builtin else 3), arguments)
    if function.builtin and type(result) is not tuple:
        node = Operation(result, call)
        node.function, node.ctx, node.sources = function, ctx, sources
        if result._base is not None or (ctx.saved_tensors and ctx.saved_tensors[-1] is result):
            result = _alias(node, result)
        result._node = node
    else:
        node, result = _attach_to_several(function, ctx, call, args, sources, result)
        if node is None:
            return result
    node.arguments, ctx.forward_call = arguments, call
    if ctx.saved_tensors:
        node.watch_saved()
    for observe in observers.get():
        observe(node)
    return result


def _cut_off(function: type[Function], args: Sequence[Any], result: Any) -> Any:
    """Integers and bools have no gradient."""
    if current_call.get() is None:
        follow(function.name, args, result, pause.get())
    return result


def _as_noted(args: Sequence[Any], sources: Sources) -> list[Any]:
    """As in `Call.arguments`."""
    noted = list(args)
    for at, x in enumerate(args):
        if isinstance(x, Array):
            noted[at] = ... if sources[at] else Constant(x)
    return noted


def _alias(node: Operation, result: Any) -> Any:
    """Another tensor over the same memory. If a saved result held its node, neither would ever be freed."""
    if (saved := node.ctx.saved_tensors) and saved[-1] is result:
        node.saved_outputs = {len(saved) - 1: 0}
    return restrided(result, result._layout)


def _attach_to_several(
    function: type[Function], ctx: Context, call: Call, args: Sequence[Any], sources: Sources, result: Any
) -> tuple[Any, Any]:
    """The general case: several results, some without a gradient, and some that are inputs or views of them."""
    from . import inplace  # It is built on Function.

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

    node = Operation(next(iter(tracked.values())), call)
    node.function, node.ctx, node.sources = function, ctx, sources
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
        results[index] = attached = node.attach(y, index)
        if any(y is x for x in ctx._dirty):
            inplace.rebase(y, attached)
            results[index] = y
        elif aliased := [x for x in inputs if x._storage is y._storage]:
            inplace.become_view_of(attached, aliased[0], function.builtin)
    return node, tuple(results) if isinstance(result, tuple) else results[0]
