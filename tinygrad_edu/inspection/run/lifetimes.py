"""When each storage of a run was made and freed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import ref

import numpy as np

from ...autograd.calls import Call
from ...compiler.passes.packing import lowest_fit
from ...core.device import Device
from ...core.storage import Storage
from ...memory.origin import ROLES, Origin, origin_of
from ...records.memory import Buffer, MemoryLayout
from ...records.run import CallRecord


@dataclass
class _Life:
    nbytes: int
    device: Device
    origin: Origin
    born: int
    storage: ref[Storage] | None = None
    dies: int | None = None
    role: str | None = None


class Lifetimes:
    """Time is counted in allocations, as in an arena's books."""

    def __init__(self) -> None:
        self._lives: list[_Life] = []

    def add(self, storage: Storage, call: Call) -> None:
        life = _Life(storage.nbytes, storage.device, origin_of(call), len(self._lives))
        life.storage = ref(storage, lambda _: setattr(life, "dies", len(self._lives)))
        self._lives.append(life)

    def close(self) -> None:
        for life in self._lives:
            storage = life.storage() if life.storage else None
            life.role, life.storage = storage.role if storage else None, None

    def layout(self, calls: Sequence[CallRecord], device: str | Device | None) -> MemoryLayout:
        nbytes = Counter[Device]()
        for life in self._lives:
            nbytes[life.device] += life.nbytes
        chosen = Device(device) if device else max(nbytes, key=nbytes.__getitem__, default=None)
        sources, buffers, alive = {call.id: call.source for call in calls}, list[Buffer](), list[Buffer]()
        for life in self._lives:
            if life.device is chosen:
                alive = sorted((other for other in alive if other.dies > life.born), key=lambda other: other.offset)
                taken = np.array([(other.offset, other.offset + other.nbytes) for other in alive], np.int64)
                buffer = Buffer(
                    offset=lowest_fit(life.nbytes, *taken.reshape(-1, 2).T),
                    nbytes=life.nbytes,
                    born=life.born,
                    dies=life.dies or len(self._lives),
                    role=life.role or ROLES[life.origin.phase],
                    name=life.origin.label,
                    source=sources[life.origin.call],
                    call=life.origin.call,
                )
                buffers.append(buffer)
                alive.append(buffer)
        peak = max((buffer.offset + buffer.nbytes for buffer in buffers), default=0)
        caption = "Sizes and lifetimes are as they ran. Each tensor is drawn at the lowest free place."
        return MemoryLayout("Tensors of the run", tuple(buffers), peak, "allocation", caption=caption)
