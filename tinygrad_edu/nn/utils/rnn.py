"""Batches of sequences of unequal length."""

from __future__ import annotations

from collections.abc import Iterable

from ... import ops
from ..._tensor import Tensor
from ...core.missing import missing_from
from ..functional.padding import padded

__all__ = ["pad_sequence"]
__getattr__ = missing_from(__name__)


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    if padding_side not in ("left", "right"):
        raise ValueError(f'padding_side must be "left" or "right", not {padding_side!r}.')
    rows = list(sequences)
    longest = max(map(len, rows), default=0)

    def filled(x: Tensor) -> Tensor:
        border = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        return padded(x, [border, *[(0, 0)] * (x.ndim - 1)], padding_value)

    return ops.stack([filled(x) for x in rows], 0 if batch_first else 1)
