"""The upper rungs of the ladder: which of them suits a product and a chip, with what tiles, and how it is launched."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import tuned
from . import Chip, Code, Launch, hopper, inverse, source, words
from .hopper import LINE, Boxes, TensorMap, Windows

Axis = tuple[tuple[int, ...], tuple[int, ...]]  # The sizes and the strides of an index's digits.

NARROW_BYTES = {"float16": 2, "bfloat16": 2, "float8_e4m3fn": 1, "float8_e5m2": 1}


class Operand(NamedTuple):
    """A, B transposed, or C, whose depth is its columns."""

    type: str
    itemsize: int
    batch: Axis
    rows: Axis
    depth: Axis
    alignment: int = 16  # Of its address, in bytes.
    windows: Windows | None = None  # If it is a matrix only to the copy engine, which gathers it from images.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(prod(sizes) for sizes, _ in (self.batch, self.rows, self.depth))

    @property
    def reach(self) -> int:
        """No index or offset is larger."""
        digits = [digit for axis in (self.batch, self.rows, self.depth) for digit in zip(*axis)]
        return max(*self.shape, sum((size - 1) * stride for size, stride in digits))

    @property
    def along_k(self) -> bool:
        """Whether its longest runs of neighbouring elements lie that way."""
        depth, rows = ((strides[-1] or np.inf, -sizes[-1]) for sizes, strides in (self.depth, self.rows))
        return depth <= rows

    def has_vectors(self, along_k: bool, width: int) -> bool:
        (sizes, strides), other = (self.depth, self.rows) if along_k else (self.rows, self.depth)
        multiples = (sizes[-1], *strides[:-1], *other[1], *self.batch[1])
        is_aligned = self.alignment >= min(16, width * self.itemsize)
        return strides[-1] == 1 and is_aligned and not any(number % width for number in multiples)


class Tiles(NamedTuple):
    m: int  # Of a block.
    n: int
    depth: int  # On tensor cores, in bytes.
    each_m: int  # Of a thread or, on tensor cores, of a warp.
    each_n: int
    resident: int  # So many blocks should fit on a multiprocessor, which limits their registers.
    speed: float  # Multiply-adds of a multiprocessor in a cycle, while it is not waiting.
    slices: int = 1
    stages: int = 1


RUNGS = {
    "fitted_tiles": (
        Tiles(128, 128, 8, 16, 8, 2, 113),
        Tiles(64, 128, 16, 4, 8, 2, 107),
        Tiles(32, 128, 16, 8, 4, 4, 100),
        Tiles(64, 64, 16, 8, 4, 2, 102, slices=2),
        Tiles(64, 64, 16, 4, 4, 2, 101),
        Tiles(32, 64, 32, 4, 4, 2, 77, slices=2),
        Tiles(16, 32, 64, 4, 4, 2, 46, slices=8),
        Tiles(32, 32, 32, 4, 4, 2, 72, slices=4),
    ),
    "half_pairs": (Tiles(64, 64, 32, 4, 4, 1, 60),),
    "tensor_cores": (Tiles(128, 128, 64, 64, 32, 2, 520), Tiles(64, 64, 64, 32, 32, 4, 360)),
    "async_copies": (
        Tiles(128, 256, 128, 64, 64, 1, 1180, stages=4),
        Tiles(256, 128, 128, 64, 64, 1, 1150, stages=3),
        Tiles(128, 128, 128, 64, 64, 2, 880, stages=3),
        Tiles(128, 128, 64, 64, 64, 2, 860, stages=4),  # For chips with less shared memory.
        Tiles(64, 64, 128, 32, 32, 4, 460, stages=3),
    ),
    "warp_groups": (
        Tiles(128, 256, 128, 16, 256, 1, 2200, stages=4),
        Tiles(128, 192, 128, 16, 192, 1, 2150, stages=5),
        Tiles(192, 192, 128, 16, 192, 1, 2050, stages=4),
        Tiles(256, 128, 128, 16, 128, 1, 2000, stages=4),
        Tiles(256, 64, 128, 16, 64, 1, 1300, stages=4),
        Tiles(128, 64, 128, 16, 64, 2, 1200, stages=4),
        Tiles(64, 192, 128, 16, 192, 2, 1300, stages=3),
        Tiles(128, 128, 128, 16, 128, 2, 1650, stages=3),
    ),
}
ANY_TYPE = Tiles(64, 64, 16, 4, 4, 1, 30)  # Few registers and little shared memory.
_HEADERS: dict[str, tuple[str, ...]] = {  # Of the rungs that use tensor cores.
    "tensor_cores": ("mma.cuh", "fragments.cuh"),
    "async_copies": ("mma.cuh", "fragments.cuh"),
    "warp_groups": ("mma.cuh", "hopper.cuh", "windows.cuh"),
}

# For estimating a product's time in cycles. Like the speeds, they are fitted to times measured on an H200.
A_TURN, A_SINGLE_LOAD, A_STORE, SECOND_LAUNCH, BYTES_A_CYCLE = 260, 0.23, 0.16, 2800, 3900
WORTH_WARP_GROUPS = 2**28  # Multiply-adds. With fewer, setting up the copy engine takes longer than it saves.


def has_tensor_cores(chip: Chip, type_name: str) -> bool:
    first = {"float16": 75, "bfloat16": 80, "float": 80, "float8_e4m3fn": 89, "float8_e5m2": 89}
    return chip.capability >= first.get(type_name, np.inf)


def _is_plain(x: Operand) -> bool:
    """One aligned matrix, which is what the copy engine is told of."""
    lines, stride = (x.depth, x.rows[1][0]) if x.along_k else (x.rows, x.depth[1][0])
    is_matrix = x.shape[0] == len(x.rows[0]) == len(x.depth[0]) == 1 and max(x.shape) < 2**30
    return is_matrix and x.has_vectors(x.along_k, 8) and stride >= lines[0][0]


def able_rungs(a: Operand, b: Operand, chip: Chip, tf32: bool) -> list[str]:
    """From the slowest up."""
    on_cores = has_tensor_cores(chip, a.type) and (tf32 or a.type != "float")
    able = {
        "half_pairs": a.type == "float16",
        "fitted_tiles": True,
        "tensor_cores": on_cores,
        "async_copies": on_cores and chip.capability >= 80,
        "warp_groups": on_cores and chip.capability == 90 and a.itemsize == 2 and _is_plain(a) and _is_plain(b),
    }
    return [rung for rung in able if able[rung]]


class Choice(NamedTuple):
    rung: str
    tiles: Tiles
    parts: int = 1  # Of k.

    def depth(self, a: Operand) -> int:
        return self.tiles.depth // (a.itemsize if self.rung in _HEADERS else 1)

    def k_of_part(self, a: Operand) -> int:
        return -(-a.shape[2] // (self.parts * self.depth(a))) * self.depth(a)

    def tile_count(self, a: Operand, b: Operand) -> int:
        return self.parts * a.shape[0] * -(-a.shape[1] // self.tiles.m) * -(-b.shape[1] // self.tiles.n)

    def lies_along_k(self, x: Operand) -> bool:
        return x.along_k or (self.rung in _HEADERS and x.itemsize == 1)  # `ldmatrix` cannot transpose bytes.

    def shared_bytes(self, a: Operand, b: Operand) -> int:
        """What the launch has to ask for."""
        m, n, depth, *_, stages = self.tiles
        if self.rung == "warp_groups":
            return stages * (m + n) * depth + 128  # The last are its barriers. Strips get what is left.
        sides = zip((m, n), map(self.lies_along_k, (a, b)))
        stage = sum(side * (depth + 16) if along_k else (side + 8) * depth for side, along_k in sides)
        return stages * stage * (self.rung == "async_copies")

    def cycles(self, a: Operand, b: Operand, chip: Chip) -> float:
        """An estimate. The busiest multiprocessor decides."""
        m, n, *_ = tiles = self.tiles
        blocks, k = -(-self.tile_count(a, b) // chip.processors), self.k_of_part(a)
        speed = tiles.speed * (2 / a.itemsize if self.rung in _HEADERS else 1)
        loaded_singly = sum(side for side, x in ((m, a), (n, b)) if not x.has_vectors(x.along_k, 4))
        working = blocks * (k * (m * n / speed + loaded_singly * A_SINGLE_LOAD) + m * n * A_STORE)
        waiting = -(-blocks // tiles.resident) * k / self.depth(a) * A_TURN
        adding_up = SECOND_LAUNCH + self.parts * 8 * prod(a.shape[:2]) * b.shape[1] / BYTES_A_CYCLE
        return working + waiting + adding_up * (self.parts > 1)


def choices(rung: str, tiles: Tiles, a: Operand) -> Iterator[Choice]:
    """With each number of parts that leaves none of them empty."""
    for parts in (*range(1, 12), 12, 14, 16, 22, 24, 29, 32, 44, 48, 64, 88, 96, 128, 192, 256):
        yield Choice(rung, tiles, -(-a.shape[2] // Choice(rung, tiles, parts).k_of_part(a)))


def choose(a: Operand, b: Operand, chip: Chip, tf32: bool = False, rung: str | None = None) -> Choice:
    """The best rung, or the one that is asked for if it can do this product."""
    able = able_rungs(a, b, chip, tf32)
    if a.windows or b.windows:
        rung = "warp_groups"
    elif rung not in able:
        rung = able[-1 - (able[-1] == "warp_groups" and prod(a.shape) * b.shape[1] < WORTH_WARP_GROUPS)]
    if rung == "fitted_tiles" and a.type not in ("float", *NARROW_BYTES):
        return min(choices(rung, ANY_TYPE, a), key=lambda choice: choice.cycles(a, b, chip))
    measured = (
        tuned.tiles("cuda", a.shape[1], b.shape[1], a.shape[2]) if rung == "fitted_tiles" and a.shape[0] == 1 else ()
    )
    candidates = [tiles for tiles in RUNGS[rung] if tiles[:2] == measured] or RUNGS[rung]
    every = dict.fromkeys(choice for tiles in candidates for choice in choices(rung, tiles, a))
    fitting = [choice for choice in every if choice.shared_bytes(a, b) + 1024 <= chip.shared_bytes]
    return min(fitting, key=lambda choice: choice.cycles(a, b, chip))


def _digits(axis: Axis) -> Iterator[int]:
    """The fields of an `Axis`."""
    for size, stride in reversed(list(zip(*axis))):
        yield from (size, stride, *inverse(size))


def _boxes(x: Operand, rows: int = 64) -> Boxes:
    if x.windows:
        return Boxes(x.windows.shape[::-1], x.windows.strides[2::-1], rows, x.windows)
    inner, outer = (x.depth, x.rows) if x.along_k else (x.rows, x.depth)
    return Boxes((*inner[0], *outer[0]), outer[1], rows)


def _strips(choice: Choice, a: Operand, b: Operand, c: Operand, chip: Chip) -> tuple[int, int]:
    """How many of its strips of results each warp of warp_groups has room for, and the bytes of all."""
    if choice.parts > 1 or c.type != a.type or not (c.along_k and _is_plain(c)):
        return 0, 0
    room, one_each = (chip.shared_bytes + 1024) // choice.tiles.resident - 1024, 2 * choice.tiles.m * LINE
    count = min((room - choice.shared_bytes(a, b)) // one_each, choice.tiles.n // LINE)
    return count, count * one_each


class Recipe(NamedTuple):
    """A launch, but for its pointers."""

    partly: Launch
    maps: tuple[tuple[int, Boxes], ...]  # Each with the position of its pointer.

    def launch(self, *pointers: Any) -> Launch:
        """They are to A, B and C, and the epilogue's operands follow."""
        job, *others = self.partly.args
        maps = [TensorMap(pointers[at], boxes) for at, boxes in self.maps]
        return Launch(*self.partly[:4], ((job, *pointers), *others, *maps), self.partly.shared_bytes)


NO_EPILOGUE = Code("", "", "C::T result = v0;")


@lru_cache(maxsize=4096)
def recipe(
    choice: Choice,
    a: Operand,
    b: Operand,
    c: Operand,
    chip: Chip,
    epilogue: Code = NO_EPILOGUE,
    strides: Sequence[tuple[int, ...]] = (),
) -> Recipe:
    """`strides` are those of the tensors that the epilogue reads. With several parts, C is that many in a row."""
    rung, tiles, parts = choice
    (batch, m, k), n, on_cores = a.shape, b.shape[1], rung in _HEADERS

    def declared(x: Operand, along_k: bool, width: int) -> str:
        digits = ", ".join(str(len(sizes)) for sizes, _ in (x.batch, x.rows, x.depth))
        return f"{x.type}, {digits}, {str(along_k).lower()}, {width if x.has_vectors(along_k, width) else 1}"

    width = 16 // a.itemsize if on_cores else 4
    reach = max(a.reach, b.reach, c.reach, *((m - 1) * down + (n - 1) * across for down, across in strides))
    on_hopper, (strips, strip_bytes) = {}, _strips(choice, a, b, c, chip) if rung == "warp_groups" else (0, 0)
    if rung == "warp_groups":
        on_hopper = {"wgmma": hopper.wgmma(a.type, tiles.n), "strips": strips}
        on_hopper |= {"alike_in_each_row": not any(down for down, _ in strides)}
        on_hopper |= {"a_is_windows": bool(a.windows), "b_is_windows": bool(b.windows)}
    code = source(
        rung,
        *("elements.cuh", "product.cuh", *_HEADERS.get(rung, ())),
        **(tiles._asdict() | {"tile_m": tiles.m, "tile_n": tiles.n, "depth": choice.depth(a)} | epilogue._asdict()),
        **on_hopper,
        a=declared(a, choice.lies_along_k(a), width),
        b=declared(b, choice.lies_along_k(b), width),
        c=declared(c, True, 4),
        total="float" if a.type in NARROW_BYTES else a.type,
        offset="int" if reach < 2**30 else "long long",
        arrays=len(strides) + 1,
    )
    blocks = count = choice.tile_count(a, b)
    threads = tiles.m // tiles.each_m * tiles.n // tiles.each_n * (32 if on_cores else tiles.slices)
    job = [k, count, parts, choice.k_of_part(a), batch * m * n]
    for x in (a, b, c):
        job += [x.shape[1], *_digits(x.batch), *_digits(x.rows), *_digits(x.depth)]
    args: list[Any] = [words(*job, 0, 0, *(stride for pair in strides for stride in pair))]
    maps = []
    if rung == "warp_groups":
        threads, blocks, windows = threads + 32, min(count, chip.processors * tiles.resident), a.windows or b.windows
        args.append((words(*(windows.words() if windows else hopper.NO_WINDOWS)),))
        maps = [(0, _boxes(a)), (1, _boxes(b)), (2, _boxes(c, 16)) if strips else (0, _boxes(a))]
    shared_bytes = choice.shared_bytes(a, b) + strip_bytes
    return Recipe(Launch(chip.targeting(code), rung, (blocks,), (threads,), tuple(args), shared_bytes), tuple(maps))


def packed(type_name: str, rows: int, depth: int, along_k: bool = True) -> Operand:
    """One matrix with no gaps."""
    strides, itemsize = (depth, 1) if along_k else (1, rows), NARROW_BYTES.get(type_name, 4)
    return Operand(type_name, itemsize, ((1,), (0,)), ((rows,), strides[:1]), ((depth,), strides[1:]))


#: The rungs that the simulator can run, with the type that each is shown on, and its shared arrays' row lengths.
SHOWN = {
    "fitted_tiles": ("float", (36, 36)),
    "half_pairs": ("float16", (136, 136)),
    "tensor_cores": ("float16", (40, 72)),
    "async_copies": ("float16", (72,)),
}


def shown(rung: str, pointers: Sequence[Any], m: int, n: int, k: int) -> Launch:
    """For packed matrices and a float32 C, with the smallest tiles. Its source is one of two: with vectors, or not."""
    name, alignment = SHOWN[rung][0], 1 if n % 8 or k % 8 else 16
    three = packed(name, m, k), packed(name, n, k, False), packed("float", m, n)
    a, b, c = (x._replace(alignment=alignment) for x in three)
    return recipe(Choice(rung, RUNGS[rung][-1]), a, b, c, Chip(80, 108, 163 * 1024)).launch(*pointers)
