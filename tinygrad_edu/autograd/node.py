"""The graph: one node for each value that a gradient can flow through.

A tensor points to its node, and a node to the nodes of its inputs. Nothing points back, so dropping a loss frees its
whole graph at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

import numpy as np

from ..core.array import Array, restrided, wrap
from ..core.dtypes import EXACT
from ..core.primitives import full
from ..core.site import Site, describe, user_site
from ..core.storage import Storage, tick
from .cuts import NO_CUTS, Cut
from .modes import current_scope, grad_enabled, looking
from .outside import has_changed, note_saved, who_changed

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .context import Context
    from .function import Function

TINY_BYTES = 128  # Values and gradients up to this size are always kept, for the picture.


class Scope(NamedTuple):
    """One call of a module, inside the calls of those around it."""

    module: Any
    parent: Scope | None


class Call:
    """One call that the user made. An op composed of others leaves several nodes, which share it."""

    #: The numbers and tensors passed, the latter as a Constant or, if they have a node, as `...`.
    arguments: Sequence[Any]
    composition: Callable[..., Any] | None = None  # The function that composes it.

    def __init__(self, name: str, site: Site | None = None, arguments: Sequence[Any] = ()) -> None:
        self.name, self.arguments = name, arguments
        self.site, self.scope = site or user_site(2), current_scope.get()

    @property
    def cuts(self) -> list[Cut]:
        """Those that its constants have been through."""
        return [cut for x in self.arguments if isinstance(x, Constant) for cut in x.cuts]

    def __str__(self) -> str:
        return f"{self.name} ({describe(self.site)})"

    def __repr__(self) -> str:
        return f"<{self}>"


def noted(arguments: Iterable[Any]) -> list[Any]:
    """The `arguments` of a call that is composed of several ops."""
    found: list[Any] = []
    for x in arguments:
        if isinstance(x, Array):
            found.append(Constant(x) if x._node is None else ...)  # type: ignore[attr-defined]
        elif type(x) in EXACT:
            found.append(x)
        elif isinstance(x, (list, tuple)) and x and isinstance(x[0], Array):
            found += noted(x)
    return found


class Node:
    """What `tensor.grad_fn` returns."""

    sources: Sequence[Node | None] = ()  # For each argument of the op, its node, if it needs a gradient.
    arguments: Sequence[Any] = ()  # Unless all have a node: each argument, with tensors as in `Call.arguments`.
    cuts = NO_CUTS  # Where what was computed from this has been cut off.
    hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None
    #: Called once `.grad` has been added to. What one returns is called, once, when that backward has ended.
    after: dict[int, Callable[[Tensor], Callable[[], None] | None]] | None = None
    owner: ref[Tensor] | None = None  # The tensor whose `.grad` collects this node's gradient.

    # What the last backward left, for the picture.
    visited_at = 0
    gradient: Tensor | None = None
    released = False

    def __init__(self, value: Array, call: Call) -> None:
        self.call, self.time = call, tick()
        self.layout, self.signature, storage = value._layout, value._signature, value._storage
        self.storage: Storage | ref[Storage] = storage if storage.nbytes <= TINY_BYTES else ref(storage)

    def value(self) -> Tensor | None:
        """What the node's storage holds now, if it is still alive."""
        storage = self.storage if isinstance(self.storage, Storage) else self.storage()
        return None if storage is None else wrap(storage, self.layout, self.signature[2])

    def backward(self, grad: Any, wanted: Set[Node]) -> Sequence[tuple[Node, Any]]:
        """Those of `sources` that are `wanted` and get a gradient, each with its gradient."""
        return ()

    def remember(self, grad: Any) -> None:
        if not looking.get():
            is_tiny = isinstance(grad, Array) and grad._storage.nbytes <= TINY_BYTES
            self.visited_at, self.gradient = tick(), restrided(grad, grad._layout) if is_tiny else None

    def release(self) -> None:
        """Frees what was saved for `backward`."""

    def name(self) -> str:
        return self.call.name

    def __repr__(self) -> str:
        """`<mul>`, or `<div of mean>` for one of the nodes that a composed op left."""
        is_part = self.call and self.call.name != self.name()
        return f"<{self.name()} of {self.call.name}>" if is_part else f"<{self.name()}>"


class Leaf(Node):
    """A tensor that the user asked a gradient for."""

    def __init__(self, value: Tensor) -> None:
        super().__init__(value, Call("leaf"))
        self.owner = ref(value)


class Constant(Node):
    """A tensor that needs no gradient. Backward never sees it; the picture does."""

    def __init__(self, value: Any) -> None:
        super().__init__(value, None)  # type: ignore[arg-type]  # Its call holds it, and nothing may point back.
        self.cuts = value._cuts  # For a constant, those that it has been through.


class Operation(Node):
    """The result of a `Function`."""

    function: type[Function]
    ctx: Context
    rule: Callable[..., Any] | None = None  # The `backward` that last ran.
    saved_outputs: dict[int, int] | None = None  # Which of the saved values are which results.
    reload: Callable[[], tuple[Any, ...]] | None = None  # Recomputes saved values that were not kept.
    outputs: Sequence[Any] | None = None  # The signature of each result, if they have nodes of their own.
    checksums: Mapping[int, int] = {}  # Of the saved values that another library can write to.
    saved_at = 0  # If its result was saved again later, where a write in place had put it.
    lost_saved = False

    def name(self) -> str:
        return self.function.name

    def backward(self, grad: Any, wanted: Set[Node]) -> Sequence[tuple[Node, Any]]:
        if grad is None or wanted.isdisjoint(self.sources):
            return ()
        ctx, self.rule = self._context(), self.function.backward
        is_plain = self.outputs is None and not self.signature[2].is_complex
        try:
            grads = self.rule(ctx, grad) if is_plain else self._run_general(self.rule, ctx, grad)
        except Exception as error:
            error.add_note(f"This happened in the gradient of {self.call}.")
            raise
        pairs = zip(self.sources, _as_sequence(grads))
        return [(source, self._fit(dx, source)) for source, dx in pairs if dx is not None and source in wanted]  # type: ignore[arg-type,misc]

    def _run_general(self, rule: Callable[..., Any], ctx: Context, grad: Any) -> Sequence[Any]:
        """For several results, for complex ones, and for a user's op, whose rule may be wrong about the count."""
        grads = [grad] if self.outputs is None else grad.spread(self.outputs, ctx.materialize_grads)
        # For complex numbers the gradient is dy * conj(f'(x)). That is conj(conj(dy) * f'(x)), so a rule written for
        # real numbers serves unchanged.
        if self.function.holomorphic and self.signature[2].is_complex:
            results = _as_sequence(rule(ctx, *(dy.conj_physical() for dy in grads)))
            return [None if dx is None else dx.conj_physical() for dx in results]
        results, count = _as_sequence(rule(ctx, *grads)), len(self.sources)
        if not self.function.builtin and (len(results) < count or any(dx is not None for dx in results[count:])):
            raise RuntimeError(
                f"{self.function.__name__}.backward returned {len(results)} gradients for the {count} arguments of "
                f"{self.call}. Return one for each, with None for those that need none."
            )
        return results

    def _fit(self, dx: Tensor, source: Node) -> Tensor:
        """Undoes broadcasting and promotion, so that no rule has to."""
        shape, _, dtype, device = source.signature
        if not isinstance(dx, Array) or dx.device is not device:
            found = f"a tensor on {dx.device}" if isinstance(dx, Array) else f"a {type(dx).__name__}"
            raise TypeError(f"The gradient of {self.call} must be a tensor on {device}, and is {found}.")
        got = dx._layout.shape
        if got != shape:
            if len(got) < len(shape) or any(n not in (1, m) for n, m in zip(shape[::-1], got[::-1])):
                raise RuntimeError(
                    f"{self.function.__name__}.backward returned a gradient of shape {got} for an input of "
                    f"shape {shape}, in {self.call}. The two must match."
                )
            dx = dx.sum_to_size(shape)  # An element that was used many times collects from every use.
        return dx if dx.dtype is dtype else (dx if dtype.is_complex else dx.real).to(dtype)

    def watch_saved(self) -> None:
        for x in self.ctx.saved_tensors:
            if isinstance(x, Array) and not x._storage.exposed:
                x._storage.is_saved = True
            elif isinstance(x, (Array, np.ndarray)):
                self._watch_shared()
                break

    def _watch_shared(self) -> None:
        """Another library can write to something that was saved, and would not say so."""
        saved = self.ctx.saved_tensors
        checksums = {at: note_saved(x) for at, x in enumerate(saved) if isinstance(x, Array)}
        self.checksums = {at: checksum for at, checksum in checksums.items() if checksum is not None}
        # An array, as in `weight * array`, is copied: nobody expects that to share memory.
        self.ctx.saved_tensors = tuple(x.copy() if isinstance(x, np.ndarray) else x for x in saved)

    def checked_saved(self) -> tuple[Any, ...]:
        """The saved values, once they have been found as forward left them."""
        if self.lost_saved:
            raise RuntimeError(
                f"Backward has already been through {self.call}, and freed what it had saved. "
                "Run the forward code again, or pass retain_graph=True to the first backward."
            )
        for at, x in enumerate(self.ctx.saved_tensors):
            if isinstance(x, Array) and (x._storage.version > self.time or x._storage.exposed):
                self._check_unchanged(x, at)
        return self.reload() if self.reload else self.ctx.saved_tensors

    def _check_unchanged(self, x: Array, at: int) -> None:
        if has_changed(x, since := self.saved_at or self.time, self.checksums.get(at)):
            raise RuntimeError(
                f"The gradient of {self.call} needs a tensor of shape {x._layout.shape}, which was changed in "
                f"place afterwards by {who_changed(x, since)}"
            )

    def _context(self) -> Context:
        saved = self.checked_saved()
        if self.saved_outputs and grad_enabled.get():
            # Results are saved without their node, since it would hold itself. A second derivative needs it back.
            saved = tuple(
                self.attach(x, self.saved_outputs[at]) if at in self.saved_outputs else x for at, x in enumerate(saved)
            )
        return self.ctx if saved is self.ctx.saved_tensors else self.ctx.with_saved(saved)

    def attach(self, result: Tensor, index: int) -> Tensor:
        """A new tensor over one of the results, connected to this node."""
        tensor = restrided(result, result._layout)
        tensor._node = self if self.outputs is None else Output(tensor, self, index)
        return tensor

    def release(self) -> None:
        self.released = True
        if self.reload or any(isinstance(x, Array) for x in self.ctx.saved_tensors):
            self.ctx.saved_tensors, self.reload, self.lost_saved = (), None, True


def _as_sequence(grads: Any) -> Sequence[Any]:
    return grads if isinstance(grads, (tuple, list)) else (grads,)


class Gradients(dict[int, "Tensor"]):
    """The gradient of an op with several results: that of each result, by its position."""

    def __add__(self, other: Gradients) -> Gradients:
        return Gradients({**self, **{at: self[at] + dy if at in self else dy for at, dy in other.items()}})

    def spread(self, outputs: Sequence[Any], zeros: bool) -> list[Tensor | None]:
        return [
            self[at] if at in self else full(output[0], 0, *output[2:]) if zeros and output else None
            for at, output in enumerate(outputs)
        ]


class Output(Node):
    """One of the results of an op that may have several."""

    def __init__(self, value: Tensor, operation: Operation, index: int) -> None:
        super().__init__(value, operation.call)
        self.sources, self.index, self._name = (operation,), index, operation.name()

    def name(self) -> str:
        return self._name

    def backward(self, grad: Any, wanted: Set[Node]) -> Sequence[tuple[Node, Any]]:
        (operation,) = self.sources
        return [(operation, Gradients({self.index: grad}))] if grad is not None and operation in wanted else ()  # type: ignore[list-item]
