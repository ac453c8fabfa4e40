"""The time and the memory of a run, a profile or a layout, as the workbench's panes take them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any

from ...memory.origin import ROLES
from ...records.draw.chart import Chart
from ...records.memory_curves import Curve
from ...records.profile import Event
from ..graph.calls import Calls
from ..run import Run
from .tensors import Data

MOST_PLACED = 20_000  # Buffers. A longer run shows only their totals against time.
MODULE_TRACKS = 3


def kernels_of(events: Sequence[Event], moments: Mapping[int, int], items: Mapping[int, int]) -> list[Data]:
    """`moments` and `items` are by the ids of calls."""
    found = []
    for event in events:
        served = [items[call] for call in (event.call, *(each.call for each in event.serves)) if call in items]
        found.append(event.pane() | {"moment": moments.get(event.call), "items": served})
    return found


def tracks_of(run: Run, moments: Sequence[Data], chart: Chart | None) -> list[Data]:
    """A span is its start, its end, its label, its phase, and the item that it stands for."""
    spans = [
        [round(start, 8), round(start + call.seconds, 8), moment["label"], call.phase, moment["item"]]
        for call, moment, start in zip(run.calls, moments, run._starts)
    ]

    def joined(keys: Sequence[Any]) -> list[list[Any]]:
        """Neighbouring calls with the same label and item become one span."""
        found = []
        for (key, phase), group in groupby(zip(keys, spans), lambda pair: (pair[0], pair[1][3])):
            members = [span for _, span in group]
            found += [[members[0][0], members[-1][1], key[0], phase, key[1]]] if key else []
        return found

    tracks = [{"name": "phase", "spans": joined([(call.phase.capitalize(), -1) for call in run.calls])}]
    paths: list[list[Any]] = [[] for _ in moments]
    for path, moment in zip(paths, moments) if chart else ():
        assert chart
        groups = ((each, chart.outline.groups.get(each)) for each in chart.outline.ancestors(moment["item"]))
        path += [(group.title, item) for item, group in groups if group and group.kind == "module"]
    for depth in range(min(MODULE_TRACKS, max(map(len, paths), default=0))):
        keys = [path[depth] if depth < len(path) else None for path in paths]
        tracks.append({"name": "" if depth else "modules", "spans": joined(keys)})
    return [*tracks, {"name": "calls", "spans": spans, "isMoments": True}]


def memory_of(run: Run, moments: Mapping[int, int], items: Mapping[int, int], calls: Calls | None) -> Data:
    """Here time is counted in calls. A call's allocations are spread over it in their order."""
    everything, lives, end = run._lifetimes.lives, run._lifetimes.on(None), len(run.calls)
    times: list[float] = []
    for call, made in groupby(everything, lambda life: life.origin.call):
        count, earliest = len(list(made)), times[-1] if times else 0
        times += [max(earliest, moments[call] + (at + 1) / (count + 2)) for at in range(count)]
    offsets = [buffer.offset for buffer in run.layout().buffers] if len(lives) <= MOST_PLACED else [None] * len(lives)

    buffers: list[Data] = []
    for life, offset in zip(lives, offsets):
        item, name = items.get(life.origin.call, -1), life.origin.label
        if calls and life.gradient_of is not None:
            item = calls.call_id.get(life.gradient_of, items.get(life.gradient_of, -1))
            name = f"{calls.label(item)}.grad" if item >= 0 else name
        elif calls and item >= 0 and life.origin.phase == "forward":
            is_result = life.shape == calls.nodes[item][-1].signature[0]
            name = (calls.names[item] or calls.modules[item] or name) if is_result else f"inside {name}"
            name = f"layer {name}" if name.isdigit() else name
        born, dies = times[life.born], end + 1.0
        if life.dies is not None:
            dies = min([*times[life.dies : life.dies + 1], moments.get(life.last_call, end) + 0.97])
        saver = items.get(life.saved_by.call, -1) if life.saved_by else -1
        buffers.append(
            {"offset": offset, "nbytes": life.nbytes, "born": round(born, 4), "dies": round(max(dies, born), 4)}
            | {"role": life.role or ROLES[life.origin.phase], "name": name, "shape": life.shape, "reason": life.reason}
            | {"item": item, "saver": saver}
        )
    top = max((each["offset"] + each["nbytes"] for each in buffers if each["offset"] is not None), default=0)
    outside = sorted(run._lifetimes.outside.items())
    return {"title": "", "unit": "call", "length": end, "needs": top, "outside": outside, "buffers": buffers}


def curve_of(name: str, run: Run) -> Curve:
    buffers = memory_of(run, {call.id: at for at, call in enumerate(run.calls)}, {}, None)["buffers"]
    ends = [(each["dies"], -each["nbytes"]) for each in buffers if each["dies"] <= len(run.calls)]
    changes = [(0, 0), *sorted([*ends, *((each["born"], each["nbytes"]) for each in buffers)]), (len(run.calls), 0)]
    times, steps = zip(*changes)
    backward = next((at for at, call in enumerate(run.calls) if call.phase == "backward"), None)
    return Curve(name, tuple(zip(times, accumulate(steps))), backward)
