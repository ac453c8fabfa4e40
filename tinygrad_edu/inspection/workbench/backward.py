"""The steps of backward, as the workbench takes them: from a stepper, or from a run that has been through it."""

from __future__ import annotations

from collections.abc import Mapping

from ...ops.pointwise import Pointwise
from ...records.draw.chart import Chart
from ..backward.steps import Step, rule_of
from ..graph.calls import Calls
from ..run import Run
from .tensors import Data, Tensors


def of_step(step: Step, chart: Chart, tensors: Tensors) -> Data:
    parts = [of_step(part, chart, tensors) for part in step.parts]
    sent = []
    for flow in step.sent:
        grad = tensors.add_gradient(flow.grad, flow.size)
        total = grad if flow.before is None else tensors.add_gradient(flow.total)
        links = chart.links_of.get(flow.edge, [])
        sent.append(
            {"to": flow.edge[0], "grad": grad, "total": total, "before": tensors.add(flow.before), "links": links}
        )
    found = {"item": step.node, "received": tensors.add_gradient(step.grad), "sent": sent, "parts": parts}
    return found | {"rule": step.rule, "anomaly": step.anomaly}


def of_run(run: Run, calls: Calls, chart: Chart, tensors: Tensors, items: Mapping[int, int]) -> list[Data | None]:
    """One for each call. A run keeps only what passed between calls, and nothing from inside a composed one."""
    steps: list[Data | None] = []
    for call in run.calls:
        passed, item = run._gradients.get(call.id), items.get(call.id)
        if not passed or item is None:
            steps.append(None)
            continue
        own, sent = calls.parts.get(item, [item]), list[Data]()
        for to, grad, total, is_first in passed.sent:
            target = items.get(to) if isinstance(to, int) else calls.call_id.get(to)
            if target is not None:
                edges = [(source, part) for source in calls.parts.get(target, [target]) for part in own]
                links = [link for edge in edges for link in chart.links_of.get(edge, ())]
                flow = {"to": target, "grad": (added := tensors.add_gradient(grad)), "links": links}
                sent.append(flow | {"total": added if is_first else tensors.add_gradient(total), "before": None})
        received = tensors.add_gradient(passed.received)
        rule = rule_of(calls, item)[1]
        if received and any(_was_broadcast(flow["grad"], received) for flow in sent) and _is_pointwise(calls, item):
            rule += " Each is then summed over the dimensions along which its input was broadcast."
        steps.append({"item": item, "received": received, "sent": sent, "parts": [], "rule": rule})
    return steps


def _was_broadcast(sent: Data | None, received: Data) -> bool:
    return sent is not None and sent["shape"] != received["shape"]


def _is_pointwise(calls: Calls, item: int) -> bool:
    return all(issubclass(operation.function, Pointwise) for operation in calls.operations(item))
