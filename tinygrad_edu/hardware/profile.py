"""One device's measurements, and their form in TOML."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field, fields
from typing import Any

from tinygrad_edu_kernels.table import replaceable

KINDS = ("matmul", "elementwise", "reduction")

Curve = list[list[float]]  # Pairs of an amount of work, rising, and the seconds that it took.


@replaceable
def seconds_for(curve: Curve, work: float) -> float:
    """Straight between two points. Below the first, a launch takes as long; past the last, time grows with the work."""
    after = bisect_left(curve, work, key=lambda point: point[0])
    if after in (0, len(curve)):
        return curve[0][1] if after == 0 else curve[-1][1] * work / curve[-1][0]
    (low, sooner), (high, later) = curve[after - 1 : after + 1]
    return sooner + (later - sooner) * (work - low) / (high - low)


@dataclass(frozen=True)
class Profile:
    """Work is FLOPs for a matmul, and otherwise bytes. A GPU also has the curves "upload" and "download"."""

    quick: bool
    peak_flops: float
    bytes_per_second: float
    launch_seconds: float
    curves: dict[str, Curve]
    tiles: dict[str, list[int]] = field(default_factory=dict)  # By "m x n x k".
    faster_than_cpu_from: dict[str, float] = field(default_factory=dict)  # A size for each kind, transfers counted.

    @property
    def tile_table(self) -> dict[tuple[int, ...], tuple[int, ...]]:
        return {tuple(map(int, shape.split("x"))): tuple(sizes) for shape, sizes in self.tiles.items()}


def _is_positive(x: Any) -> bool:
    return isinstance(x, (int, float)) and not isinstance(x, bool) and 0 < x < math.inf


def _is_curve(x: Any) -> bool:
    pairs = isinstance(x, list) and all(isinstance(p, list) and len(p) == 2 and all(map(_is_positive, p)) for p in x)
    return pairs and bool(x) and all(a[0] < b[0] for a, b in zip(x, x[1:]))


def _are_tiles(shape: str, sizes: Any) -> bool:
    sides = [side.strip() for side in shape.split("x")]
    whole = isinstance(sizes, list) and len(sizes) == 2 and all(type(n) is int and 16 <= n <= 4096 for n in sizes)
    return whole and len(sides) == 3 and all(side.isdecimal() and int(side) for side in sides)


def checked(table: Any) -> Profile:
    """Raises ValueError, naming the key. Kernels trust these numbers."""

    def require(holds: Any, key: str, wanted: str) -> None:
        if not holds:
            raise ValueError(f"`{key}` must be {wanted}")

    require(isinstance(table, dict), "devices", "a table of tables")
    known = [each.name for each in fields(Profile)]
    for key in table:
        require(key in known, key, f"one of {', '.join(known)}")
    require(isinstance(table.get("quick"), bool), "quick", "true or false")
    for key in ("peak_flops", "bytes_per_second", "launch_seconds"):
        require(_is_positive(table.get(key)), key, "a number above 0")
    curves, tiles, crossings = (table.get(key, {}) for key in known[-3:])
    for key in known[-3:]:
        require(isinstance(table.get(key, {}), dict), key, "a table")
    for kind in {*KINDS, *curves}:
        require(_is_curve(curves.get(kind)), f"curves.{kind}", "pairs of [work, seconds] above 0, with the work rising")
    for shape, sizes in tiles.items():
        require(_are_tiles(shape, sizes), f"tiles.{shape}", 'like "512 x 512 x 512" = [256, 128], each from 16 to 4096')
    for kind, size in crossings.items():
        require(size == math.inf or _is_positive(size), f"faster_than_cpu_from.{kind}", "a number above 0")
    return Profile(**table)
