"""How attention is launched on an H100 or H200, when it has neither a mask nor dropout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import Chip, Launch, hopper, source, words
from .attention import Problem, View
from .hopper import LINE, Boxes, TensorMap

#: Of what blocks stream, for the heads that are worked on together. Those that keep keys are fewer, and longer.
CACHED_BYTES = {False: 2**23, True: 2**25}
PADDING = 128  # Backward's two numbers for each query come in whole tiles of any size.


class Tiles(NamedTuple):
    groups: int  # Of four warps, which keep 64 rows each.
    step: int  # Rows that are streamed past them in a turn.
    stages: int
    resident: int  # So many blocks should fit on a multiprocessor, which limits their registers.


#: By kernel and by the width of a head, rounded up. These were the quickest on an H100.
TILES = {
    "hopper_attention": {64: Tiles(2, 64, 4, 2), 128: Tiles(2, 128, 2, 1)},
    "hopper_attention_dq": {64: Tiles(2, 64, 4, 2), 128: Tiles(2, 128, 2, 1)},
    "hopper_attention_dkv": {64: Tiles(1, 128, 2, 2), 128: Tiles(1, 64, 2, 2)},
}


def can_copy(view: View) -> bool:
    """Whether the copy engine can read it."""
    *outer, last = view.strides
    steps = [stride for size, stride in zip(view.shape, outer) if size > 1]
    return view.alignment >= 16 and last == 1 and all(stride > 0 and stride % 8 == 0 for stride in steps)


def suits(problem: Problem, chip: Chip, views: Sequence[View]) -> bool:
    is_plain = problem.type in ("float16", "bfloat16") and not problem.dropout and problem.scale > 0
    return chip.capability == 90 and is_plain and problem.width % 8 == 0 and all(map(can_copy, views))


def padded(queries: int) -> int:
    return -(-queries // PADDING) * PADDING


def _partly(name: str, problem: Problem, chip: Chip) -> tuple[Launch, Tiles]:
    head = -(-problem.width // LINE) * LINE
    tiles, keeps_keys = TILES[name][head], name.endswith("dkv")
    kept, sharing = 64 * tiles.groups, problem.heads // problem.key_heads
    code = source(
        *(name, "elements.cuh", "mma.cuh", "hopper.cuh", "hopper_attention.cuh"),
        **tiles._asdict(),
        wgmma=hopper.wgmma(problem.type, tiles.step, head),
        type=problem.type,
        head=head,
        causal=problem.causal,
    )
    rows = problem.keys if keeps_keys else padded(problem.queries) if name.endswith("dq") else problem.queries
    count = problem.outer * (problem.key_heads if keeps_keys else problem.heads)
    blocks = count * -(-rows // kept)
    streamed = 4 * problem.width * (problem.queries * sharing if keeps_keys else problem.keys)
    together = max(1, CACHED_BYTES[keeps_keys] // streamed) * (1 if keeps_keys else sharing)
    together = -(-count // -(-count // together))  # Alike in number, so that the last ones too fill the GPU.
    sizes = problem.outer, problem.heads, sharing, problem.queries, problem.keys, problem.width, padded(problem.queries)
    job = words(*sizes, together), float(problem.scale)
    panels = (kept if name == "hopper_attention" else 2 * kept) + 2 * tiles.stages * tiles.step
    shared_bytes = 2 * head * panels + 8 * tiles.stages * tiles.step * keeps_keys + 128  # The last are the Ring.
    return Launch(chip.targeting(code), name, (blocks,), (128 * tiles.groups,), (job,), shared_bytes), tiles


def _boxes(shape: tuple[int, ...], strides: tuple[int, ...], rows: int) -> Boxes:
    steps = [stride if size > 1 else 8 for size, stride in zip(shape[:3], strides)]  # Even an unused one is checked.
    return Boxes(shape[::-1], tuple(steps[::-1]), rows)


def launch(name: str, problem: Problem, chip: Chip, views: Sequence[View], *pointers: Any) -> Launch:
    """`views` are the query, key and value, and for backward dy. `pointers` are the kernel's last arguments."""
    partly, tiles = _partly(name, problem, chip)
    kept = (1, 2) if name.endswith("dkv") else (0, 3)
    maps = [
        TensorMap(view.pointer, _boxes(view.shape, view.strides, 64 * tiles.groups if at in kept else tiles.step))
        for at, view in enumerate(views)
    ]
    return partly._replace(args=(*partly.args, *maps, *pointers))
