"""Backward, or reverse-mode differentiation: visit each node after all that used it, and pass its gradient on."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from .leaves import Collector
from .modes import current_call, grad_enabled, inspectors, visiting
from .node import Node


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


def visit_node(node: Node, pending: dict[Node, Any], wanted: set[Node], collector: Collector) -> Visit:
    """The chain rule at one node. `pending` holds the gradients that have arrived at nodes yet to be visited."""
    grad, sent = pending.pop(node, None), []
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
) -> Iterator[Visit]:
    """Backward itself. `Tensor.backward` drains this generator, and `BackwardStepper` keeps what it yields.

    Only the nodes in `depositing` add to a `.grad`, if that is given.
    """
    wanted, collector = set(order), Collector(depositing)

    def take_turn(node: Node) -> Visit:
        grad_enabled.set(create_graph)  # For a second derivative, the rules' own ops are recorded.
        current_call.set(None)
        visiting.set(node)
        step = partial(visit_node, node, pending, wanted, collector)
        for inspector in inspectors.get():
            step = partial(inspector, step, node, node is order[0])
        visit = step()
        if not retain_graph and not wanted.isdisjoint(node.sources):
            node.release()
        if node is order[-1]:
            collector.finish()
        return visit

    for node in order:
        yield copy_context().run(take_turn, node)  # Modes change in a copy, so not even Ctrl-C can leave them on.
