"""Turns the live graph into a `Graph` record, with one node for each call that the user made."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import TYPE_CHECKING, Any

from ..core.array import Array
from ..core.primitives import to_host
from ..core.site import describe, is_ours
from ..records.graph import Graph, GraphNode
from .engine import inputs_of
from .names import Names, identity, user_variables
from .node import Constant, Leaf, Node, Operation

if TYPE_CHECKING:
    from .._tensor import Tensor

SHOWN_ELEMENTS = 12  # Values and gradients up to this size are written out.


def numbers(x: Tensor | None) -> Any:
    """A small tensor as a number or as nested tuples."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    small = isinstance(x, Array) and prod(x._layout.shape) <= SHOWN_ELEMENTS
    return frozen(to_host(x).tolist()) if small and x is not None else None


class Calls:
    """The nodes under a root, grouped by the call that made them."""

    def __init__(self, root: Node) -> None:
        stack, users = [root], {root: list[Node]()}
        while stack:
            for source in inputs_of(node := stack.pop()):
                if source not in users:
                    users[source] = []
                    stack.append(source)
                users[source].append(node)

        members: dict[object, list[Node]] = {}
        for node in sorted(users, key=lambda node: node.time):
            if not isinstance(node, Leaf) and node.call not in members:
                for x in node.call.arguments:
                    if isinstance(x, Constant):
                        members.setdefault(identity(x), []).append(x)
            members.setdefault(node if isinstance(node, Leaf) else node.call, []).append(node)

        #: Each group is oldest first, so its last node is the call's result.
        self.groups = list(members.values())
        self.index = {node: number for number, group in enumerate(self.groups) for node in group}
        self.users = users
        names = Names((node.call.scope for node in users if not isinstance(node, Leaf)), user_variables())
        self.names = [names.of_node(group[-1], self._ends_its_line(group[-1])) for group in self.groups]
        self.modules = [names.of_module(g[-1].call.scope) if g[-1].sources else None for g in self.groups]

    def _ends_its_line(self, node: Node) -> bool:
        if not node.sources or node.call.scope is None:
            return True
        return all(user.call.site != node.call.site or user.call is node.call for user in self.users[node])

    def _inputs(self, number: int) -> tuple[int, ...]:
        group = self.groups[number]
        if not group[-1].sources:
            return ()
        inputs = [self.index[source] for node in group for source in inputs_of(node) if self.index[source] != number]
        if sum(isinstance(node, Operation) for node in group) > 1:
            inputs = list(dict.fromkeys(inputs))  # Inside, it may read an input often. The user passed it once.
        tensors = [x for x in group[-1].call.arguments if x is ... or isinstance(x, Constant)]
        for position, x in enumerate(tensors):
            if isinstance(x, Constant):
                inputs.insert(position, self.index[x])
        return tuple(inputs)

    def _value(self, number: int) -> tuple[Any, str]:
        """What a group's result holds, and whether that is still what the ops saw."""
        node = self.groups[number][-1]
        value = node.value()
        if value is None:
            return None, "freed"
        seen_at = min(user.time for user in self.users[node] or [node]) if isinstance(node, Leaf) else node.time
        if value._storage.version < seen_at:
            return numbers(value), "alive"
        return numbers(value) if isinstance(node, Leaf) else None, "changed"

    def record(self, grads: Mapping[int, Any], turns: Mapping[int, int], current: int | None = None) -> Graph:
        """`grads` and `turns` say, by group, how far backward has come."""
        nodes = []
        for number, group in enumerate(self.groups):
            node = group[-1]
            shape, strides, dtype, device = node.signature
            kind = "constant" if isinstance(node, Constant) else "leaf" if isinstance(node, Leaf) else "op"
            operations = [each for each in group if isinstance(each, Operation)]
            rules = [each.rule for each in operations if each.rule and hasattr(each.rule, "__code__")]
            value, state = self._value(number)
            nodes.append(
                GraphNode(
                    id=number,
                    kind=kind,
                    op=node.call.name if kind == "op" else kind,
                    name=self.names[number],
                    shape=shape,
                    strides=strides,
                    dtype=dtype.name,
                    device=str(device),
                    inputs=self._inputs(number),
                    arguments=_arguments(node) if kind == "op" else "",
                    source=None if kind == "constant" else describe(node.call.site),
                    module=self.modules[number],
                    value=value,
                    value_state=state,
                    grad=numbers(grads.get(number)),
                    has_grad=grads.get(number) is not None,
                    turn=turns.get(number),
                    user_rule=next((rule.__qualname__ for rule in rules if not is_ours(rule.__code__)), None),
                    saved_freed=any(each.lost_saved for each in operations),
                )
            )
        return Graph(tuple(nodes), current)


def _arguments(node: Node) -> str:
    """`2, ·` for `2 - x`; nothing unless numbers were passed."""
    given = [x for x in node.call.arguments if not isinstance(x, bool)]
    texts = ["·" if x is ... or isinstance(x, Constant) else f"{x:g}" for x in given]
    return ", ".join(texts) if set(texts) - {"·"} else ""


def graph(tensor: Tensor) -> Graph:
    """The graph that computed `tensor`, before or after `backward()`. In a notebook it draws itself."""
    if not isinstance(tensor, Array):
        raise TypeError(f"te.graph takes a tensor, such as a loss, not {type(tensor).__name__}.")
    root = tensor._current_node()
    if root is None:
        raise RuntimeError(
            "This tensor has no graph: ops are recorded only if an input has requires_grad=True, and not under no_grad."
        )
    calls = Calls(root)
    grads: dict[int, Any] = {}
    for number, group in enumerate(calls.groups):
        node = group[-1]
        owner = node.owner() if node.owner else None
        grads[number] = node.gradient if owner is None else owner._grad
    visited = sorted((g[-1].visited_at, n) for n, g in enumerate(calls.groups) if g[-1].sources and g[-1].visited_at)
    return calls.record(grads, {number: turn for turn, (_, number) in enumerate(visited, start=1)})
