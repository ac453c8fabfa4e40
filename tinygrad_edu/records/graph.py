"""The record of an autograd graph, and its picture."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import style
from .graphviz import render, text_card
from .record import Record
from .text import escape, format_numbers

MOST_NODES_DRAWN = 600


@dataclass(frozen=True)
class GraphNode:
    """One call that the user made, or one tensor that went into it."""

    id: int  # Its position in `Graph.nodes`.
    kind: str  # "op", "leaf" (it collects a gradient) or "constant" (it needs none).
    op: str
    name: str | None  # Of the user's variable or parameter.
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    device: str
    inputs: tuple[int, ...]  # Ids.
    arguments: str  # Where numbers were passed: "2, ·" for `2 - x`.
    source: str | None  # The user's line.
    module: str | None  # The path of the module that ran it.
    value: Any  # A number or nested tuples, if small.
    value_state: str  # "alive", "freed", or "changed" in place since the ops saw it.
    grad: Any
    has_grad: bool
    turn: int | None  # When backward came here, from 1.
    user_rule: str | None  # The gradient rule that ran, if it was not the engine's own.
    saved_freed: bool  # Backward has freed what the op had saved.


class Edge(NamedTuple):
    source: int
    target: int


@dataclass(frozen=True, repr=False)
class Graph(Record):
    """Inputs come before the nodes that use them, and the last node is the result."""

    nodes: tuple[GraphNode, ...]
    current: int | None = None  # Where a stepper stands.

    @property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(Edge(source, node.id) for node in self.nodes for source in node.inputs)

    def __repr__(self) -> str:
        ops = Counter(node.op for node in self.nodes)
        return f"Graph of {len(self.nodes)} nodes: " + ", ".join(f"{n} {op}" for op, n in ops.most_common(8))

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "edges": [list(edge) for edge in self.edges]}

    def to_dot(self) -> str:
        import graphviz

        depths: list[int] = []
        for node in self.nodes:
            depths.append(1 + max((depths[source] for source in node.inputs), default=0))
        dot = graphviz.Digraph(
            # A notebook is about five nodes wide, and as long as need be.
            graph_attr={"rankdir": "LR" if depths[-1] <= 5 else "TB", "bgcolor": style.BACKGROUND, "pad": "0.1"},
            node_attr={"shape": "box", "fontname": "Helvetica", "fontsize": "10", "margin": "0.08,0.04", "height": "0"},
            edge_attr={"color": style.LINE, "arrowsize": "0.6"},
        )
        dot.attr(nodesep="0.2", ranksep="0.28")
        for node in self.nodes:
            dot.node(f"n{node.id}", _label(node), **_look(node, node.id == self.current))
        for source, target in self.edges:
            active = target == self.current and self.nodes[source].kind != "constant"
            backwards = {"color": style.GRADIENT, "penwidth": "1.8", "dir": "back"} if active else {}
            dot.edge(f"n{source}", f"n{target}", **backwards)
        return str(dot.source)

    def to_svg(self) -> str:
        svg = render(self.to_dot()) if len(self.nodes) <= MOST_NODES_DRAWN else None
        ops = Counter(node.op for node in self.nodes).most_common(12)
        return svg or text_card(
            [
                f"A graph of {len(self.nodes):,} nodes, too large to lay out. It holds:",
                *(f"{n:,} {op}" for op, n in ops),
            ]
        )


def _look(node: GraphNode, current: bool) -> dict[str, str]:
    fill = {"op": style.BACKGROUND, "leaf": style.VALUE_FILL, "constant": style.PLAIN_FILL}[node.kind]
    return {
        "style": "filled,rounded" if node.kind == "op" else "filled",
        "fillcolor": style.GRADIENT_FILL if current else fill,
        "color": style.GRADIENT if node.turn else style.VALUE if node.kind == "leaf" else style.LINE,
        "penwidth": "2" if current else "1",
    }


def _label(node: GraphNode) -> str:
    def row(text: str, colour: str, size: int = 9) -> str:
        lines = "<BR/>".join(escape(line).replace("\\", "\\\\") for line in text.split("\n"))
        return f'<TR><TD><FONT COLOR="{colour}" POINT-SIZE="{size}">{lines}</FONT></TD></TR>'

    op = f"{node.op}({node.arguments})" if node.arguments else node.op
    title = f"{node.name} = {op}" if node.name and node.kind == "op" else node.name or op
    facts = [str(node.shape)] if node.shape else []
    facts += [node.dtype] if node.dtype != "float32" else []
    facts += [f"in {node.module}"] if node.module else []
    notes = {"alive": [], "freed": ["value freed"], "changed": ["changed since forward"]}[node.value_state]
    notes += [f"backward step {node.turn}"] if node.turn else []

    rows = [row(title, style.INK, 11)]
    rows += [row(" · ".join(facts), style.FAINT)] if facts else []
    rows += [row(format_numbers(node.value), style.VALUE, 10)] if node.value is not None else []
    if node.has_grad:
        rows.append(row("has a grad" if node.grad is None else f"grad {format_numbers(node.grad)}", style.GRADIENT, 10))
    rows += [row(f"rule: {node.user_rule}", style.GRADIENT)] if node.user_rule else []
    rows += [row(" · ".join(notes), style.FAINT, 8)] if notes else []
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{"".join(rows)}</TABLE>>'
