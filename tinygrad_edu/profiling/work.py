"""Counts the arithmetic and the bytes of one call of a primitive, from its arguments alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

from ..core.array import Array
from ..core.expr import Program
from ..core.layout import span

PRIMITIVES: tuple[str, ...] = (
    "map", "reduce", "fused", "scan", "matmul", "matmul_views", "gather", "scatter", "argsort", "random_bits",
    "attention", "matmul_windows", "top_k", "search",
)  # fmt: skip
_FREE = ("input", "constant", "cast")


@lru_cache(maxsize=4096)
def _operations(program: Program) -> int:
    """Each counts once, be it an addition or an exp."""
    return sum(instruction.op not in _FREE for instruction in program.instructions)


def flops(primitive: str, args: Sequence[Any]) -> int:
    results = prod(args[0]._layout.shape)
    if primitive == "map":
        return results * _operations(args[1].program)
    if primitive == "fused":
        return results * (_operations(args[1]) + (args[2] is not None))
    if primitive == "attention":  # Two products forward, and five backward. A causal mask spares half of each.
        products = 2 if len(args) == 7 else 5
        return 2 * products * prod(args[4]._layout.shape) * args[5]._layout.shape[2] // (1 + args[1].causal)
    if primitive == "matmul_windows":
        return 2 * results * args[2]._layout.shape[0]
    if primitive in ("reduce", "scan"):
        return prod(args[1]._layout.shape)
    if primitive in ("matmul", "matmul_views"):  # Each element of A is multiplied and added once for each column.
        epilogue = _operations(args[3]) if args[3:] and args[3] else 0
        return 2 * prod(args[1]._layout.shape) * args[0]._layout.shape[-1] + results * epilogue
    return prod(args[2]._layout.shape) if primitive == "scatter" and args[4] else 0


def _distinct_bytes(x: Array) -> int:
    """A broadcast tensor, or overlapping windows, have more elements than places in memory."""
    shape, strides, _ = x._layout
    return min(prod(size for size, stride in zip(shape, strides) if stride), span(x._layout)) * x.dtype.itemsize


def arrays_of(primitive: str, args: Sequence[Any]) -> list[Array]:
    """The result comes first."""
    return [x for x in ((args[0], *args[2]) if primitive == "map" else args) if isinstance(x, Array)]


def least_bytes(primitive: str, args: Sequence[Any]) -> int:
    """If each operand were read once, and the result written once. No kernel can move fewer."""
    sizes = [_distinct_bytes(x) for x in arrays_of(primitive, args)]
    if primitive == "gather":  # Only what the index names is touched.
        sizes[1] = min(sizes[:2])
    elif primitive == "scatter":
        sizes[0] = min(sizes[0], prod(args[2]._layout.shape) * args[0].dtype.itemsize)
    return sum(sizes)
