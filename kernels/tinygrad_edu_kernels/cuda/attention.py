"""How attention's kernels are launched."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from . import Chip, Launch, source
from .products import NARROW_BYTES, has_tensor_cores

WIDEST = 128  # A head's accumulators have to fit into registers.


class View(NamedTuple):
    """Of shape (outer, heads, rows, columns)."""

    pointer: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment: int  # Of its address, in bytes.


class Problem(NamedTuple):
    type: str
    outer: int
    heads: int
    key_heads: int  # Neighbouring heads of queries may share one of keys and values.
    queries: int
    keys: int
    width: int
    causal: bool
    scale: float
    dropout: float


@lru_cache(maxsize=1024)
def _partly(name: str, problem: Problem, chip: Chip, aligned: bool, masked: bool) -> Launch:
    itemsize, head = NARROW_BYTES.get(problem.type, 4), -(-problem.width // 16) * 16
    rows, squares = (3, 1) if name == "attention" else (4, 2)

    def shared_bytes(tile: int) -> int:
        return tile * (rows * (head * itemsize + 16) + squares * (tile * itemsize + 16))

    def blocks(tile: int) -> int:
        of_keys = problem.key_heads * -(-problem.keys // tile) * (name != "attention")
        return problem.outer * (problem.heads * -(-problem.queries // tile) + of_keys)

    fitting = [tile for tile in (64, 32, 16) if shared_bytes(tile) <= chip.shared_bytes]
    tile = next((tile for tile in fitting if blocks(tile) >= chip.processors), fitting[-1])
    flags = {"causal": problem.causal, "masked": masked, "drops": problem.dropout > 0, "odd_keys": problem.keys % 2}
    flags["tensor_cores"] = itemsize == 2 and has_tensor_cores(chip, problem.type)
    code = source(
        name,
        *("elements.cuh", "philox.cuh", "mma.cuh", "attention.cuh"),
        type=problem.type,
        tile=tile,
        head=head,
        width=16 // itemsize if aligned else 1,
        **{flag: bool(value) for flag, value in flags.items()},
    )
    return Launch(chip.targeting(code), name, (blocks(tile),), (2 * tile,), (), shared_bytes(tile))


def launch(
    problem: Problem,
    chip: Chip,
    views: Sequence[View],
    mask: View | None,
    random: tuple[Any, Any],
    results: Sequence[Any],
    saved: Sequence[Any] = (),
) -> Launch:
    """`views` are the query, key and value, and for backward dy. `random` is dropout's first counter and its key."""
    width = 16 // NARROW_BYTES.get(problem.type, 4)
    multiples = [problem.width, *(stride for view in views for stride in view.strides[:-1])]
    aligned = all(x.alignment >= 16 and x.strides[-1] == 1 for x in views) and not any(n % width for n in multiples)
    partly = _partly("attention_backward" if saved else "attention", problem, chip, aligned, mask is not None)
    fields = [field for view in (*views[:3], mask or views[0]) for field in (view.pointer, *view.strides)]
    job = (*problem[1:7], float(problem.scale), float(problem.dropout), *random, *fields)
    more = [(views[3].pointer, *views[3].strides, *saved)] if saved else []
    return partly._replace(args=(job, *more, *results))
