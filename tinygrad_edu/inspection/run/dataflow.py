"""Which call's result went into which. Autograd knows that only for values that need a gradient."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from ...autograd.calls import Call, Scope
from ...autograd.node import Constant
from ...core.array import Array
from ...core.storage import Storage
from ...records.graph import Graph, GraphNode, ModuleCall
from ...records.run import CallRecord
from ..names import Names, assigned_name


def tensors_in(things: Iterable[Any]) -> list[Any]:
    """Those among them, and in their lists and tuples."""
    flat = (x for thing in things for x in (thing if isinstance(thing, (list, tuple)) else [thing]))
    return [x for x in flat if isinstance(x, Array)]


class _Value(NamedTuple):
    """A call's result, or a tensor from outside the run."""

    tensor: ref[Any]
    signature: Any
    call: Call | None = None
    inputs: Sequence[int] = ()


class Dataflow:
    """It holds no tensor, so a recorded program frees its memory just when it would otherwise."""

    def __init__(self) -> None:
        self._values: list[_Value] = []  # Each goes by its position here.
        self._makers: dict[int, tuple[ref[Any], int]] = {}  # By the id of the tensor.
        self._writers: WeakKeyDictionary[Storage, int] = WeakKeyDictionary()

    def makers_of(self, args: Sequence[Any]) -> list[int]:
        """For each tensor, the call that made it, or that has since written to its memory."""
        found = []
        for x in tensors_in(args):
            known, number = self._makers.get(id(x), (None, 0))
            if not (known and known() is x):
                number = len(self._values)
                self._values.append(_Value(ref(x), x._signature))
                self._makers[id(x)] = ref(x), number
            found.append(max(number, self._writers.get(x._storage, 0)))
        return found

    def add(self, call: Call, inputs: Sequence[int], args: Sequence[Any], results: Sequence[Any]) -> None:
        written = [x for x in tensors_in(args) if x._storage.version > call.id]
        for first in (*results, *written)[:1]:
            number = len(self._values)
            self._values.append(_Value(ref(first), first._signature, call, inputs))
            self._writers.update((x._storage, number) for x in written)
            self._makers.update((id(x), (ref(x), number)) for x in results)

    def close(self, names: Names) -> None:
        """Keeps what lies behind the last result, with the names that it has now."""
        needed = {number for number, value in enumerate(self._values) if value.call}
        needed = {max(needed)} if needed else needed
        for number in reversed(range(len(self._values))):
            needed.update(self._values[number].inputs if number in needed else ())
        scopes: dict[int, int] = {}
        self._scopes: list[ModuleCall] = []

        def position(scope: Scope | None) -> int | None:
            if scope and id(scope) not in scopes:
                module = ModuleCall(names.of_module(scope), type(scope.module).__name__, position(scope.parent))
                scopes[id(scope)] = len(self._scopes)
                self._scopes.append(module)
            return scopes[id(scope)] if scope else None

        self._kept: dict[int, tuple[Any, ...]] = {}
        for number in sorted(needed):
            _, signature, call, inputs = value = self._values[number]
            self._kept[number] = (
                call and call.id,
                signature,
                inputs,
                _name(value, names),
                position(call.scope) if call else None,
            )
        self._values, self._makers = [], {}

    def graph(self, calls: Sequence[CallRecord]) -> Graph:
        if not self._kept:
            raise RuntimeError("No op gave a tensor in this run, so it has no graph. Call your model inside the block.")
        by_id, positions, nodes = {call.id: call for call in calls}, dict[int, int](), list[GraphNode]()
        for number, (call_id, (shape, strides, dtype, device), inputs, name, scope) in self._kept.items():
            call, reads = by_id.get(call_id), tuple(positions[each] for each in inputs)
            positions[number] = len(nodes)
            node = GraphNode(
                id=len(nodes),
                kind="op" if call else "constant",
                op=call.op if call else "constant",
                name=name,
                shape=shape,
                strides=strides,
                dtype=dtype.name,
                device=str(device),
                inputs=reads,
                reads=reads,
                source=call.source if call else None,
                module=call.module if call else None,
                scope=scope,
                call=call_id,
            )
            nodes.append(node)
        return Graph(tuple(nodes), tuple(self._scopes))


def _name(value: _Value, names: Names) -> str | None:
    tensor = value.tensor()
    name = None if tensor is None else names.of_node(tensor._node or Constant(tensor, 0), False)
    return name or (assigned_name(value.call.site) if value.call and not value.call.scope else None)
