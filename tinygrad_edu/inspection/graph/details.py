"""What the explorer's side panel says about a node or a step, as plain data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...autograd.node import Constant, Leaf, Operation
from ...autograd.recall import Recall, unchanged_value
from ...core.array import Array
from ...core.primitives import to_host
from ...records.draw.outline import Outline
from ...records.record import plain
from ...records.text import bytes_text, counted
from ...records.values import level_of, short_gradient, size_of, summarise
from ..backward.steps import Step, rule_of, source_of
from .calls import Calls
from .snapshot import numbers, seen_at

Data = dict[str, Any]


def summary(x: Any) -> Data | None:
    return None if x is None else plain(summarise(to_host(x)))


def gradient_line(x: Any) -> str:
    return "" if x is None else short_gradient(numbers(x), size_of(to_host(x)))


def brief(step: Step) -> Data:
    """Enough to update the picture. Each flow is its edge, its level, and the line for the input's total."""
    size = math.nan if step.grad is None else size_of(to_host(step.grad))
    parts = [
        {"node": part.node, "flows": [[*f.edge, level_of(f.size), gradient_line(f.total)] for f in part.sent]}
        for part in step.parts or [step]
    ]
    return {"parts": parts, "log": math.log10(size) if 0 < size < math.inf else None}


def of_step(step: Step) -> Data:
    sent = [
        {"name": flow.name, "node": flow.node, "grad": summary(flow.grad)}
        | ({} if flow.before is None else {"before": summary(flow.before), "total": summary(flow.total)})
        for flow in step.sent
    ]
    return {
        **{field: getattr(step, field) for field in ("number", "node", "source", "module", "rule", "anomaly")},
        "code": step.rule_source,
        "composed": bool(step.parts),
        "chain": step.chain_rule,
        "received": summary(step.grad),
        "sent": sent,
        "parts": [of_step(part) for part in step.parts],
    }


def of_item(outline: Outline, item: int, calls: Calls | None, recall: Recall) -> Data:
    """A group stands for its result. Without `calls` there is only the record to go by."""
    node, group = outline.result(item), outline.groups.get(item)
    facts = (
        {"holds": counted(group.calls, "call"), "result": node.name or node.op} if group and node.kind == "op" else {}
    )
    facts |= {"shape": str(node.shape), "strides": str(node.strides), "dtype": node.dtype, "device": node.device}
    facts |= {"module": node.module} if node.module else {}
    details: Data = {"facts": list(facts.items()), "source": node.source, "generated": node.code}
    if calls is None:
        tensors = {"value": node.value, "grad": node.grad}
        return details | {key: plain(summarise(np.array(x))) for key, x in tensors.items() if x is not None}

    live = calls.nodes[node.id][-1]
    when = seen_at(calls, live)
    value, note = unchanged_value(live, when), ""
    if value is None and isinstance(live, (Leaf, Constant)):
        value = live.value()
        note = "It has been freed." if value is None else "It has been changed in place since forward."
    elif value is None:
        value = recall.value(live, when)
        note = "It has been freed. te.explore(model, x) keeps all." if value is None else "Freed, and computed again."
    owner = live.owner() if live.owner else None
    details |= {"value": summary(value), "note": note, "grad": summary(live.gradient if owner is None else owner._grad)}
    if node.kind == "op":
        inside = [node.id] if group is None else [each for each in outline.inside(item) if each < calls.count]
        details["saved"] = _saved(calls, [each for number in inside for each in calls.operations(number)])
    if node.kind == "op" and group is None:
        function, details["rule"] = rule_of(calls, item)
        details |= {"code": source_of(function), "composed": bool(node.parts)}
    return details


def _saved(calls: Calls, operations: list[Operation]) -> Data:
    """A saved view keeps its whole storage alive, so that is what counts, and each storage once."""
    rows, storages = [], dict[int, int]()
    for operation in operations:
        for position, x in enumerate(operation.ctx.saved_tensors):
            if isinstance(x, Array):
                storages[id(x._storage)] = x._storage.nbytes
                what = "its result" if position in (operation.saved_outputs or ()) else _input_name(calls, operation, x)
                what = f"{operation.name()}: {what}" if len(operations) > 1 else what
                rows.append([what, f"{x._layout.shape} {x.dtype.name}", bytes_text(x._storage.nbytes)])
    if any(operation.lost_saved for operation in operations):
        return {"rows": [], "total": "freed by backward"}
    if any(operation.reload for operation in operations):
        return {"rows": [], "total": "nothing: it is checkpointed, and runs again in backward"}
    return {"rows": rows[:30], "total": bytes_text(sum(storages.values())) if rows else "nothing"}


def _input_name(calls: Calls, operation: Operation, saved: Array) -> str:
    for source in filter(None, operation.sources):
        if (value := source.value()) is not None and value._storage is saved._storage:
            return calls.label(calls.part_id[source])
    return "a constant"
