"""What arenas and pools share: the `with` block, the books, and taking memory back from tensors that still have it."""

from __future__ import annotations

import gc
import sys
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self
from weakref import ref

from tinygrad_edu_kernels.locks import renewed_by_fork

from ..autograd.calls import current_call, running
from ..autograd.modes import visiting
from ..core.array import allocators
from ..core.device import Device
from ..core.dispatch import backends
from ..core.site import describe, user_site
from ..core.storage import Expired, Storage
from ..core.tracing import catch_up
from ..records import plugged
from ..records.memory import Buffer, MemoryLayout
from ..records.text import bytes_text, counted
from .origin import ROLES, Origin, origin_of

REMEMBERED = 10_000  # So many of the blocks that have been freed stay in the picture.

_outer: ContextVar[tuple[Any, ...]] = ContextVar("outer", default=())  # What each open `with` block replaced.


@dataclass(eq=False, slots=True)
class Block:
    """The bytes that one storage was given. Time is counted in allocations."""

    offset: int  # In the allocator's picture.
    size: int  # What was set aside for it, which is at least `nbytes`.
    memory: Any
    start: int  # In `memory`.
    nbytes: int
    born: int
    origin: Origin
    role: str | None = None  # If not that of the phase that made it.
    shape: tuple[int, ...] | None = None
    dies: int | None = None
    freed_in: Origin | None = None  # The call that was running, or whose gradient backward had just computed.
    was_lent: bool = False  # To another library, whose kernels may still be using it when it is freed.
    storage: ref[Storage] | None = None
    holders: tuple[_Holder, ...] = ()  # One of them lives as long as any array can reach it.

    @property
    def reason(self) -> str:
        """Why it lived as long as it did."""
        if self.dies is None:
            return "still held"
        if self.freed_in and self.freed_in.call == self.origin.call:
            return f"used only inside {self.origin.label}"
        if self.freed_in and (self.origin.phase, self.freed_in.phase) == ("forward", "backward"):
            return f"saved for backward, until the {self.freed_in.label}"
        return f"needed until {self.freed_in.label}" if self.freed_in else "held until the program let go of it"

    def is_held(self) -> bool:
        return any(holder() is not None for holder in self.holders)


class _Holder(ref[Any]):
    __slots__ = ("block",)
    block: Block


class Allocator(ABC):
    """Inside its `with` block, every new tensor on its device gets its memory here."""

    def __init__(self, device: str | Device) -> None:
        self.device = Device(device)
        self._lock = renewed_by_fork()
        self._live: dict[int, Block] = {}  # By when they were born.
        self._freed: deque[Block] = deque(maxlen=REMEMBERED)
        self._clock = 0

    @abstractmethod
    def _take(self, nbytes: int) -> tuple[int, int, Any, int]:
        """The `offset`, `size`, `memory` and `start` of a new block."""

    @abstractmethod
    def _give_back(self, block: Block) -> None: ...

    def allocate(self, nbytes: int) -> Storage:
        origin = origin_of(current_call())
        with self._lock:
            self._live[self._clock] = block = Block(*self._take(nbytes), nbytes, self._clock, origin)
            self._clock += 1
            storage = Storage(self._carve(block), nbytes, self.device)
        storage.may_expire, storage.block, block.storage = True, block, ref(storage)
        return storage

    def _carve(self, block: Block) -> Any:
        buffer, owner = backends[self.device].carve(block.memory, block.start, block.nbytes)
        holder = _Holder(owner, self._dropped)
        holder.block, block.holders = block, (*block.holders, holder)
        return buffer

    def _dropped(self, holder: _Holder, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_exiting():  # Python may have emptied the modules by now, so even `sys` cannot be looked up.
            return
        with self._lock:
            block = holder.block
            is_held = (len(block.holders) > 1 and block.is_held()) or (block.storage and block.storage())
            if block.dies is None and not is_held:
                self._close(block)

    def _close(self, block: Block) -> None:
        block.dies, call = self._clock, running.call or visiting.get()
        if call:
            block.freed_in = origin_of(call)._replace(phase="backward" if visiting.get() else call.phase)
        self._freed.append(self._live.pop(block.born))
        self._give_back(block)
        block.memory, block.holders = None, ()

    def __enter__(self) -> Self:
        _outer.set((*_outer.get(), allocators.get()))
        allocators.set({**allocators.get(), self.device: self})
        return self

    def __exit__(self, *exception: object) -> None:
        *others, replaced = _outer.get()
        _outer.set(tuple(others))
        allocators.set(replaced)

    # Taking memory back.

    def reset(self) -> None:
        """Takes all its memory back. A tensor that had some raises an error from now on, and never reads another's."""
        self._take_back(0, f"was reset ({describe(user_site())})")

    def scope(self) -> AbstractContextManager[Self]:
        """A `with` block at whose end the memory that was handed out inside it is taken back, as by `reset`."""
        how = f"left its scope ({describe(user_site())})"

        @contextmanager
        def block() -> Iterator[Self]:
            since = self._clock
            with self:
                yield self
            self._take_back(since, how)  # Not after an exception, whose traceback should still show its tensors.

        return block()

    def _take_back(self, since: int, how: str) -> None:
        catch_up(f"takes memory back into its {self._kind}")
        with self._lock:
            blocks = [block for block in list(self._live.values()) if block.born >= since]
            storages = {block: storage for block in blocks if block.storage and (storage := block.storage())}
            for storage in storages.values():
                del storage.buffer  # Whatever still holds a block after this is no tensor of ours.
            if any(block.is_held() for block in blocks):
                gc.collect()
            if held := [block for block in blocks if block.is_held()]:
                for block, storage in storages.items():
                    storage.buffer = self._carve(block)
                raise RuntimeError(
                    f"The {self._kind} cannot take its memory back, because NumPy or another library still has a view "
                    f"of it:\n{by_line(held)}\nDelete those arrays, or keep a .copy() of them. Nothing was changed."
                )
            for block, storage in storages.items():
                vars(storage).pop("address", None)
                storage.__class__ = Expired
                vars(storage)["reason"] = (
                    f"This tensor's memory is gone. It was made by {block.origin.label} "
                    f"({describe(block.origin.site)}) in {'an' if self._kind == 'arena' else 'a'} {self._kind}, which "
                    f"then {how}. Make what must last, such as parameters and "
                    f"optimizer state, outside the {self._kind}'s block, or .clone() it there first."
                )
            for block in blocks:
                if block.dies is None:
                    self._close(block)

    # The books.

    @property
    def _kind(self) -> str:
        return type(self).__name__.lower()

    def layout(self, title: str | None = None) -> MemoryLayout:
        """Every block that it has handed out, as address against time."""
        with self._lock:
            blocks = sorted([*self._freed, *self._live.values()], key=lambda block: block.born)
            first = blocks[0].born if blocks else 0
            buffers = tuple(
                Buffer(
                    offset=block.offset,
                    nbytes=block.nbytes,
                    born=block.born - first,
                    dies=(self._clock if block.dies is None else block.dies) - first,
                    role=block.role or ROLES[block.origin.phase],
                    name=block.origin.label,
                    source=describe(block.origin.site),
                    call=block.origin.call,
                    shape=block.shape,
                    reason=block.reason,
                )
                for block in blocks
            )
        peak = max((block.offset + block.size for block in blocks), default=0)
        return MemoryLayout(title or type(self).__name__, buffers, peak, "allocation", caption=plugged.caption())


def by_line(blocks: Iterable[Block], most: int = 5) -> str:
    """Who holds these blocks, from the one who holds the most."""
    nbytes, counts = Counter[str](), Counter[str]()
    for block in blocks:
        holder = f"{block.origin.label} ({describe(block.origin.site)})"
        nbytes[holder] += block.nbytes
        counts[holder] += 1
    lines = [f"  {bytes_text(n)} in {counted(counts[who], 'block')} from {who}" for who, n in nbytes.most_common(most)]
    if len(nbytes) > most:
        lines.append(f"  and {counted(len(nbytes) - most, 'other line')}")
    return "\n".join(lines)
