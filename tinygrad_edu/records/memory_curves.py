"""The memory in use over time, for several runs on one plot."""

from __future__ import annotations

from dataclasses import dataclass

from . import style
from .draw import svg
from .draw.memory_picture import ticks
from .record import Record
from .text import bytes_text, printable

_LOOKS = [(colour, dashes) for dashes in ("none", "7 4") for colour in ("value", "gradient", "update", "ink")]
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 30, 690, 270


@dataclass(frozen=True)
class Curve:
    name: str
    points: tuple[tuple[float, int], ...]  # A time in calls, and the bytes that are in use from then on.
    backward: int | None  # When that starts.

    @property
    def peak_bytes(self) -> int:
        return max(nbytes for _, nbytes in self.points)


@dataclass(frozen=True, repr=False)
class MemoryCurves(Record):
    """Only tensors that a run has made count, and not those that were there before it."""

    curves: tuple[Curve, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.curves) <= len(_LOOKS):
            raise ValueError(f"One plot can tell 1 to {len(_LOOKS)} runs apart, and there are {len(self.curves)}.")

    def __repr__(self) -> str:
        return "\n".join(f"{each.name}: at most {bytes_text(each.peak_bytes)}" for each in self.curves)

    def to_dot(self) -> str:
        raise ValueError("A plot has no form in DOT. Save it as .svg, .png, .pdf or .html.")

    def to_svg(self) -> str:
        top = max(1, *(each.peak_bytes for each in self.curves))
        end, bottom = max(1, *(each.points[-1][0] for each in self.curves)), _TOP + _HEIGHT
        shapes = [
            svg.text(
                _LEFT, 18, "The bytes of the tensors that each run has made. ● is the start of backward.", "faint"
            ),
            svg.box(_LEFT, _TOP, _WIDTH, _HEIGHT, "background", "rule"),
            *(
                svg.text(
                    _LEFT - 6, bottom + 4 - _HEIGHT * at / top, bytes_text(at) if at else "0", "faint", anchor="end"
                )
                for at in ticks(top)
            ),
            *(
                svg.text(_LEFT + _WIDTH * at / end, bottom + 15, f"{at:,}", "faint", anchor="middle")
                for at in ticks(int(end))
            ),
            svg.text(_LEFT + _WIDTH, bottom + 31, "time, in calls →", "faint", anchor="end"),
        ]
        for number, (curve, (colour, dashes)) in enumerate(zip(self.curves, _LOOKS)):
            look = f'class="line-{colour}" stroke="{style.THEME[colour][0]}" stroke-dasharray="{dashes}" fill="none"'
            points = [(_LEFT + _WIDTH * time / end, bottom - _HEIGHT * nbytes / top) for time, nbytes in curve.points]
            steps = "".join(f"H{x:.1f}V{y:.1f}" for x, y in points)
            x, y = _LEFT + number % 2 * _WIDTH / 2, bottom + 50 + number // 2 * 20
            shapes.append(f'<path d="M{_LEFT} {bottom}{steps}M{x} {y - 4}h26" stroke-width="1.8" {look}/>')
            shapes.append(
                svg.text(x + 34, y, f"{printable(curve.name, 24)}: {bytes_text(curve.peak_bytes)}", colour, 14)
            )
            if curve.backward is not None:
                level = [y for (_, y), (time, _) in zip(points, curve.points) if time <= curve.backward][-1]
                shapes.append(
                    svg.box(
                        _LEFT + _WIDTH * curve.backward / end - 5, level - 5, 10, 10, colour, "background", 'rx="5"'
                    )
                )
        return svg.picture(_LEFT + _WIDTH + 20, bottom + 44 + (len(self.curves) + 1) // 2 * 20, shapes)
