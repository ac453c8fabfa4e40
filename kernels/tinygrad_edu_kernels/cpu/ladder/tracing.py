"""Runs a rung's own source as plain Python, on stand-ins that note where it reads and writes.

The loops are the real ones. Only their innermost work is noted and not done: a loop over single elements takes all its
turns at once, and packing and the microkernel say which rectangles they were given.
"""

import ast
import inspect
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import matmul
from ..machine import VECTOR_BYTES, VECTORS
from ..matmul import Product
from ..packing import panel_size
from . import BEST, source_of

A, B, C, PANEL, TABLES = range(5)
LANES = VECTOR_BYTES // 4
ACROSS = VECTORS * LANES
_MANY = 2**20  # An index stands for `index // _MANY + 1` neighbours, from `index % _MANY` on. Adding to it moves them.
_APART = 2**40  # The addresses of two buffers.
_TURNS_SHOWN, _TILES_SHOWN = 3, 12
_ALL, _TILES, _NOTHING = range(3)  # Which loops' turns are marked.


class Mark(NamedTuple):
    """From access number `start` on, the loops' variables are at `where`."""

    start: int
    where: dict[str, range]
    lines: range
    tile: int  # Counts the turns of the loops over tiles.


class Trace(NamedTuple):
    accesses: NDArray[np.int64]  # For each: the buffer, whether it writes, the row, the column, and how many of both.
    marks: list[Mark]  # The first turns of each loop have their own. The rest share one.
    threads: list[int]  # The first access of each.
    source: list[str]


class _Matrix:
    def __init__(self, number: int, stride: int, log: "array[int]") -> None:
        self.reading, self.stride, self.note = 2 * number, stride, log.extend
        self.elements = _Pointer(number * _APART, 4, {})

    def __getitem__(self, place: tuple[int, int]) -> float:
        self.note((self.reading, *place))
        return 0.0

    def __setitem__(self, place: tuple[int, int], value: float) -> None:
        self.note((self.reading + 1, *place))


@dataclass(frozen=True)
class _Pointer:
    """Through one of these, the loops read and write only whole numbers."""

    address: int
    itemsize: int
    memory: dict[int, int]

    def advance(self, elements: int) -> "_Pointer":
        return replace(self, address=self.address + elements * self.itemsize)

    def __getitem__(self, index: int) -> int:
        return self.memory[self.address + index * self.itemsize]

    def __setitem__(self, index: int, value: int) -> None:
        self.memory[self.address + index * self.itemsize] = value


class _Loops(ast.NodeTransformer):
    """Turns each `range(...)` into `_loop(name, kind, lines, ...)`, or into `_at_once(...)`."""

    def __init__(self, shift: int) -> None:
        self.shift = shift

    def visit_For(self, loop: Any) -> Any:
        self.generic_visit(loop)
        bounds = ast.unparse(loop.iter).removeprefix("range(")
        over_tiles = loop.target.id == "piece" or bounds.split(", ")[-1].startswith(("tile_", "block_"))
        lines = f"range({loop.lineno + self.shift}, {loop.end_lineno + self.shift + 1})"
        at_once = len(loop.body) == 1 and isinstance(loop.body[0], (ast.Assign, ast.AugAssign))
        call = f"_at_once({bounds}" if at_once else f"_loop({loop.target.id!r}, {over_tiles}, {lines}, {bounds}"
        loop.iter = ast.parse(call, mode="eval").body
        return loop


def _many(first: int, count: int) -> int:
    return first + (count - 1) * _MANY


class _Tracer:
    def __init__(self, n: int, k: int, panel_columns: int) -> None:
        self.log, self.marks, self.source = array("q"), list[Mark](), list[str]()
        self.matrices = [_Matrix(number, stride, self.log) for number, stride in enumerate((k, n, n, panel_columns))]
        self.where, self.lines, self.detail, self.tile = dict[str, range](), range(0), _ALL, 0
        self.panels, self.memory = self.matrices[PANEL].elements, dict[int, int]()

    def rewritten(self, *functions: Callable[..., Any]) -> Any:
        """The first, calling stand-ins and the others."""
        names = {**functions[0].__globals__, "_loop": self.loop, "_at_once": lambda count: (_many(0, count),)}
        names |= {name: getattr(self, name) for name in ("microkernel", "pack_rows", "pointer", "corner")}
        names |= {"advance": _Pointer.advance, "lanes_of": lambda start: LANES, "prefetch": lambda start, at: None}
        names["read_words"] = lambda words, first, kind: kind(*(words[first + at] for at in range(len(kind._fields))))
        for function in functions:
            tree: Any = ast.parse(text := inspect.getsource(function))
            tree.body[0].decorator_list = []
            exec(compile(_Loops(len(self.source) - 1).visit(tree), function.__name__, "exec"), names)
            self.source += text.split("\n")[1:]
        return names[functions[0].__name__]

    def mark(self, **more: range) -> None:
        self.marks.append(Mark(len(self.log) // 3, self.where | more, self.lines, self.tile))

    def loop(self, name: str, over_tiles: bool, lines: range, *bounds: int) -> Iterable[int]:
        return range(*bounds) if self.detail == _NOTHING else self._marked(name, over_tiles, lines, range(*bounds))

    def _marked(self, name: str, over_tiles: bool, lines: range, values: range) -> Iterator[int]:
        outside = detail, where, _ = self.detail, self.where, self.lines
        shown = _TILES_SHOWN if over_tiles else _TURNS_SHOWN if detail == _ALL else 0
        for turn, value in enumerate(values):
            if turn <= shown:
                self.where, self.lines = where | {name: values[turn : turn + 1 if turn < shown else None]}, lines
                self.detail = _NOTHING if turn == shown else detail if turn == 0 else _TILES if over_tiles else _NOTHING
                self.tile += over_tiles
                self.mark()
            yield value
        self.detail, self.where, self.lines = outside
        self.mark()

    def pointer(self, address: int, element: Any) -> _Pointer:
        return _Pointer(address, np.dtype(element).itemsize, self.memory)

    def corner(self, matrix: _Matrix, row: int, column: int) -> _Pointer:
        return matrix.elements.advance(row * matrix.stride + column)

    def _place(self, start: _Pointer, offset: int = 0) -> tuple[int, int]:
        number, within = divmod(start.address, _APART)
        return divmod(within // 4 + offset, self.matrices[number].stride)

    def pack_rows(self, panels: _Pointer, b: _Pointer, steps: _Pointer, depth: int, runs: _Pointer, count: int) -> None:
        self.panels, width = panels, sum(runs[3 * run + 2] for run in range(count))
        lines, self.lines = self.lines, self._calling_line("pack_rows(")
        if self.detail != _NOTHING:
            self.mark()
        for step in range(depth):
            row, column = self._place(b, steps[step] + runs[0])
            for left in range(0, width, ACROSS):
                across = min(ACROSS, width - left)
                self.matrices[PANEL][step, _many(left, across)] = self.matrices[B][row, _many(column + left, across)]
        self.lines = lines

    def _calling_line(self, call: str) -> range:
        number = next(number for number, line in enumerate(self.source, 1) if call in line)
        return range(number, number + 1)

    def microkernel(self, sizes: Any, a: Any, a_rows: Any, a_steps: Any, panel: Any, c: Any, n: int, add: bool) -> None:
        (height, width, depth), (of_a, _, of_c, of_panel) = sizes, self.matrices
        row, first = self._place(a, a_rows[0] + a_steps[0] if isinstance(a_rows, _Pointer) else 0)
        left = (panel.address - self.panels.address) // 4 // panel_size(depth, LANES) * ACROSS
        single = min(_TURNS_SHOWN, depth) * (self.detail == _ALL)
        starts, total = [*range(single), *range(single, depth, LANES), depth], 0.0
        self.lines = self._calling_line("microkernel(") if single else self.lines
        for step, stop in zip(starts, starts[1:]):
            if single and step <= single:
                self.mark(k=range(first + step, first + (stop if step < single else depth)))
            b_rows = of_panel[_many(step, stop - step), _many(left, width)]
            total += of_a[_many(row, height), _many(first + step, stop - step)] * b_rows
        if single:
            self.mark()
        tile = _many(row, height), _many(self._place(c)[1], width)
        of_c[tile] = of_c[tile] + total if add else total


def trace(rung: str, product: Product, m: int, n: int, k: int, tile_n: int, tile_k: int) -> Trace:
    """For row-major float32 matrices. `product` is the launch that the rung's kernel would get."""
    tracer, threads = _Tracer(n, k, tile_n), [0]
    a, b, c, panel = tracer.matrices
    if rung == BEST:
        multiply, args = tracer.rewritten(matmul.multiply, matmul.multiply_block), tracer.pointer(0, np.int64)
        addresses = [C * _APART, A * _APART, B * _APART, TABLES * _APART]
        for at, word in enumerate([*addresses, *product.words[len(addresses) :]]):
            args[at] = word
        for thread in range(product.workers):  # As the driver shares out the pieces.
            threads[thread:], tracer.where = [len(tracer.log) // 3], {"thread": range(thread, thread + 1)}
            start, stop = (product.pieces * each // product.workers for each in (thread, thread + 1))
            multiply(args, start, stop, np.float32)
            tracer.detail = _TILES
    else:
        tracer.rewritten(source_of(rung).multiply)(c, a, b, m, n, k, panel, tile_n, tile_k)
    kinds, rows, columns = np.frombuffer(tracer.log, np.int64).reshape(-1, 3).T
    fields = *np.divmod(kinds, 2), rows % _MANY, columns % _MANY, rows // _MANY + 1, columns // _MANY + 1
    return Trace(np.stack(fields, 1), tracer.marks, threads, tracer.source)
