"""The live graph under a tensor, sorted into the calls that the user made."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import ref

from ...autograd.calls import Scope
from ...autograd.engine import inputs_of
from ...autograd.node import Constant, Leaf, Node, Operation, Output
from ...core.site import describe
from ...nn.hooks import BackwardHook
from ...records.graph import ModuleCall
from ..names import Names, identity, user_variables

MOST_NODES = 200_000


class Calls:
    """Gives every call, leaf and constant an id, and goes on counting through the parts of composed calls."""

    def __init__(self, root: Node, variables: dict[str, Any] | None = None) -> None:
        self.root = root
        self.users = _users(root)
        members: dict[object, list[Node]] = {}
        for node in sorted(self.users, key=lambda node: node.time):
            if not isinstance(node, Leaf) and node.call not in members:
                for x in constants_of(node.call):
                    members.setdefault(identity(x), []).append(x)
            members.setdefault(node if isinstance(node, Leaf) else node.call, []).append(node)

        #: The nodes behind each id. They are oldest first, so the last is the result.
        self.nodes = list(members.values())
        self.count = len(self.nodes)  # Ids from here on are parts.
        self.call_id = {node: number for number, nodes in enumerate(self.nodes) for node in nodes}
        self.part_id = dict(self.call_id)  # For a call that has no parts, that of the call.
        self.parts: dict[int, range] = {}
        for number in range(self.count):
            self._split(number)
        self._constants = {key: number for number, key in enumerate(members) if isinstance(members[key][0], Constant)}

        scopes = (node.call.scope for node in self.users if not isinstance(node, Leaf))
        self._names = Names(scopes, user_variables() if variables is None else variables)
        self._lines: dict[tuple[int, int], str] = {}
        self._scope_ids: dict[int, int] = {}
        self.scopes: list[ModuleCall] = []
        self.names = [self._name(nodes[-1]) for nodes in self.nodes[: self.count]]
        self.names += [None] * (len(self.nodes) - self.count)
        self.scope_of = [self._scope(nodes[-1].call.scope) if nodes[-1].sources else None for nodes in self.nodes]
        self.modules = [
            self._names.owner_of(nodes[-1]) if scope is None else self.scopes[scope].path
            for nodes, scope in zip(self.nodes, self.scope_of)
        ]
        #: What could be expected to get a gradient, by name, and which of those belong to modules that ran.
        self.parameters = {name: ref(x) for name, x in self._names.tensors.items() if _is_parameter(x)}
        self.of_models = self._names.of_models
        del self._names  # It holds the user's tensors.

    def _split(self, number: int) -> None:
        operations: dict[Any, list[Node]] = {node: [node] for node in self.nodes[number] if isinstance(node, Operation)}
        if len(operations) > 1:
            for node in self.nodes[number]:
                if isinstance(node, Output):
                    operations[node.sources[0]].append(node)
            self.parts[number] = range(len(self.nodes), len(self.nodes) + len(operations))
            for part, nodes in zip(self.parts[number], operations.values()):
                self.nodes.append(list(nodes))
                self.part_id.update(dict.fromkeys(nodes, part))

    def _name(self, node: Node) -> str | None:
        """A layer leaves several nodes on the user's one line, and only the last is what the line assigns."""
        ends_its_line = not (node.sources and node.call.scope) or all(
            user.call is node.call or user.call.site != node.call.site for user in self.users[node]
        )
        return self._names.of_node(node, ends_its_line)

    def _scope(self, scope: Scope | None) -> int | None:
        if scope is not None and id(scope) not in self._scope_ids:
            call = ModuleCall(self._names.of_module(scope), type(scope.module).__name__, self._scope(scope.parent))
            self._scope_ids[id(scope)] = len(self.scopes)
            self.scopes.append(call)
        return None if scope is None else self._scope_ids[id(scope)]

    def line(self, node: Node) -> str:
        code, offset = node.call.site
        if (id(code), offset) not in self._lines:
            self._lines[id(code), offset] = describe(node.call.site)
        return self._lines[id(code), offset]

    def operations(self, number: int) -> list[Operation]:
        return [node for node in self.nodes[number] if isinstance(node, Operation)]

    def op(self, number: int) -> str:
        node = self.nodes[number][-1]
        return "constant" if isinstance(node, Constant) else node.call.name if number < self.count else node.name()

    def label(self, number: int) -> str:
        return self.names[number] or self.op(number)

    def reads(self, number: int) -> Iterator[int]:
        """The inputs of a part, or of a call that has none."""
        for node in self.operations(number):
            for source, given in zip(node.sources, node.arguments or node.sources):
                if source is not None:
                    yield self.part_id[source]
                elif isinstance(given, Constant) and identity(given) in self._constants:
                    yield self._constants[identity(given)]
            # A constant that the call made others from, as an index does, is drawn into its first op.
            call = self.call_id[node]
            if node is self.nodes[call][0]:
                read = {identity(x) for each in self.operations(call) for x in constants_of(each)}
                yield from (self.call_id[x] for x in constants_of(node.call) if identity(x) not in read)


def hook_among(nodes: Iterable[Node]) -> Node | None:
    """One at which a hook may change the gradient. Only running the hook would tell how."""
    return next((node for node in nodes if node.hooks or getattr(node, "function", None) is BackwardHook), None)


def own_code_among(nodes: Iterable[Node]) -> Node | None:
    """One whose backward runs code of the user's: a `Function`, or a checkpointed forward."""
    return next((n for n in nodes if isinstance(n, Operation) and (not n.function.builtin or n.reload)), None)


def constants_of(holder: Any) -> list[Constant]:
    return [x for x in holder.arguments if isinstance(x, Constant)]


def _is_parameter(x: Any) -> bool:
    return isinstance(x._node, Leaf) or type(x).__name__ == "Parameter"


def _users(root: Node) -> dict[Node, list[Node]]:
    stack, users = [root], {root: list[Node]()}
    while stack:
        for source in inputs_of(node := stack.pop()):
            if source not in users:
                users[source] = []
                stack.append(source)
            users[source].append(node)
        if len(users) > MOST_NODES:
            raise ValueError(
                f"This graph has more than {MOST_NODES:,} nodes, which is the most that can be looked at. If a loop "
                "adds up its losses, add loss.item() instead. Otherwise look at fewer steps, or at a part of the model."
            )
    return users
