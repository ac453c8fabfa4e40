"""The part of `Tensor` that ties it to the graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import ref

from ..core.array import Array, repoint
from ..core.loans import move_out
from ..core.site import user_site
from ..core.tracing import tracing
from ..core.undoing import before_change
from . import derivatives, inplace
from .calls import running
from .cuts import NO_CUTS, Cut
from .modes import grad_enabled
from .node import Leaf, Node

if TYPE_CHECKING:
    from .._tensor import Tensor


class RemovableHandle:
    """Adds a hook to a table, until `remove()` or the end of a `with` block."""

    _ids = itertools.count()

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self._hooks, self.id = hooks, next(self._ids)
        hooks[self.id] = hook

    def remove(self) -> None:
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Variable(Array):
    _node: Node | None = None
    _grad: Tensor | None = None
    _base: Tensor | None = None  # The tensor that this is a view of.
    _base_node: Node | None = None  # The node which that had when this one's was made.
    _untracked = False
    _cuts = NO_CUTS  # Why it has no node, if it was computed from something that had one.

    _current_node: ClassVar[Callable[[Any], Node | None]] = inplace.current_node

    @property
    def requires_grad(self) -> bool:
        return self._current_node() is not None

    @requires_grad.setter
    def requires_grad(self: Any, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("Only a leaf's requires_grad can change, and this is an op's result. Use .detach().")
        if not self.dtype.is_differentiable:
            raise RuntimeError(f"A tensor of {self.dtype} cannot have a gradient. Write 1.0 for 1, or use .float().")
        before_change(self)
        if self._node:
            before_change(self._node)
            self._node.owner = None  # A graph that was recorded earlier no longer adds to `.grad`.
        self._base, self._untracked = None, False
        self._node = Leaf(self) if wanted else None

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def grad_fn(self) -> Node | None:
        node = self._current_node()
        return None if isinstance(node, Leaf) else node

    @property
    def grad(self) -> Tensor | None:
        """What backward has added up. Only leaves collect it, unless `retain_grad` was called."""
        if tape := tracing.tape:
            tape.gradient_of(self, is_read=True)
        elif self._grad is not None:
            move_out(self._grad._storage)  # Whoever asks may hand it to another thread, which no step would wait for.
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        def kind(x: Any) -> str:
            return f"{x.dtype} of shape {x._layout.shape} on {x.device}" if isinstance(x, Array) else type(x).__name__

        if grad is not None and kind(grad) != kind(self):
            raise RuntimeError(f"A gradient must be None or like its tensor, {kind(self)}, and this is {kind(grad)}.")
        if tape := tracing.tape:
            tape.gradient_of(self, is_read=False)
        before_change(self)
        self._grad = grad

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    @property
    def data(self: Any) -> Tensor:
        """The same as `detach()`. Assigning to it points this tensor at other memory."""
        return self.detach()

    @data.setter
    def data(self: Any, other: Tensor) -> None:
        if not isinstance(other, Array) or (self.requires_grad and not other.dtype.is_differentiable):
            raise TypeError(".data must be a tensor, and a floating-point one if a gradient is required.")
        before_change(self)
        if self._node:
            before_change(self._node)
        if self._storage.role:
            other._storage.serve_as(self._storage.role)
        repoint(self, other)
        self._base, self._untracked = None, False
        if isinstance(old := self._node, Leaf):
            if old.signature[::2] != self._signature[::2] or old.signature[3] is not self.device:
                old.owner, self._node = None, Leaf(self)  # Gradients of the old shape or dtype no longer fit.
                self._node.hooks, self._node.after, self._node.call = old.hooks, old.after, old.call
            else:
                Node.__init__(old, self, old.call)

    def detach_(self: Any) -> Tensor:
        if self._base is not None:
            raise RuntimeError("A view cannot be detached in place. Use .detach().")
        if self._node:
            self._cuts = self.detach()._cuts
        self._node = None
        return self

    def _leave_for_python(self) -> None:
        if self._node and grad_enabled.get() and running.call is None:
            Cut.at("item", user_site()).mark(self._node)

    def backward(
        self: Any,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds the gradient of this tensor to the `.grad` of every leaf that it depends on."""
        derivatives.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def retain_grad(self: Any) -> None:
        """Makes backward fill in `.grad` although this is no leaf."""
        derivatives.node_of(self, "The tensor").owner = ref(self)

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook(grad)` once the gradient has arrived. What it returns, unless None, is used instead."""
        node = derivatives.node_of(self, "The tensor")
        if node.hooks is None:
            node.hooks = {}
        return RemovableHandle(node.hooks, hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Calls `hook(tensor)` once backward has added to this leaf's `.grad`."""
        if not self.is_leaf:
            raise RuntimeError("Only a leaf collects a gradient. For an op's result, use register_hook.")
        return self._after_accumulating(lambda tensor: (hook(tensor), None)[1])  # type: ignore[func-returns-value]

    def _after_accumulating(self: Any, hook: Callable[[Tensor], Callable[[], None] | None]) -> RemovableHandle:
        node = derivatives.node_of(self, "The tensor")
        if node.after is None:
            node.after = {}
        return RemovableHandle(node.after, hook)
