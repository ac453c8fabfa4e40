"""When each storage of a run was made and freed, and what kept it alive in between."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from ...autograd.calls import Call
from ...compiler.passes.packing import lowest_fit
from ...core.device import Device
from ...core.storage import Storage
from ...memory.origin import ROLES, Origin, origin_of
from ...records.memory import Buffer, MemoryLayout
from ...records.run import CallRecord


@dataclass(eq=False)
class Life:
    nbytes: int
    device: Device
    origin: Origin
    born: int
    storage: ref[Storage] | None = None
    dies: int | None = None
    last_call: int = 0  # The id of the one that had begun last when it was freed.
    role: str | None = None
    shape: tuple[int, ...] | None = None  # If it is a call's result, or a gradient.
    saved_by: Origin | None = None  # The first call that kept it for backward.
    gradient_of: Any = None  # The leaf whose `.grad` it is, or the id of the call whose result it is the gradient of.

    @property
    def reason(self) -> str:
        if self.saved_by:
            return f"saved for backward by {self.saved_by.op}"
        if self.gradient_of is not None and self.dies is not None:
            return "a gradient on its way"
        if self.gradient_of is not None:
            return "a gradient, kept until it is cleared"
        if self.dies is None:
            return "still held when the run ended"
        is_private = self.shape is None and self.last_call == self.origin.call
        return f"used only inside {self.origin.label}" if is_private else "held until its last use"


class Lifetimes:
    """Time is counted in allocations, as in an arena's books."""

    def __init__(self) -> None:
        self.lives: list[Life] = []
        self.outside = Counter[str]()  # Bytes by role, of what the calls were given and did not make.
        self.last_call = 0
        self._of: WeakKeyDictionary[Storage, Life | None] = WeakKeyDictionary()

    def add(self, storage: Storage, call: Call) -> None:
        self._of[storage] = life = Life(storage.nbytes, storage.device, origin_of(call), len(self.lives))

        def died(_: object) -> None:
            life.dies, life.last_call = len(self.lives), self.last_call

        life.storage = ref(storage, died)
        self.lives.append(life)

    def of(self, x: Any, role: str = "other state") -> Life | None:
        """None for a tensor from before the run, which is then counted as that."""
        if (storage := x._storage) not in self._of and not storage.promise:
            self._of[storage] = None
            self.outside[storage.role or role] += storage.nbytes
        if (life := self._of.get(storage)) and life.shape is None:
            life.shape = tuple(x._layout.shape)
        return life

    def close(self) -> None:
        for life in self.lives:
            storage = life.storage() if life.storage else None
            life.role, life.storage = storage.role if storage else None, None

    def on(self, device: str | Device | None) -> list[Life]:
        nbytes = Counter[Device]()
        for life in self.lives:
            nbytes[life.device] += life.nbytes
        chosen = Device(device) if device else max(nbytes, key=nbytes.__getitem__, default=None)
        return [life for life in self.lives if life.device is chosen]

    def layout(self, calls: Sequence[CallRecord], device: str | Device | None) -> MemoryLayout:
        sources, buffers = {call.id: call.source for call in calls}, list[Buffer]()
        alive = np.zeros((0, 3), np.int64)  # The start, the end and the death of each, by their starts.
        for life in self.on(device):
            alive, dies = alive[alive[:, 2] > life.born], life.dies or len(self.lives)
            offset = lowest_fit(life.nbytes, alive[:, 0], alive[:, 1])
            alive = np.insert(alive, alive[:, 0].searchsorted(offset), (offset, offset + life.nbytes, dies), 0)
            role, origin = life.role or ROLES[life.origin.phase], life.origin
            about: Any = {"call": origin.call, "shape": life.shape, "reason": life.reason}
            buffers.append(
                Buffer(offset, life.nbytes, life.born, dies, role, origin.label, sources[origin.call], **about)
            )
        peak = max((buffer.offset + buffer.nbytes for buffer in buffers), default=0)
        caption = "Sizes and lifetimes are as they ran. Each tensor is drawn at the lowest free place."
        outside = tuple(sorted(self.outside.items()))
        return MemoryLayout("Tensors of the run", tuple(buffers), peak, "allocation", outside, caption)
