"""A graph for a slide. It runs from left to right and, like a text, goes on in a new row where the slide ends."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..text import format_numbers, printable
from . import graphviz, slide, svg
from .graph_picture import MARGIN, Drawing, Line, in_module

_GAP, _MOST_ROWS = 14, 8


@lru_cache(maxsize=1)
def _placed(dot: str) -> list[dict[str, Any]]:
    """Every frame of a series asks the same."""
    return graphviz.lay_out([dot])


class SlideDrawing(Drawing):
    """A box has room for its gradient from the start, so nothing moves when one arrives."""

    def _lines_of(self, item: int) -> list[Line]:
        node, group = self.outline.result(item), self.outline.groups.get(item)
        is_layer = not group and node.kind == "op" and node.module and not (node.name or node.expression)
        title = node.name if node.name and not group else self.title(item)
        facts = "×".join(map(str, node.shape)) or ("" if node.value is None else format_numbers(node.value))
        kind = group.note if group else in_module(node.module or "") if is_layer else ""
        kind = node.op if title == node.name and node.kind == "op" else kind
        lines = [Line(printable(title, 24), "ink", 15)]
        lines += [Line(printable(text, 24), colour, 13) for text, colour in ((kind, "faint"), (facts, "value")) if text]
        if node.tracked and (self.coloured or not node.shape):
            grad = "" if node.grad is None or node.shape else f"grad {node.grad:.4g}"
            grad = grad or ("" if node.grad_size is None else f"size {node.grad_size:.2g}")
            lines.append(Line(grad, "gradient", 13))
        return lines

    def _size(self, item: int) -> tuple[float, float]:
        lines, (width, height) = self._lines[item], super()._size(item)
        if lines[-1].colour == "gradient":
            width = max(116, *(16 + 0.61 * line.size * len(line.text) for line in lines[:-1]))
        return width, height

    def to_dot(self) -> str:
        sizes = (
            "{} [width={:.2f} height={:.2f}]".format(name, *(side / 72 for side in self._size(item)))
            for name, (item, _) in self._boxes.items()
        )
        heading = 'digraph { rankdir=LR nodesep=0.14 ranksep=0.3 node [shape=box fixedsize=true label=""]'
        return "\n".join([heading, *sizes, *(f"{tail} -> {head} [arrowhead=none]" for tail, head in self._edges), "}"])

    def _footer(self, y: float) -> Iterator[tuple[str, float]]:
        return iter(())

    def fitted(self, room: tuple[float, float]) -> str:
        """In the number of rows that lets it be largest."""
        if self.too_large or not (placed := _placed(self.to_dot())):
            return self.to_svg()
        width, height = slide.size_of(picture := self.drawn(placed[0]))

        def point(pair: str) -> tuple[float, float]:
            x, y = map(float, pair.split(","))
            return x + MARGIN, height - MARGIN - y

        boxes = [
            (*point(each["pos"]), 36 * float(each["width"]) + 5, 36 * float(each["height"]) + 5)
            for each in placed[0]["objects"]
        ]
        curves = [list(map(point, edge["pos"].split())) for edge in placed[0].get("edges", ())]
        gaps = [x + half + 4 for x, _, half, _ in boxes]
        gaps = [gap for gap in gaps if all(abs(gap - x) >= half - 4 for x, _, half, _ in boxes)] or [width]

        def row(left: float, right: float) -> tuple[float, float, float, float]:
            ys = [y + side for x, y, _, half in boxes if left <= x <= right for side in (-half, half)]
            for a, b in (pair for curve in curves for pair in zip(curve, curve[1:])):
                for x in (max(a[0], left), min(b[0], right)) if a[0] < right and b[0] > left else ():
                    y = a[1] + (b[1] - a[1]) * (x - a[0]) / (b[0] - a[0] or 1)
                    ys += [y - 5, y + 5]
            return left, min(ys, default=0), right - left, max(ys, default=0) - min(ys, default=0)

        def rows(count: int) -> list[tuple[float, float, float, float]]:
            cuts = {min(gaps, key=lambda gap: abs(gap - width * at / count)) for at in range(1, count)}
            ends = [0.0, *sorted(cuts - {max(gaps)}), width]
            return list(map(row, ends, ends[1:]))

        def size(parts: list[tuple[float, float, float, float]]) -> tuple[float, float]:
            return max(part[2] for part in parts), sum(part[3] + _GAP for part in parts) - _GAP

        def worth(parts: list[tuple[float, float, float, float]]) -> float:
            return min(room[0] / size(parts)[0], room[1] / size(parts)[1], 1.3) * 0.95 ** len(parts)

        best, y, shapes = max(map(rows, range(1, _MOST_ROWS + 1)), key=worth), 0.0, []
        drawn = slide.shapes_of(picture).partition("/>")[2]  # Without its paper.
        for left, top, across, down in best:
            place = f'y="{y:.1f}" width="{across:.1f}" height="{down:.1f}"'
            shapes.append(f'<svg {place} viewBox="{left:.1f} {top:.1f} {across:.1f} {down:.1f}">{drawn}</svg>')
            y += down + _GAP
            shapes += [svg.box(0, y - _GAP / 2, size(best)[0], 0.1, "rule", "rule")] * (left != best[-1][0])
        return svg.picture(*size(best), shapes)
