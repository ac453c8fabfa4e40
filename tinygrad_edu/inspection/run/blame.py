"""Follows a fault back through a run: a NaN to the call that made it, and a shape to the line that set it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...autograd.node import Leaf, Node
from ...core.layout import Shape
from ...core.site import describe
from ...records.text import format_numbers
from ..graph.calls import Calls, Result
from .dataflow import Dataflow
from .keeping import Kept


class Blame(NamedTuple):
    message: str
    node: Node


def _name(calls: Calls, node: Node) -> str:
    number = calls.call_id.get(calls.stands_for(node))
    name = None if number is None else calls.names[number]
    return name or (f"the result of {node.call.name}" if isinstance(node, Result) else "a tensor")


def _only_tests(result: Result) -> bool:
    """As `loss.isnan()` does."""
    return not result.signature[2].is_differentiable


def first_not_finite(flow: Dataflow, calls: Calls) -> Blame | None:
    """Only if a loss or the last result has one: an infinity on the way, as in a mask, may be meant."""
    read = {node for result in flow.results for node in result.reads if not _only_tests(result)}
    ends = (each for each in flow.results if each not in read and (each is flow.results[-1] or not each.signature[0]))
    node: Node | None = next(filter(flow.odd, ends), None)
    if node is None:
        return None
    while inputs := [(odd, each) for each in getattr(node, "reads", ()) if (odd := flow.odd(each))]:
        _, node = min(inputs, key=lambda pair: (not np.isnan(pair[0][1]), pair[1].time))
    place, value = flow.odd(node) or ((), 0)
    what = ("NaN" if np.isnan(value) else "infinity") + f", at {list(place)}," * bool(place)
    if not isinstance(node, Result):
        cause = "An earlier update may have put it there." if isinstance(node, Leaf) else "Look at your data."
        return Blame(f"The first {what} was in {_name(calls, node)} before this run. {cause}", node)
    given = [
        f"{_name(calls, each)} {_at(kept, place, node.signature[0])}"
        for each in dict.fromkeys(node.reads)
        if (kept := flow.values.get(each)) and kept.values.size
    ]
    return Blame(
        f"The first {what} comes from {node.call}." + f" Of its inputs, {' and '.join(given)}." * bool(given), node
    )


def _at(kept: Kept, place: Shape, shape: Shape) -> str:
    """An input's element at the same place, if it has one, and else its range."""
    values = kept.values
    if (
        kept.is_whole
        and values.ndim <= len(shape)
        and all(n in (1, m) for n, m in zip(values.shape[::-1], shape[::-1]))
    ):
        return f"is {format_numbers(np.broadcast_to(values, shape)[place].item())} there"
    return "goes from " + " to ".join(format_numbers(x.item()) for x in (values.min(), values.max()))


def shapes_given_to(failed: Result, calls: Calls) -> str:
    """For each input of a call that raised, its shape and the line since which it has had that."""
    lines = []
    for node in dict.fromkeys(failed.reads):
        origin, shape = node, node.signature[0]
        while same := [each for each in getattr(origin, "reads", ()) if each.signature[0] == shape]:
            origin = same[0]
        where = f"since {describe(origin.call.site)}" if origin.call else "which it had before this run"
        lines.append(f"{_name(calls, node)} has shape {tuple(shape)}, {where}")
    return "\n".join(lines)
