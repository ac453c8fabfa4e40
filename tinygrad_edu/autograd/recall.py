"""The values that ops saw. The graph keeps only tiny ones, but it can run an op again on what is still there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.generator import default_generator
from .function import Context
from .modes import aside, grad_enabled, setting
from .node import Constant, Leaf, Node, Operation, Output

if TYPE_CHECKING:
    from .._tensor import Tensor


def keep_value(node: Node) -> None:
    """Makes the graph hold a node's value, and the constants that went into it, for as long as the graph lives."""
    for each in (node, *node.arguments, *node.call.arguments):
        if isinstance(each, Node) and (value := each.value()) is not None:
            each.storage = value._storage


def unchanged_value(node: Node, seen_at: int) -> Tensor | None:
    """The node's value, if it is alive and is still what an op saw at the time `seen_at`."""
    value = node.value()
    since = seen_at if isinstance(node, Leaf) else node.time
    return value if value is not None and value._storage.version < since and node.time <= since else None


class Recall:
    """Holds what it has computed, so drop it when done."""

    def __init__(self) -> None:
        self._results: dict[Node, Any] = {}

    def value(self, node: Node, seen_at: int) -> Tensor | None:
        """None if the value is gone, and so is something that it was computed from."""
        stack = [node]
        while stack:
            top = stack[-1]
            if self._needs_running(top):
                if waiting := [source for source in top.sources if source and self._needs_running(source)]:
                    stack += waiting
                    continue
                self._results[top] = self._run(top)
            stack.pop()
        return self._results[node] if node in self._results else unchanged_value(node, seen_at)

    def arguments(self, node: Operation) -> list[Any]:
        """What the op was called with. A tensor that is gone is left as its node."""
        found = []
        for source, given in zip(node.sources, node.arguments or node.sources):
            x = source or given
            value = self.value(x, node.time) if isinstance(x, Node) else None
            found.append(x if value is None else value)
        return found

    def _needs_running(self, node: Node) -> bool:
        if node in self._results or isinstance(node, (Leaf, Constant)):
            return False
        return (isinstance(node, Operation) and node.outputs is not None) or unchanged_value(node, 0) is None

    def _run(self, node: Any) -> Any:
        if isinstance(node, Output):
            results = self._results[node.sources[0]]  # type: ignore[index]
            return results[node.index] if isinstance(results, tuple) else results
        function, args = node.function, self.arguments(node)
        # A user's own op is not run again, since it may do more than compute its result.
        if not (function.builtin and function.repeatable) or any(isinstance(x, Node) for x in args):
            return None
        ctx = Context()
        ctx.needs_input_grad = node.ctx.needs_input_grad
        with aside(), setting(grad_enabled, False):
            drawn = default_generator._position.offset
            result = function.forward(ctx, *args)
            # Other random numbers would give another value.
            return result if default_generator._position.offset == drawn else None
