"""Backward, or reverse-mode differentiation: visit each node after all that used it, and pass its gradient on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from tinygrad_edu_kernels.table import looked_up, overridden, replaceable

from ..core.elementwise import copied_into_new
from ..core.listening import heard, listeners
from .calls import Call, within
from .leaves import Collector
from .modes import grad_enabled, inspectors, visiting
from .node import Node

ONE = object()  # Where backward starts: the gradient of the loss with respect to itself.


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


@replaceable
def topological_order(roots: Collection[Node]) -> list[Node]:
    """Every node under `roots`, each after all that use it. A node is made after its inputs, so newest first will do.

    A leaf does not wait for its own age, but follows the oldest op that used it, so that its gradient is stored early.
    """
    nodes, turns = list(roots), dict[Node, float]()
    for node in nodes:
        for source in filter(None, node.sources):
            if source not in turns and source not in roots:
                nodes.append(source)
            turns[source] = source.time if source.sources else min(turns.get(source, node.time), node.time - 0.5)
    return sorted(nodes, key=lambda node: (turns.get(node, node.time), node.time), reverse=True)


@looked_up
def visit_node(node: Node, pending: dict[Node, Any], wanted: set[Node], collector: Collector) -> Visit:
    """The chain rule at one node. `pending` holds the gradients that have arrived at nodes yet to be visited."""
    grad, sent = pending.pop(node, None), []
    if grad is ONE:
        grad = copied_into_new(1.0, node.signature[0], *node.signature[2:])
    if node.hooks or node.owner:
        grad = collector.collect(node, grad)
    for source, part in node.backward(grad, wanted):
        pending[source] = pending[source] + part if source in pending else part  # Each use of a value adds its part.
        sent.append(Sent(source, part, pending[source]))
    node.remember(grad)
    return Visit(node, grad, sent)


def walk(
    order: Sequence[Node],
    pending: dict[Node, Any],
    *,
    retain_graph: bool,
    create_graph: bool = False,
    depositing: Collection[Node] | None = None,
    turns: Iterator[Node] | None = None,
) -> Iterator[Visit]:
    """Backward itself. `Tensor.backward` drains this generator, and `BackwardStepper` keeps what it yields.

    Only the nodes in `depositing` add to a `.grad`, if that is given. With `turns`, the compiler says which nodes
    of the order it has not dealt with itself.
    """
    wanted, collector, calls = set(order), Collector(depositing), dict[Call, Call]()

    def take_turn(node: Node, undone: Call) -> Visit:
        grad_enabled.set(create_graph)  # For a second derivative, the rules' ops are recorded, as calls of their own.
        visiting.set(undone)
        call = None if create_graph else calls.get(undone) or calls.setdefault(undone, Call(undone.name, undone.site))
        step = partial(within, call, overridden.get(visit_node, visit_node), node, pending, wanted, collector)
        visit = _watched(step, call, node, node is order[0]) if listeners or inspectors.get() else step()
        if not retain_graph and not wanted.isdisjoint(node.sources):
            node.release()
        if node is order[-1]:
            collector.finish()
        return visit

    for node in turns or order:
        if node.sources or node is order[0]:  # Adding to a leaf's `.grad` is the end of the call before.
            undone = node.call
        yield copy_context().run(take_turn, node, undone)  # Modes change in a copy, so Ctrl-C cannot leave them on.


def _watched(step: Callable[[], Visit], call: Call | None, node: Node, is_first: bool) -> Visit:
    """A visit, through whatever looks at it: the profiler, anomaly mode or a breakpoint."""
    if call:
        step = partial(heard, "on_call", step, call, ())
    for inspector in inspectors.get():
        step = partial(inspector, step, node, is_first)
    return step()
