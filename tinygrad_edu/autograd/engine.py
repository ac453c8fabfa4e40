"""Backward: visit each node after everything that used it, and pass its gradient on."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tinygrad_edu_kernels.locks import renewed_by_fork

from ..core import primitives
from ..core.array import Array, restrided
from ..core.storage import tick
from ..core.undoing import before_change
from .modes import current_call, grad_enabled, inspectors, looking, visiting
from .node import TINY_BYTES, Leaf, Node

if TYPE_CHECKING:
    from .._tensor import Tensor

_accumulating = renewed_by_fork()  # Two threads that add to one `.grad` at once would lose a term.


class Sent(NamedTuple):
    to: Node
    grad: Any
    total: Any  # All that has arrived there so far.


class Visit(NamedTuple):
    """What happened at one node. `grad` is None if no gradient had reached it."""

    node: Node
    grad: Any
    sent: list[Sent]


def inputs_of(node: Node) -> list[Node]:
    return [source for source in node.sources if source is not None]


def topological_order(roots: Collection[Node]) -> list[Node]:
    """Every node under `roots`, each after all that use it."""
    waiting: Counter[Node] = Counter()  # For how many uses.
    stack, seen = list(roots), set(roots)
    while stack:
        for source in inputs_of(stack.pop()):
            waiting[source] += 1
            if source not in seen:
                seen.add(source)
                stack.append(source)

    # Any ready node would do. Leaves go first, to be rid of their gradients. Then the newest, which retraces the
    # forward pass and keeps the nodes of one call together.
    def entry(node: Node) -> tuple[bool, int, Node]:
        return not isinstance(node, Leaf), -node.time, node

    ready = sorted(entry(root) for root in roots if not waiting[root])
    order = []
    while ready:
        order.append(node := heapq.heappop(ready)[-1])
        for source in inputs_of(node):
            waiting[source] -= 1
            if not waiting[source]:
                heapq.heappush(ready, entry(source))
    return order


def walk(
    order: Sequence[Node],
    pending: dict[Node, Any],
    *,
    retain_graph: bool,
    create_graph: bool = False,
    depositing: Collection[Node] | None = None,
) -> Iterator[Visit]:
    """Backward itself. `pending` holds the gradients that have arrived at nodes yet to be visited.

    `Tensor.backward` drains this generator, and `BackwardStepper` keeps what it yields. Only the nodes in
    `depositing` add to a `.grad`, if that is given.
    """
    wanted, endings = set(order), dict[Any, None]()
    for node in order:
        # The modes end before the yield, or they would stay on for the caller.
        tokens = grad_enabled.set(create_graph), current_call.set(None), visiting.set(node)
        try:
            visit = visit_node(node, pending, wanted, depositing is None or node in depositing, endings)
            for ending in filter(None, endings) if node is order[-1] else ():
                ending()
        finally:
            grad_enabled.reset(tokens[0])
            current_call.reset(tokens[1])
            visiting.reset(tokens[2])
        for inspect in inspectors.get():
            inspect(visit, node is order[0])
        if not retain_graph and not wanted.isdisjoint(node.sources):
            node.release()
        yield visit
        del visit


def visit_node(
    node: Node, pending: dict[Node, Any], wanted: set[Node], deposit: bool, endings: dict[Any, None]
) -> Visit:
    grad, sent = pending.pop(node, None), []
    if grad is not None:
        if node.hooks and not looking.get():
            grad = _run_hooks(node, grad)
        if deposit and node.owner and (tensor := node.owner()) is not None:
            with _accumulating:
                _accumulate(tensor, grad)
            for hook in list(node.after.values()) if node.after else ():
                endings[hook(tensor)] = None
        if not wanted.isdisjoint(node.sources):
            for source, part in zip(node.sources, node.backward(grad)):
                if part is not None and source in wanted:
                    pending[source] = pending[source] + part if source in pending else part
                    sent.append(Sent(source, part, pending[source]))
    if not looking.get():
        node.visited_at = tick()
        tiny = isinstance(grad, Array) and grad._storage.nbytes <= TINY_BYTES
        node.gradient = restrided(grad, grad._layout) if tiny else None
    return Visit(node, grad, sent)


def _run_hooks(node: Node, grad: Tensor) -> Tensor:
    for hook in list((node.hooks or {}).values()):
        changed = hook(grad)
        if changed is not None:
            if not isinstance(changed, Array) or (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
                raise RuntimeError(
                    f"The hook {getattr(hook, '__name__', hook)} must return None, or a tensor like the one it was "
                    f"given: shape {tuple(grad.shape)} and {grad.dtype}."
                )
            grad = changed
    return grad


def _accumulate(tensor: Tensor, grad: Tensor) -> None:
    before_change(tensor)
    if (total := tensor.grad) is None:
        tensor._grad = grad.clone(memory_format="contiguous_format")  # One gradient can reach several leaves.
    elif grad_enabled.get():
        tensor._grad = total + grad
    else:
        total.add_(grad)


def _several(values: Any) -> list[Any]:
    return [values] if isinstance(values, Array) else list(values)


def node_of(tensor: Tensor, role: str) -> Node:
    node = tensor._current_node()
    if node is None:
        cut = max(tensor._cuts, key=lambda cut: cut.time, default=None)
        remedy = f"It was cut off by {cut}." if cut else "Make a tensor that it depends on with requires_grad=True."
        raise RuntimeError(f"{role} does not require a gradient, so there is no graph behind it. {remedy}")
    return node


def seeds(tensors: Tensor | Iterable[Tensor], gradients: Any) -> dict[Node, Any]:
    """Where backward starts, and with what. The gradient of a number with respect to itself is 1."""
    outputs = _several(tensors)
    given = [None] * len(outputs) if gradients is None else _several(gradients)
    if len(given) != len(outputs):
        raise RuntimeError(f"There are {len(outputs)} outputs and {len(given)} gradients. Give one for each.")
    pending: dict[Node, Any] = {}
    for y, dy in zip(outputs, given):
        node = node_of(y, "The output")
        if dy is None:
            if y.numel() != 1 or y.dtype.is_complex:
                raise RuntimeError(
                    f"Backward starts from one real number, and this is {y.dtype} of shape {tuple(y.shape)}. "
                    "Reduce it with .sum() or .mean(), or pass a gradient of that shape."
                )
            dy = primitives.full(y._layout.shape, 1, y.dtype, y.device)
        elif dy.shape != y.shape or dy.device is not y.device:
            raise RuntimeError(
                f"The gradient has shape {tuple(dy.shape)} on {dy.device}, and its output {tuple(y.shape)} on "
                f"{y.device}. They must match."
            )
        pending[node] = pending[node] + dy.to(y.dtype) if node in pending else dy.to(y.dtype)
    return pending


def _leading_to(order: list[Node], targets: Collection[Node]) -> list[Node]:
    """Leaves out the nodes whose gradient cannot reach a target."""
    useful = set(targets)
    for node in reversed(order):
        if not useful.isdisjoint(node.sources):
            useful.add(node)
    return [node for node in order if node in useful]


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `.grad` of every leaf, or only to that of `inputs`."""
    pending = seeds(tensors, grad_tensors)
    order, targets = topological_order(pending), None
    if inputs is not None:
        chosen = _several(inputs)
        targets = {node_of(x, "One of the inputs") for x in chosen}
        for x in chosen:
            x.retain_grad()
        order = _leading_to(order, targets)
    retain = create_graph if retain_graph is None else retain_graph
    for visit in walk(order, pending, retain_graph=retain, create_graph=create_graph, depositing=targets):
        del visit  # It holds gradients that nothing else needs any more.


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Returns the gradient of `outputs` with respect to each of `inputs`, and leaves every `.grad` alone."""
    if not only_inputs:
        raise NotImplementedError("only_inputs=False is not supported. Use backward() to fill in .grad.")
    pending, tensors = seeds(outputs, grad_outputs), _several(inputs)
    targets = [node_of(x, f"Input {position}") for position, x in enumerate(tensors)]
    found: dict[Node, Any] = dict.fromkeys(targets)
    order = _leading_to(topological_order(pending), found)
    if not (allow_unused or materialize_grads) and (unused := found.keys() - set(order)):
        raise RuntimeError(
            f"Input {targets.index(unused.pop())} was not used to compute the outputs. "
            "Pass allow_unused=True to get None for it."
        )
    retain = create_graph if retain_graph is None else retain_graph
    for visit in walk(order, pending, retain_graph=retain, create_graph=create_graph, depositing=()):
        if visit.node in found:
            found[visit.node] = visit.grad
        del visit
    return tuple(
        x.new_zeros(x.shape) if found[node] is None and materialize_grads else found[node]
        for x, node in zip(tensors, targets)
    )
