"""The picture of a graph with some of its groups open. Graphviz says where things go, and this draws them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import style
from ..text import columns, counted, format_numbers, printable
from ..values import LEVELS, level_of, short_gradient
from . import graphviz, svg
from .outline import Outline, rows

if TYPE_CHECKING:
    from ..graph import GraphNode

MOST_BOXES = 500
MOST_USES = 3  # A tensor with more is drawn once for each use. Long edges to shared weights make layout hang.
MARGIN = 10


class Line(NamedTuple):
    text: str
    colour: str
    size: float = 12


class Drawing:
    """`coloured` colours the edges by the size of their gradients."""

    def __init__(self, outline: Outline, opened: Collection[int], coloured: bool = False) -> None:
        self.outline, self.view, self.coloured = outline, outline.view(opened), coloured
        uses = Counter(source for source, _ in set(self.view.edges))
        shared = {box for box in uses if uses[box] > MOST_USES and outline.result(box).kind != "op"}
        #: By its name in DOT: the item that a box shows, and the item whose frame it stands in.
        self._boxes = {f"n{box}": (box, box) for box in self.view.boxes if box not in shared}
        self._edges = []
        for source, target in self.view.edges:
            tail = f"n{source}_{target}" if source in shared else f"n{source}"
            self._boxes.setdefault(tail, (source, target))
            self._edges.append((tail, f"n{target}"))
        self._lines = {box: self._lines_of(box) for box in self.view.boxes}
        self._current = outline.graph.current

    @property
    def too_large(self) -> bool:
        return len(self._boxes) > MOST_BOXES

    # What is written.

    def _lines_of(self, item: int) -> list[Line]:
        node, group = self.outline.result(item), self.outline.groups.get(item)
        shape = ([str(node.shape)] if node.shape else []) + ([node.dtype] if node.dtype != "float32" else [])
        if group is None:
            facts = [*shape, *([in_module(node.module or "")] if self._module_is_news(node) else [])]
        else:
            facts = [counted(group.calls, "call"), *shape] if node.kind == "op" else []
        lines = [Line(self.title(item), "ink")]
        lines += [Line(group.note, "faint")] if group and group.kind != "turn" and group.note not in group.title else []
        lines += [Line(" · ".join(facts), "faint")] if facts else []
        lines += [Line(row, "value") for row in _written_out(node.value)]
        if node.grad_size is not None:
            text = _written_out(node.grad, "grad ") or [short_gradient(None, node.grad_size)]
            lines += [Line(row, "gradient") for row in text]
        if group is None:
            lines += [Line(f"rule: {node.user_rule}", "gradient")] if node.user_rule else []
            notes = [f"step {node.turn}"] if node.turn else []
            if node.saved_freed or (notes and node.value_state == "freed"):
                notes.append("freed")
            if node.value_state == "changed":
                notes.append("changed since forward")
            lines += [Line(" · ".join(notes), "faint")] if notes else []
        return [line._replace(text=printable(line.text, 120)) for line in lines]

    def title(self, item: int) -> str:
        return printable(title_of(self.outline, item), 56)

    def _module_is_news(self, node: GraphNode) -> bool:
        around = [self.outline.groups.get(item) for item in self.outline.ancestors(node.id)]
        in_call = node.id >= len(self.outline.graph.nodes)
        return node.kind == "op" and not in_call and node.module not in (None, *(g.title for g in around if g))

    def _size(self, item: int) -> tuple[float, float]:
        widths = [columns(line.text) * line.size * style.LETTER_WIDTH for line in self._lines[item]]
        return max(widths) + 16, sum(line.size + 3 for line in self._lines[item]) + 8

    # Where it goes.

    def to_dot(self) -> str:
        import graphviz as library

        def label(lines: list[str]) -> str:
            return library.nohtml("\\n".join(library.escape(line).replace("&", "&amp;") for line in lines))

        inside: dict[int | None, list[Any]] = {}
        for name, (_, neighbour) in self._boxes.items():
            inside.setdefault(self.outline.parent.get(neighbour), []).append(name)
        for frame in self.view.frames:
            inside.setdefault(self.outline.parent.get(frame), []).append(frame)

        def fill(dot: Any, frame: int | None) -> None:
            for member in inside.get(frame, ()):
                if isinstance(member, str):
                    item = self._boxes[member][0]
                    width, height = (f"{points / 72:.3f}" for points in self._size(item))
                    texts = [line.text for line in self._lines[item]]
                    dot.node(member, label(texts), width=width, height=height)
                    continue
                with dot.subgraph(name=f"cluster_{member}") as cluster:
                    cluster.attr(label=label([self._frame_title(member) + "    "]), labeljust="l", fontsize="13")
                    fill(cluster, member)

        # A notebook is about four boxes wide, and as long as need be.
        sideways = len(self.outline.graph.nodes) <= 12 and rows(self.view) <= 4
        dot = library.Digraph(node_attr={"shape": "box", "fixedsize": "true", "fontname": "Courier", "fontsize": "10"})
        dot.attr(rankdir="LR" if sideways else "TB", nodesep="0.17", fontname="Courier")
        dot.attr(ranksep="0.45" if sideways else "0.27")
        if len(self._edges) > 150:  # Settle for a less tidy picture.
            dot.attr(nslimit="2", mclimit="0.3", splines="line")
        fill(dot, None)
        for tail, head in self._edges:
            dot.edge(tail, head, arrowhead="none")
        return str(dot.source)

    def _frame_title(self, item: int) -> str:
        group = self.outline.groups.get(item)
        kind = f" ({group.note})" if group and group.kind == "module" and group.note != group.title else ""
        return printable(self.title(item) + kind)

    # How it looks.

    def to_svg(self) -> str:
        """The picture or, if there is no layout within the time limit, a summary."""
        placed = [] if self.too_large else graphviz.lay_out([self.to_dot()])
        if placed:
            return self.drawn(placed[0])
        ops = Counter(node.op for node in self.outline.graph.nodes).most_common(12)
        heading = f"A graph of {len(self.outline.graph.nodes):,} nodes, too tangled to lay out. It holds:"
        return svg.card([heading, *(f"{count:,} {op}" for op, count in ops)])

    def drawn(self, placed: dict[str, Any]) -> str:
        _, _, width, height = map(float, placed["bb"].split(","))

        def point(pair: str) -> complex:
            x, y = map(float, pair.split(","))
            return complex(x + MARGIN, height - y + MARGIN)

        objects, shapes = {each["name"]: each for each in placed["objects"]}, []
        names = {each["_gvid"]: name for name, each in objects.items()}
        titles = []
        for frame in self.view.frames:
            if placed_frame := objects.get(f"cluster_{frame}"):
                left, bottom, right, top = placed_frame["bb"].split(",")
                body, title = self._frame(frame, point(f"{left},{top}"), point(f"{right},{bottom}"))
                shapes.append(body)
                titles.append(title)
        sizes = self._flow_sizes()
        for edge in placed.get("edges", ()):
            source, target = (self._boxes[names[edge[end]]][0] for end in ("tail", "head"))
            shapes.append(self._edge(source, target, list(map(point, edge["pos"].split())), sizes))
        shapes += titles
        shapes += [self._box(item, point(objects[name]["pos"])) for name, (item, _) in self._boxes.items()]
        footer = list(self._footer(height + 2 * MARGIN + 8))
        width = max([width, *(needed for _, needed in footer)]) + 2 * MARGIN
        return svg.picture(width, height + 2 * MARGIN + 18 * len(footer), [*shapes, *(shape for shape, _ in footer)])

    def _flow_sizes(self) -> dict[tuple[int, int], float]:
        """An edge that stands for several shows the largest, and NaN is larger than anything."""
        sizes: dict[tuple[int, int], float] = {}
        for source, target, size in self.outline.graph.flows if self.coloured else ():
            edge = self.view.box_of[source], self.view.box_of[target]
            sizes[edge] = max(sizes.get(edge, 0), math.inf if math.isnan(size) else size)
        return sizes

    def _frame(self, item: int, corner: complex, opposite: complex) -> tuple[str, str]:
        x, y, size, title = corner.real, corner.imag, opposite - corner, self._frame_title(item)
        body = svg.box(
            x, y, size.real, size.imag, "plain-fill", "line", 'rx="7" fill-opacity=".45" stroke-dasharray="4 3"'
        )
        left = x + 6
        backing = svg.box(
            left - 2, y + 4, columns(title) * 7.4 + 4, 14, "background", "background", 'rx="3" opacity=".85"'
        )
        heading = backing + svg.text(left, y + 15, title, "faint")
        return f'<g class="frame" data-id="{item}">{body}</g>', f'<g class="frame" data-id="{item}">{heading}</g>'

    def _edge(self, source: int, target: int, points: list[complex], sizes: dict[tuple[int, int], float]) -> str:
        active = self._is_current(target) and self.outline.result(source).kind != "constant"
        colour, width, dashes = (style.GRADIENT, 2.0, "") if active else (style.LINE, 1.0, "")
        if (source, target) in sizes:
            colour, width, dashes = LEVELS[level_of(sizes[source, target])][2:]
        path = "M" + " ".join(f"{'C' if at == 1 else ''}{p.real:.1f},{p.imag:.1f}" for at, p in enumerate(points))
        line = f'<path d="{path}" fill="none" stroke-width="{width}"' + (
            f' stroke-dasharray="{dashes}"/>' if dashes else "/>"
        )
        heads = _arrowhead(points[::-1], "backward") if active else _arrowhead(points, "forward")
        ends = f'data-from="{source}" data-to="{target}"'
        return f'<g class="edge" {ends} stroke="{colour}" fill="{colour}">{line}{heads}</g>'

    def _is_current(self, box: int) -> bool:
        return self._current is not None and self.view.box_of.get(self._current) == box

    def _box(self, item: int, centre: complex) -> str:
        node, (width, height) = self.outline.result(item), self._size(item)
        kind = "group" if item in self.outline.groups else node.kind
        x, y = centre.real - width / 2, centre.imag - height / 2
        fill = {"op": "background", "leaf": "value-fill"}.get(kind, "plain-fill")
        line = "gradient" if node.turn else "value" if kind == "leaf" else "line"
        more = 'rx="6"' if kind in ("op", "group") else ""
        shapes = [svg.box(x + 3, y + 3, width, height, fill, "line", more)] if kind == "group" else []
        if self._is_current(item):
            fill, more = "gradient-fill", f'{more} stroke-width="2"'
        shapes.append(svg.box(x, y, width, height, fill, line, more))
        y += 2
        for text, colour, size in self._lines[item]:
            y += size + 3
            shapes.append(svg.text(centre.real, y - 1, text, colour, size, "middle"))
        return f'<g class="box {kind}" data-id="{item}">{"".join(shapes)}</g>'

    def _footer(self, y: float) -> Iterator[tuple[str, float]]:
        """Lines under the picture, each with the width that it needs."""
        graph = self.outline.graph
        folded = sum(box in self.outline.groups for box in self.view.boxes)
        notes = (
            [f"{len(graph.nodes):,} nodes, {counted(folded, 'group')} folded. te.explore opens them."] if folded else []
        )
        for note in filter(None, [*notes, graph.caption]):
            yield svg.text(MARGIN, y, note, "faint", 10), columns(note) * 7.4
            y += 18
        if self.coloured:
            x, shapes = MARGIN + 108.0, [svg.text(MARGIN, y, "gradient size", "faint", 10)]
            for label, _, colour, width, dashes in LEVELS:
                look = f'stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes or "none"}"'
                shapes += [f'<path d="M{x},{y - 3}h18" {look}/>', svg.text(x + 22, y, label, "faint", 10)]
                x += 32 + len(label) * 7.4
            yield "".join(shapes), x - MARGIN


def title_of(outline: Outline, item: int) -> str:
    if item in outline.groups:
        return outline.groups[item].title
    node = outline.nodes[item]
    op = f"{node.op}({node.arguments})" if node.arguments else node.op
    return (
        f"{node.name} = {op}"
        if node.name and node.kind == "op"
        else node.name or ("tensor" if node.kind == "constant" else op)
    )


def in_module(path: str) -> str:
    return f"in layer {path}" if path.isdigit() else f"in {path}"


def _written_out(numbers: Any, label: str = "") -> list[str]:
    """Nothing, if they would make the box large."""
    text = [] if numbers is None else (label + format_numbers(numbers)).split("\n")
    return text if len(text) <= 4 and all(len(row) <= 36 for row in text) else []


def _arrowhead(points: list[complex], name: str) -> str:
    tip = points[-1]
    direction = next((tip - p for p in reversed(points) if abs(tip - p) > 3), 1j)
    corners = [tip, *(tip - direction / abs(direction) * side for side in (6 + 2.6j, 6 - 2.6j))]
    return f'<polygon class="{name}" points="{" ".join(f"{p.real:.1f},{p.imag:.1f}" for p in corners)}"/>'
