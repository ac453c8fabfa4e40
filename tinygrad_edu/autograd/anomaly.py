"""Traces a NaN or an infinity in backward to the forward line that caused it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FrameType, TracebackType
from typing import Any, NamedTuple

import numpy as np

from ..core.array import Array
from ..core.primitives import to_host
from ..core.site import describe
from .engine import Visit, inputs_of
from .modes import inspectors, observers
from .node import Constant, Leaf, Node
from .recall import Recall, keep_value
from .stopping import on_entering_rule


class Anomaly(NamedTuple):
    node: Node  # Where it began.
    message: str


def _fault(x: Any) -> str | None:
    values = to_host(x) if isinstance(x, Array) else np.zeros(())
    return None if np.isfinite(values).all() else "NaN" if np.isnan(values).any() else "an infinity"


def _forward_cause(start: Node) -> Anomaly | None:
    """Follows values that are not finite, or not known, back to the oldest."""
    recall, stack, seen = Recall(), [(start, start.time + 1)], {start}
    found: list[tuple[int, Node, Node, str]] = []
    while stack:
        node, seen_at = stack.pop()
        value = recall.value(node, seen_at)
        if fault := _fault(value):
            found.append((node.time, node, node, fault))
            given = [x for x in node.call.arguments if isinstance(x, Constant) and _fault(x.value())]
            found += [(node.time - 1, x, node, fault) for x in given]
        if fault or node is start or not isinstance(value, Array):
            fresh = [source for source in inputs_of(node) if source not in seen]
            seen.update(fresh)
            stack += [(source, node.time) for source in fresh]
    if not found:
        return None
    _, origin, user, fault = min(found, key=lambda each: each[0])
    if isinstance(origin, Leaf):
        return Anomaly(origin, f"The leaf that was made at {describe(origin.call.site)} holds {fault}.")
    verb = "was given a tensor that holds" if isinstance(origin, Constant) else "produced"
    return Anomaly(user, f"In the forward pass, {user.call} {verb} {fault}.")


def find_anomaly(visits: Iterable[Visit], first: bool) -> Anomaly | None:
    """Looks at what leaves a call, since inside one an infinity may be masked again. `first` also looks at the loss."""
    for visit in visits:
        node = visit.node
        if first and (fault := _fault(node.value())) and (cause := _forward_cause(node)):
            return cause._replace(message=f"The loss holds {fault}. {cause.message}")
        first = False
        for sent in visit.sent:
            if sent.to.call is not node.call and (fault := _fault(sent.total)):
                if cause := _forward_cause(node):
                    return cause._replace(message=f"The gradient of {node.call.name} holds {fault}. {cause.message}")
                why = "Its values are finite: its derivative is not finite there, or the gradient overflowed."
                return Anomaly(node, f"The gradient of {node.call} holds {fault}. {why}")
    return None


def _raise_on_anomaly(visit: Callable[[], Visit], node: Node, first: bool) -> Visit:
    frames: list[FrameType] = []
    with on_entering_rule(node, frames.append):
        found = visit()
    if anomaly := find_anomaly([found], first):
        # The traceback goes on into the rule, which has returned, so that `%debug` can show its variables.
        inside = TracebackType(None, frames[0], frames[0].f_lasti, frames[0].f_lineno) if frames else None
        raise RuntimeError(anomaly.message).with_traceback(inside)
    return found


class set_detect_anomaly:
    """Switches `detect_anomaly` on or off: from now on, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = _switch(mode and check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(self._previous)


class detect_anomaly:
    """In this `with` block, backward raises at the first NaN or infinity, and names the forward line that caused it.

    Put the forward pass inside too: all its values are then kept, which costs memory.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        self._previous = _switch(self._check_nan)

    def __exit__(self, *exception: object) -> None:
        _switch(self._previous)


def _keep(node: Node) -> None:
    keep_value(node)  # Under a name of its own, so that switching off removes nobody else's observer.


def _switch(on: bool) -> bool:
    was_on = _raise_on_anomaly in inspectors.get()
    observers.set((*(each for each in observers.get() if each is not _keep), *([_keep] if on else [])))
    inspectors.set((_raise_on_anomaly,) if on else ())
    return was_on
