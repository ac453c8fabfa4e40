"""Times the engine's own kernels on one device, as a compiled step would run them: with no Python in between."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from tinygrad_edu_kernels import tuned

from ..backends.loops import copying
from ..core import scalar
from ..core.array import lasting, restrided
from ..core.dispatch import Backend
from ..core.dtypes import float32
from ..core.expr import trace
from ..core.layout import Layout, packed
from .profile import KINDS, Curve, Profile

LONGEST = 0.05  # Seconds. A curve ends at the first size that takes longer.
TUNED_SHAPES = (
    (256, 256, 256),
    (512, 512, 512),
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (768, 512, 128),
    (256, 256, 2048),
)
CANDIDATES = {
    "cpu": [(n, k) for n in (128, 256, 512, 1024) for k in (128, 256, 512)],
    "cuda": [(128, 128), (128, 64), (64, 128), (32, 128), (64, 64), (32, 32)],
}
WORTH_KEEPING = 0.95  # Of the time with the kernel's own choice. Less of a gain may be noise.


def work_of(kind: str, size: int) -> tuple[int, int, int]:
    """The work, and the bytes that go in and come out. The size is a square matrix's side, or a number of elements."""
    if kind == "matmul":
        return 2 * size**3, 8 * size**2, 4 * size**2
    return (12 * size, 8 * size, 4 * size) if kind == "elementwise" else (4 * size, 4 * size, 4)


class Stopwatch:
    def __init__(self, backend: Backend, rounds: int) -> None:
        self.backend, self.rounds = backend, rounds
        self._flag = self._ones(1)

    def _ones(self, *shape: int) -> Any:
        x = self.backend.new(packed(shape), float32)
        self.backend.upload(x, np.ones(shape, np.float32))
        return x

    def fastest(self, run: Callable[[], object]) -> float:
        """Whatever else the machine does can only slow a round down."""
        times = []
        for _ in range(self.rounds):
            started = perf_counter()
            run()
            self.backend.download(self._flag)  # A GPU has finished once it answers.
            times.append(perf_counter() - started)
        return min(times)

    def kernel(self, call: Callable[[], None]) -> float:
        once = self.fastest(self.backend.prepare([call]))
        if (repeats := min(int(1e-3 / once), 50)) < 2:
            return once
        return self.fastest(self.backend.prepare([call] * repeats)) / repeats

    def product(self, m: int, n: int, k: int) -> Callable[[], None]:
        return partial(self.backend.matmul, self._ones(m, n), self._ones(m, k), self._ones(k, n))

    def call(self, kind: str, size: int) -> Callable[[], None]:
        if kind == "matmul":
            return self.product(size, size, size)
        if kind == "elementwise":
            add = trace(scalar.add, (float32, float32), float32)
            return partial(self.backend.fused, self._ones(size), add, None, self._ones(size), self._ones(size))
        total = restrided(self._ones(1), Layout((size,), (0,)))
        return partial(self.backend.fused, total, copying(float32), scalar.add, self._ones(size))

    def transfers(self, sizes: list[int]) -> dict[str, Curve]:
        curves: dict[str, Curve] = {"upload": [], "download": []}
        idle = self.fastest(lambda: None)
        for size in sizes:
            x, values = self._ones(size), np.ones(size, np.float32)
            runs = (
                partial(self.backend.upload, x, values),
                lambda x=x, to=values: np.copyto(to, self.backend.download(x)),
            )
            for name, run in zip(curves, runs):
                curves[name].append([4 * size, rounded(max(self.fastest(run) - idle, idle / 2))])  # type: ignore[arg-type]
        return curves


def rounded(x: float) -> float:
    return float(f"{x:.3g}")


def _curve(watch: Stopwatch, kind: str, sizes: list[int]) -> Curve:
    curve: Curve = []
    for size in sizes:
        curve.append([work_of(kind, size)[0], rounded(watch.kernel(watch.call(kind, size)))])
        if curve[-1][1] > LONGEST:
            break
    return curve


@contextmanager
def _with_tiles(family: str, table: tuned.Table) -> Iterator[None]:
    tuned.use(family, table)
    yield
    tuned.use(family, {})


def _best_tiles(watch: Stopwatch, family: str) -> dict[str, list[int]]:
    """The winner has to beat the kernel's own choice a second time, so that luck does not count."""
    found = {}
    for shape in TUNED_SHAPES if family in CANDIDATES else ():

        def seconds(tiles: tuple[int, ...], shape: Any = shape, call: Any = watch.product(*shape)) -> float:  # noqa: B008
            with _with_tiles(family, {shape: tiles}):
                return watch.kernel(call)

        best = min(CANDIDATES[family], key=seconds)
        if all(seconds(best) < WORTH_KEEPING * seconds(()) for _ in range(2)):
            found[" x ".join(map(str, shape))] = list(best)
    return found


def measure(backend: Backend, quick: bool) -> Profile:
    """A quick profile has fewer sizes and rounds, and leaves the tiles alone."""
    family = backend.device.type
    sides = [192, 512, 1024] if quick else [16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096]
    counts = [2**power for power in range(4, 25, 10 if quick else 2)]
    with lasting():
        watch = Stopwatch(backend, 3 if quick else 9)
        tiles = {} if quick else _best_tiles(watch, family)
        tuned.use(family, Profile(quick, 1, 1, 1, {}, tiles).tile_table)
        curves = {kind: _curve(watch, kind, sides if kind == "matmul" else counts) for kind in KINDS}
        curves |= {} if family == "cpu" else watch.transfers(counts)
    launch, (nbytes, seconds) = curves["elementwise"][0][1], curves["elementwise"][-1]
    if quick:
        curves["matmul"].insert(0, [1, launch])
    peak = max(flops / seconds for flops, seconds in curves["matmul"])
    return Profile(quick, rounded(peak), rounded(nbytes / seconds), launch, curves, tiles)
