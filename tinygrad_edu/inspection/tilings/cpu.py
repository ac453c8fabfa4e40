"""The `Tiling` of a CPU rung: its loops as they ran, what a model of the caches makes of them, and its real speed."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.cpu import assembly, cache_model, compiler, driver, ladder, machine
from tinygrad_edu_kernels.cpu.ladder import tracing
from tinygrad_edu_kernels.cpu.ladder.tracing import ACROSS, LANES, PANEL, A, B, C
from tinygrad_edu_kernels.cpu.matmul import Product
from tinygrad_edu_kernels.cpu.packing import panel_size

from ...records.cpu_tiling import CpuTiling, Instruction, Knob
from ...records.tiling import Buffer, Level, Memory, Step, Tile, Touch

RUNGS = ladder.RUNGS
LARGEST = 512
_MOST_INNER_LOOPS = 2**19  # Python takes a second or two to follow so many.
_USES_MICROKERNEL = RUNGS[-2:]
_FLOAT = np.dtype(np.float32)

Box = tuple[int, int, int, int]  # The row, the column, and how many of both.


def _plan(rung: str, m: int, n: int, k: int, tiles: dict[str, int]) -> Product:
    a, b = ((((1,), (0,)), ((rows,), (columns,)), ((columns,), (1,))) for rows, columns in ((m, k), (k, n)))
    return ladder.plan(rung, _FLOAT, a, b, driver.threads(), **tiles)


def _knobs(rung: str, m: int, n: int, k: int, given: dict[str, Any]) -> Iterator[Knob]:
    if rung == ladder.BEST:
        # Its own choice depends on the sizes. A tile of 0 asks for that, from the kernel that packs.
        defaults = dict(zip(("tile_n", "tile_k"), ladder.matmul.block_sizes(_plan(rung, m, n, k, {"tile_n": 0}))))
    else:
        defaults = ladder.source_of(rung).TILES
    if unknown := given.keys() - defaults.keys():
        raise TypeError(f"cpu/{rung} has no option {min(unknown)!r}. It has: {', '.join(defaults) or 'none'}.")
    for name, default in defaults.items():
        size, least = (k, 1) if name == "tile_k" else (n, -(-n // (_MOST_INNER_LOOPS // (m * k))))
        least = 1 if rung in _USES_MICROKERNEL else least
        value = given.get(name, default)
        if not isinstance(value, numbers.Integral) or not least <= int(value) <= 4096:
            raise ValueError(f"For these sizes, {name} must be a whole number from {least} to 4096, not {value!r}.")
        value = min(int(value), size)
        powers = (2**power for power in range(2 if name == "tile_k" else 4, 10) if least <= 2**power < size)
        yield Knob(name, value, tuple(sorted({*powers, value, size})))


def _measure(product: Product, m: int, n: int, k: int) -> float:
    """FLOPs a second: the best of a tenth of a second's runs, once the result has been checked."""
    random, matrices = np.random.default_rng(0), []
    for rows, columns in ((m, n), (m, k), (k, n)):
        memory = random.standard_normal(rows * columns + 16, np.float32)
        matrices.append(memory[-memory.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns))
    (c, a, b), times = matrices, list[float]()
    addresses = c.ctypes.data, a.ctypes.data, b.ctypes.data
    while len(times) < 2 or (sum(times) < 0.1 and len(times) < 200):
        start = perf_counter()
        product.run(*addresses)
        times.append(perf_counter() - start)
    if not np.allclose(c, a @ b, atol=1e-3):
        raise RuntimeError("The kernel's product is wrong, so its speed means nothing. Please report this.")
    return 2 * m * n * k / min(times)


def _memories(trace: tracing.Trace, buffers: list[Buffer], in_panels: bool) -> dict[str, Any]:
    """Each buffer starts on a page of its own. The engine's panels lie one after another."""
    number, _, row, column, rows, columns = trace.accesses.T
    strides = np.array([buffer.columns for buffer in buffers])[number]
    start = row * strides + column
    if in_panels:
        packed = column // ACROSS * panel_size(buffers[PANEL].rows, LANES) + row * ACROSS
        start, strides = np.where(number == PANEL, packed, start), np.where(number == PANEL, ACROSS, strides)
    pages = np.cumsum([0, *(-(-4 * buffer.rows * buffer.columns // 4096) for buffer in buffers)])
    rectangles = np.stack([4096 * pages[number] + 4 * start, rows, 4 * strides, 4 * columns], 1)
    names = [*(cache.name for cache in machine.caches()), "main memory"]
    held, nearest, firsts = [], [], pages * (4096 // cache_model.LINE)

    def look(levels: NDArray[np.int64]) -> None:
        held.append(tuple(tuple(np.histogram(lines[lines >= 0], firsts - 0.5)[0].tolist()) for lines in levels))
        lines = np.sort(levels[0][levels[0] >= 0])
        stretches = np.split(lines, np.flatnonzero((np.diff(lines) > 1) | np.isin(lines[1:], firsts)) + 1)
        owners = [int(firsts.searchsorted(each[0], "right")) - 1 for each in stretches]
        per_line = cache_model.LINE // 4
        nearest.append(
            tuple((at, int(x[0] - firsts[at]) * per_line, len(x) * per_line) for at, x in zip(owners, stretches))
        )

    delivered = cache_model.bytes_delivered(
        np.split(rectangles, trace.threads[1:]), [end for _, end in _stretches(trace)], look
    )
    return {"memories": tuple(map(Memory, names, delivered))[::-1], "held": tuple(held), "nearest": tuple(nearest)}


def _stretches(trace: tracing.Trace) -> list[tuple[Any, int]]:
    """For each step, its mark and the end of its accesses."""
    ends = [*(mark.start for mark in trace.marks[1:]), len(trace.accesses)]
    return [(mark, end) for mark, end in zip(trace.marks, ends) if end > mark.start]


def _boxes(accesses: NDArray[np.int64]) -> dict[tuple[int, bool], Box]:
    """Around what is read, and around what is written, in each buffer."""
    found, kinds = {}, 2 * accesses[:, 0] + accesses[:, 1]
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        _, _, row, column, rows, columns = accesses[kinds == kind].T
        top, left = int(row.min()), int(column.min())
        found[kind // 2, bool(kind % 2)] = (
            top,
            left,
            int((row + rows).max()) - top,
            int((column + columns).max()) - left,
        )
    return found


def _words(boxes: dict[tuple[int, bool], Box], where: dict[str, range]) -> tuple[str, str]:
    packs, multiplies = (PANEL, True) in boxes, (A, False) in boxes
    phase = "multiply" if multiplies else "load" if packs else "store"
    action = {"multiply": "pack and multiply" if packs else "multiply", "load": "pack", "store": "store the tile"}[
        phase
    ]
    places = (
        f"{name} {at[0]}" + (f" to {at[-1]}" if len(at) > 1 else "") for name, at in where.items() if name != "piece"
    )
    return phase, f"{action}: {', '.join(places)}"


def _steps(trace: tracing.Trace, buffers: list[Buffer]) -> Iterator[Step]:
    def touch(buffer: int, writes: bool, box: Box, origins: tuple[Touch, ...] = ()) -> Touch:
        return Touch(buffer, writes, box[0] * buffers[buffer].columns + box[1], 0, *box[2:], origins=origins)

    for tile, group in itertools.groupby(_stretches(trace), lambda stretch: stretch[0].tile):
        marks = list(group)
        whole = _boxes(trace.accesses[marks[0][0].start : marks[-1][1]])
        outlines = [
            Tile(1, buffer, *box) for (buffer, writes), box in whole.items() if writes == (buffer == C) and tile
        ]
        for mark, end in marks:
            boxes, touches = _boxes(trace.accesses[mark.start : end]), []
            for (buffer, writes), box in boxes.items():
                top, left, *_ = whole[B, False]
                origin = boxes.get((B, False), (top + box[0], left + box[1], *box[2:]))
                touches.append(touch(buffer, writes, box, (touch(B, False, origin),) if buffer == PANEL else ()))
            inner = {buffer: Tile(2, buffer, *box) for (buffer, _), box in boxes.items() if buffer != PANEL}
            tiles = (*(each for each in outlines if each.buffer != PANEL), *inner.values())
            yield Step(*_words(boxes, mark.where), tuple(mark.lines), tiles, tuple(touches))


def record(rung: str, m: int, n: int, k: int, **options: Any) -> CpuTiling:
    if max(m, n, k) > LARGEST:
        raise ValueError(f"Every inner loop is followed in Python, so m, n and k can be at most {LARGEST}.")
    knobs = tuple(_knobs(rung, m, n, k, options))
    tiles = {knob.name: knob.value for knob in knobs}
    tile_n, tile_k = tiles.values() if rung == ladder.BEST else ladder.tile_sizes(rung, 4, **tiles)
    product = _plan(rung, m, n, k, tiles)
    trace = tracing.trace(rung, product, m, n, k, tile_n, tile_k)

    buffers = [Buffer("A", "memory", m, k), Buffer("B", "memory", k, n), Buffer("C", "memory", m, n)]
    if (trace.accesses[:, 0] == PANEL).any():
        buffers.append(Buffer("panels" if rung == ladder.BEST else "panel", "packed", tile_k, tile_n))
    panels = [Tile(0, PANEL, 0, left, tile_k, min(ACROSS, tile_n - left)) for left in range(0, tile_n, ACROSS)]
    across = min(n, tile_n) if knobs else k if rung == RUNGS[0] else n
    length = min(m, machine.ROWS) * -(-across // LANES) * LANES if rung in _USES_MICROKERNEL else across
    loop = assembly.inner_loop(compiler.assembly_of(product.kernel.source), length)
    listing = tuple(Instruction(line, assembly.lanes(line), assembly.is_arithmetic(line)) for line in loop)
    lanes = max((each.lanes for each in listing if each.arithmetic), default=1)
    register_tile = (machine.ROWS, ACROSS) if rung in _USES_MICROKERNEL else (1, lanes)
    return CpuTiling(
        f"cpu/{rung}",
        m,
        n,
        k,
        source=tuple(trace.source[:-1]),
        levels=(Level("matrices", m, n), Level("tile", m, tile_n if knobs else n), Level("inner loop", *register_tile)),
        **_memories(trace, buffers, rung == ladder.BEST),
        buffers=tuple(buffers),
        steps=tuple(_steps(trace, buffers)),
        flops=2 * m * n * k,
        tiles=tuple(panels) * (rung == ladder.BEST),
        knobs=knobs,
        assembly=listing,
        cache_bytes=tuple(cache.nbytes for cache in reversed(machine.caches())),
        speed=_measure(product, m, n, k),
        threads=product.workers,
        machine=f"{machine.cpu_name()}, {machine.INSTRUCTIONS}",
    )
