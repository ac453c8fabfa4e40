"""The records of a compiled step: its kernels as a `Graph`, and its arena as a `MemoryLayout`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from ..core.site import describe
from ..memory.origin import ROLES
from ..records import memory, plugged
from ..records.draw.graph_picture import in_module
from ..records.graph import Graph, GraphNode, ModuleCall
from ..records.listing import Listings
from ..records.memory import MemoryLayout
from .ir import Buffer, Kernel, Step, Value, View
from .runtime.replay import Replay

MOST_NAMED = 4  # Of the parts of one fused kernel.


def _given(step: Step) -> dict[tuple[Value, Any], View]:
    """The graph's first nodes: inputs and state, once for each module and phase that reads them."""
    written = {kernel.out.value for kernel in step.kernels if kernel.out}
    return {
        (view.value, _place(kernel)): view
        for kernel in step.kernels
        for view in kernel.views
        if view.value.buffer.kind in ("input", "state") and view.value not in written
    }


def _place(kernel: Kernel) -> tuple[tuple[str, str], ...]:
    return (kernel.origin.phase, "phase"), *kernel.modules


def _title(kernel: Kernel) -> str:
    names = kernel.name.split(" + ")
    return " + ".join(names if len(names) <= MOST_NAMED else [*names[: MOST_NAMED - 2], "…", names[-1]])


def graph_of(
    step: Step, known: Mapping[Any, tuple[str, Any]], caption: str, source: Callable[[Kernel], str] | None = None
) -> Graph:
    """`known` has the name and the shape of inputs and state, by buffer."""
    nodes: list[GraphNode] = []
    ids: dict[Any, int] = {}
    scopes: dict[Any, int] = {}
    calls: list[ModuleCall] = []
    listings = Listings()

    def scope_of(kernel: Kernel) -> int | None:
        chain, parent = _place(kernel), None
        for depth, (path, kind) in enumerate(chain, start=1):
            if (key := chain[:depth]) not in scopes:
                scopes[key] = len(calls)
                calls.append(ModuleCall(path, kind, parent))
            parent = scopes[key]
        return parent

    def node(number: int, kernel: Kernel, within: Mapping[Value, int], **more: Any) -> GraphNode:
        reads = tuple(ids_ for value in kernel.reads if (ids_ := within.get(value, ids.get(value))) is not None)
        view = kernel.out or kernel.views[0]
        fields: dict[str, Any] = {
            "kind": "op",
            "op": _title(kernel),
            "name": None,
            "inputs": reads,
            "reads": reads,
            "parts": (),
        }
        fields |= {"shape": kernel.shape, "dtype": view.dtype.name, "device": str(view.value.buffer.device)}
        fields |= {"source": f"{kernel.origin.label} ({describe(kernel.origin.site)})", "scope": scope_of(kernel)}
        fields |= {"module": kernel.modules[-1][0] if kernel.modules else None}
        fields |= {"span": listings.add(*kernel.origin.site)[0]}
        return GraphNode(number, **{"strides": (), **fields, **more})

    for key, view in _given(step).items():
        buffer = view.value.buffer
        name, shape = known.get(buffer, (None, view.layout.shape))
        kind = "leaf" if buffer.storage and buffer.storage.role == "parameter" else "constant"
        fields: dict[str, Any] = {"shape": shape, "dtype": view.dtype.name, "device": str(buffer.device), "strides": ()}
        fields |= {"inputs": (), "reads": ()}
        ids[key] = len(nodes)
        nodes.append(GraphNode(len(nodes), kind, kind, name, **fields))

    part_ids = count(len(nodes) + len(step.kernels))
    ends: dict[Value, int] = {}  # For a fused kernel, the very part that wrote the value.
    for kernel in step.kernels:
        code = source(kernel) or None if source else None
        ids |= {value: ids[key] for value in kernel.reads if (key := (value, _place(kernel))) in ids}
        inside, parts = {value: ends[value] for value in kernel.reads if value in ends}, []
        for part in kernel.parts:
            parts.append(node(next(part_ids), part, inside, code=code))
            inside |= {part.out.value: parts[-1].id} if part.out else {}
        if parts:
            nodes.append(node(len(nodes), kernel, {}, code=code, parts=tuple(parts), reads=()))
        else:
            whole = node(len(nodes), kernel, {}).inputs
            nodes.append(node(len(nodes), kernel, inside, code=code, inputs=whole))
        if kernel.out:
            ids[kernel.out.value] = nodes[-1].id
            ends |= {kernel.out.value: parts[-1].id} if parts else {}
    caption = f"{caption} {plugged.caption()}".strip()
    return Graph(tuple(nodes), tuple(calls), caption=caption, compiled=True, listings=listings.records())


def layout_of(replay: Replay, title: str) -> MemoryLayout:
    step, known = replay.step, replay.names
    given = {value.buffer: at for at, (value, _) in enumerate(_given(step))}
    first = len(_given(step))
    writers: dict[Buffer, tuple[int, Kernel]] = {}
    for at, kernel in enumerate(step.kernels, start=first):
        if kernel.out:
            writers.setdefault(kernel.out.value.buffer, (at, kernel))

    readers = {value.buffer: kernel for kernel in step.kernels for value in kernel.reads}  # The last of each.
    kept = {value.buffer for value in step.kept}

    buffers = []
    for buffer, (offset, born, dies) in replay.places.items():
        name, role, source, node = known.get(buffer, ("an input",))[0], "activation", "", given.get(buffer)
        shape = known.get(buffer, (None, None))[1]
        if buffer.kind != "input":
            shape = writers[buffer][1].shape
            node, kernel = writers[buffer]
            where = f" {in_module(kernel.modules[-1][0])}" if kernel.modules else ""
            name, role, source = kernel.origin.label + where, ROLES[kernel.origin.phase], describe(kernel.origin.site)
        reason = f"read last by {readers[buffer].origin.label}" if buffer in readers else ""
        reason = "the program still holds it at the end" if buffer in kept else reason
        buffers.append(memory.Buffer(offset, buffer.nbytes, born, dies, role, name, source, node, None, shape, reason))
    outside = Counter[str]()
    used = {view.value.buffer for kernel in step.kernels for view in (kernel.out, *kernel.views) if view}
    for storage in {buffer.storage for buffer in used if buffer.storage and buffer.kind == "state"}:
        outside[storage.role or "other state"] += storage.nbytes
    listed = tuple(sorted(outside.items()))
    return MemoryLayout(title, tuple(buffers), replay.nbytes, "kernel", listed, plugged.caption())
