"""Writes a function that builds an op's results again, over other storages: its tensors, and their nodes and `ctx`.

For `a * b` it comes to about this. `c` holds what is the same each time.

    x1 = new(Context); x1.saved_tensors = (args[1], args[0]); ...
    x0 = new(Operation); x0.time = tick(); x0.ctx = x1; x0.sources = [args[0]._node, args[1]._node]; ...
    x2 = wrap(storages[2], c[4], c[5]); x2._node = x0
    return x2
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import ref

from ..._tensor import Tensor
from ...autograd.calls import Call
from ...autograd.context import Context
from ...autograd.node import Constant, Leaf, Node, Operation
from ...autograd.saved import watch_saved
from ...core.array import Array, wrap
from ...core.layout import Layout
from ...core.storage import Storage, tick
from .describing import Unrepeatable, describe, is_built_in

#: It takes the tensors among the arguments, the storages of the entry, and the call.
Rebuild = Callable[[Sequence[Tensor], Sequence[Storage], Call | None], Any]

_NAMES = {"new": object.__new__, "wrap": wrap, "tick": tick, "ref": ref, "Layout": Layout, "watch_saved": watch_saved}
_SET_BY_WRAP = ("_storage", "_layout", "dtype", "device", "_signature", "_native")


def settings_of(ctx: Context, tensors: list[Tensor]) -> object:
    """A description of all that forward has left for backward, but for the saved tensors."""
    settings = {name: x for name, x in vars(ctx).items() if name not in ("saved_tensors", "forward_call")}
    return _token_for((*settings, *describe(settings.values(), tensors)))


@lru_cache(maxsize=8192)
def _token_for(description: tuple[Any, ...]) -> object:
    """It is quicker to look up than what it stands for."""
    return object()


@lru_cache(maxsize=1024)
def _function(source: str) -> Callable[..., Any]:
    exec(source, names := dict(_NAMES))
    return names["rebuild"]  # type: ignore[return-value]


def _holds_anything_new(x: Any) -> bool:
    if isinstance(x, (tuple, list, dict)):
        return any(map(_holds_anything_new, x.values() if isinstance(x, dict) else x))
    return isinstance(x, (Array, Node, Context, Storage, ref, Call))


class Rebuilder:
    def __init__(self, args: Sequence[Tensor], storages: Sequence[Storage], call: Call | None, started: int) -> None:
        self._args, self._call, self._started = args, call, started
        self._blanks = {storage: at for at, storage in reversed(list(enumerate(storages)))}
        self._constants: list[Any] = []
        self._lines: list[str] = []
        self._known = {id(call): "call"} if call else {}  # An expression for each object, by its identity.
        for at, x in reversed(list(enumerate(args))):
            self._known |= {id(x): f"args[{at}]", **({id(x._node): f"args[{at}]._node"} if x._node else {})}

    def function(self, result: Any) -> Rebuild:
        for node in self._nodes_behind(result):  # The oldest first, so that a long chain needs no deep recursion.
            self._expression(node)
        returned = self._expression(result)
        if self._call and self._call.arguments:
            self._lines.append(f"call.arguments = {self._expression(self._call.arguments)}")
        source = "\n    ".join(["def rebuild(c, args, storages, call):", *self._lines, f"return {returned}"])
        return partial(_function(source), self._constants)

    def _nodes_behind(self, result: Any) -> list[Node]:
        describe([result], tensors := list[Tensor]())
        nodes, stack = set[Node](), [x._node for x in tensors]
        while stack:
            if (node := stack.pop()) and node not in nodes and node.time > self._started:
                nodes.add(node)
                stack += node.sources
        return sorted(nodes, key=lambda node: node.time)

    def _constant(self, x: Any) -> str:
        self._constants.append(x)
        return f"c[{len(self._constants) - 1}]"

    def _expression(self, x: Any) -> str:
        if id(x) in self._known:
            return self._known[id(x)]
        if not _holds_anything_new(x):
            return self._constant(x)
        if isinstance(x, dict):
            items = ", ".join(f"{self._constant(key)}: {self._expression(part)}" for key, part in x.items())
            return f"{self._constant(type(x))}({{{items}}})"
        if isinstance(x, (tuple, list)):
            parts = "".join(f"{self._expression(part)}, " for part in x)
            plain = {tuple: f"({parts})", list: f"[{parts}]"}.get(type(x))
            return plain or f"{self._constant(getattr(x, '_make', type(x)))}(({parts}))"
        if isinstance(x, Storage):
            return f"storages[{self._blanks[x]}]" if x in self._blanks else self._constant(x)
        if isinstance(x, ref) and not isinstance(x(), Array):
            return self._constant(x) if x() is None else f"ref({self._expression(x())})"
        if isinstance(x, Array):
            return self._tensor(x)  # type: ignore[arg-type]
        if isinstance(x, (Context, Constant)) or (isinstance(x, Node) and x.time > self._started):
            return self._node_or_context(x)
        raise Unrepeatable

    def _name(self, x: Any, expression: str) -> str:
        name = self._known[id(x)] = f"x{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def _layout(self, storage: Storage | None, layout: Layout, dtype: Any) -> str:
        """A view of an argument moves with that argument."""
        at = self._blanks.get(storage, len(self._args))  # type: ignore[arg-type]
        if at >= len(self._args) or self._args[at]._node:
            return self._constant(layout)
        if dtype is not self._args[at].dtype:
            raise Unrepeatable
        offset = f"args[{at}]._layout.offset + {layout.offset - self._args[at]._layout.offset}"
        return f"Layout({self._constant(layout.shape)}, {self._constant(layout.strides)}, {offset})"

    def _tensor(self, x: Tensor) -> str:
        storage = x._storage
        if storage.made_at < self._started and self._blanks.get(storage, len(self._args)) >= len(self._args):
            return self._constant(x)  # Such as a table that the engine keeps.
        if type(x) is not Tensor or storage not in self._blanks:
            raise Unrepeatable
        layout = self._layout(storage, x._layout, x.dtype)
        name = self._name(x, f"wrap({self._expression(storage)}, {layout}, {self._constant(x.dtype)})")
        for attribute, value in vars(x).items():
            if attribute == "_base_node" and x._base is not None:
                self._lines.append(f"{name}._base_node = {self._base(x._base)}._node")
            elif attribute == "_base" and value is not None:
                self._lines.append(f"{name}._base = {self._base(value)}")
            elif attribute not in _SET_BY_WRAP:
                self._lines.append(f"{name}.{attribute} = {self._expression(value)}")
        return name

    def _base(self, base: Tensor) -> str:
        for at, x in enumerate(self._args):
            if base is (x if x._base is None else x._base):
                return f"(args[{at}] if args[{at}]._base is None else args[{at}]._base)"
        return self._expression(base)

    def _node_or_context(self, x: Any) -> str:
        is_users = isinstance(x, Operation) and not (is_built_in(x.function) and is_built_in(x.function.forward))
        if is_users or isinstance(x, Leaf) or vars(x).get("saved_at"):
            raise Unrepeatable
        values = {name: value for name, value in vars(x).items() if name not in ("checksums", "time", "layout")}
        parts = {name: self._expression(value) for name, value in values.items()}
        if isinstance(x, Node):
            storage = x.storage if isinstance(x.storage, Storage) else x.storage()
            parts |= {"time": "tick()", "layout": self._layout(storage, x.layout, x.signature[2])}
        if isinstance(x, Operation):
            settings = settings_of(x.ctx, tensors := list[Tensor]())  # It raises at what could hide a tensor.
            parts |= {} if tensors else {"settings": self._constant(settings)}
        name = self._name(x, f"new({self._constant(type(x))})")
        self._lines += [f"{name}.{attribute} = {value}" for attribute, value in parts.items()]
        if isinstance(x, Operation) and x.ctx.saved_tensors:
            self._lines.append(f"watch_saved({name})")
        return name
