"""Batches of sequences of unequal length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ... import ops
from ..._tensor import Tensor
from ...core.missing import missing_from
from ..functional.padding import padded

__all__ = ["PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence", "pad_sequence"]
__getattr__ = missing_from(__name__)


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Pads sequences to the longest one's length, and stacks them as (time, batch, ...), or with the batch first."""
    if padding_side not in ("left", "right"):
        raise ValueError(f'padding_side must be "left" or "right", not {padding_side!r}.')
    rows = list(sequences)
    longest = max(map(len, rows), default=0)

    def filled(x: Tensor) -> Tensor:
        border = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        return padded(x, [border, *[(0, 0)] * (x.ndim - 1)], padding_value)

    return ops.stack([filled(x) for x in rows], 0 if batch_first else 1)


class PackedSequence(NamedTuple):
    """Sequences without their padding: all first steps, then all second steps, each time longest sequence first."""

    data: Tensor
    batch_sizes: Tensor  # How many sequences reach each step.
    sorted_indices: Tensor | None = None  # Their places in the batch, unless they came in that order.
    unsorted_indices: Tensor | None = None

    def places(self) -> tuple[Tensor, Tensor]:
        """For each row of `data`, its step and its sequence."""
        sizes = self.batch_sizes.to(self.data.device)
        steps, ranks = (ops.arange(int(sizes[0]), device=sizes.device) < sizes[:, None]).nonzero(as_tuple=True)
        return steps, ranks if self.sorted_indices is None else self.sorted_indices[ranks]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Given the result, a recurrent layer stops at the end of each sequence."""
    x, lengths = input.transpose(0, 1) if batch_first else input, ops.as_tensor(lengths, device="cpu").long()
    if lengths.shape != x.shape[1:2] or not 0 < lengths.min() <= lengths.max() <= len(x):
        raise RuntimeError(f"Each of {x.shape[1]} sequences needs a length from 1 to {len(x)}, not {lengths.tolist()}.")
    if enforce_sorted and (lengths.diff() > 0).any():
        raise RuntimeError("The longest sequence must come first. Or pass enforce_sorted=False.")
    order = lengths.argsort(descending=True).to(x.device)
    orders = (None, None) if enforce_sorted else (order, order.argsort())
    packed = PackedSequence(x, (ops.arange(lengths.max())[:, None] < lengths).sum(1), *orders)
    return packed._replace(data=x[packed.places()])


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs sequences of different lengths for a recurrent layer, which then takes no steps over padding.

    They must come longest first, unless `enforce_sorted=False`.
    """
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undoes packing: the padded batch, and the length of each sequence."""
    data, sizes, places = sequence.data, sequence.batch_sizes, sequence.places()
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"total_length is {total_length}, but the longest sequence has {len(sizes)} steps.")
    x = data.new_full((total_length or len(sizes), int(sizes[0]), *data.shape[1:]), padding_value).index_put(
        places, data
    )
    return x.transpose(0, 1) if batch_first else x, places[1].bincount().cpu()
