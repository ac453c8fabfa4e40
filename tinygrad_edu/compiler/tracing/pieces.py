"""A piece is all that was on the tape when it had to be run. Two with the same key can share a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, count
from operator import sub
from typing import Any

from tinygrad_edu_kernels.table import in_force

from ...core import tf32
from ...core.loans import move_out
from .forms import Entry
from .pending import Pending, Promise


def first_places(items: Any) -> tuple[int, ...]:
    """For each item, where it first appears: (0, 1, 0) for a, b, a."""
    return tuple(map(dict[Any, int]().setdefault, items, count()))


class Piece:
    """Its `key` is all that a plan is built on. Its `particulars` are the rest: its data, and which tensors it reads.

    A plan takes a particular as fixed for as long as it stays the same, and as an input once it has varied.
    """

    def __init__(self, entries: Sequence[Entry], promises: Sequence[Promise], loans_from: int) -> None:
        """Loans of storages that were made before the time `loans_from` end here, so that no plan waits for itself."""
        self.entries = entries
        #: Whatever the program still holds has to be computed and handed over.
        self.outputs: dict[Promise, Pending] = {each: held for each in promises if (held := each()) is not None}
        forms, each_handles, each_offsets, data, *_ = zip(*entries) if entries else ((), (), (), ())
        handles, offsets = list(chain.from_iterable(each_handles)), list(chain.from_iterable(each_offsets))
        places = first_places(handles)
        #: Each handle once, with the offset at which it was first used. A later batch may lie elsewhere in its dataset.
        self.bases: dict[Any, int] = {handles[at]: offsets[at] for at in dict.fromkeys(places)}
        self.handles = list(self.bases)
        self.data: list[bytes] = list(chain.from_iterable(data))
        kinds: list[Any] = []
        identities: list[Any] = []
        for handle, base in self.bases.items():
            if type(handle) is Promise:
                kinds.append((handle.size, base, handle in self.outputs))
                identities.append(None)
                continue
            if handle.loan and handle.made_at < loans_from:
                move_out(handle)
            kinds.append(handle.loan and (handle.loan, base))
            identities.append(None if handle.loan else (handle.made_at, base))
        moves = list(map(sub, offsets, map(offsets.__getitem__, places)))
        self.key = forms, places, moves, kinds, tf32.setting.precision, in_force[:]
        self.particulars = [*self.data, *identities]

    def positions(self, wanted: Callable[[Any], bool]) -> set[int]:
        """Among the particulars, those of some storages."""
        places = enumerate(self.handles, len(self.data))
        return {at for at, handle in places if self.particulars[at] and wanted(handle)}
