"""Pass 5: give each buffer an offset in one arena, so that two share bytes only if they are never alive together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ...memory.arena import ALIGNMENT
from .. import target
from ..ir import SMALL, Buffer, Kernel, Step
from .packing import Lifetime, most_at_once, pack

NEARBY = 4  # Kernels.


class Place(NamedTuple):
    offset: int
    born: int
    dies: int  # The first moment at which its bytes are another's. Moment i is kernel i.


def _lives(step: Step) -> dict[Buffer, list[int]]:
    lives: dict[Buffer, list[int]] = {}
    moments = [[*kernel.reads, kernel.out.value] if kernel.out else kernel.reads for kernel in step.kernels]
    end = max(len(moments) - 1, 0)
    for at, values in [*enumerate(moments), (end, [view.value for view in step.results])]:
        for buffer in (value.buffer for value in values if value.buffer.in_arena):
            lives.setdefault(buffer, [0 if buffer.kind == "input" else at, 0])[1] = at + 1
    return lives


def _leave_room_to_join(step: Step, lives: dict[Buffer, list[int]]) -> None:
    """A GPU runs kernels side by side, and joins a map to one nearby that reads its result, unless they share bytes.

    So there, tiny buffers keep theirs for good, and such a map's operands until that reader has run.
    """
    for buffer, life in lives.items():
        life[1] = max(life[1], len(step.kernels) * (buffer.nbytes <= ALIGNMENT))
    for at, kernel in enumerate(step.kernels):
        if kernel.is_map and kernel.out and kernel.out.value.buffer.nbytes > SMALL:
            nearby = enumerate(step.kernels[at + 1 : at + 1 + NEARBY], at + 1)
            readers = [place for place, other in nearby if other.is_map and kernel.out.value in other.reads]
            end = max(readers, default=-1) + 1
            for life in (lives[value.buffer] for value in kernel.reads if value.buffer in lives):
                life[1] = max(life[1], end)


def _overwritable(kernel: Kernel) -> list[Buffer]:
    """Operands of which it reads each element only just before it writes the same one of its result."""
    if not (kernel.out and kernel.is_map and kernel.is_plain):
        return []
    out = kernel.out
    alike = [view for view in kernel.views if view.layout == out.layout and view.dtype.itemsize == out.dtype.itemsize]
    unlike = {view.value.buffer for view in kernel.views if view not in alike}
    return [view.value.buffer for view in alike if view.is_whole and view.value.buffer not in unlike]


def _chains(step: Step, lives: dict[Buffer, list[int]]) -> list[list[Buffer]]:
    """Buffers that take each other's place: each is computed in place over the one before, which then dies."""
    kept, chains = {value.buffer for value in step.kept}, {buffer: [buffer] for buffer in lives}
    for at, kernel in enumerate(step.kernels):
        for old in _overwritable(kernel):
            if kernel.out and old in lives and old not in kept and lives[old][0] < lives[old][1] - 1 == at:
                lives[old][1] = at
                chains[kernel.out.value.buffer] = chains.pop(old)
                chains[kernel.out.value.buffer].append(kernel.out.value.buffer)
                break
    return list(chains.values())


def _lifetimes(chains: Sequence[Sequence[Buffer]], lives: dict[Buffer, list[int]]) -> list[Lifetime]:
    return [Lifetime(-(-c[0].nbytes // ALIGNMENT) * ALIGNMENT, lives[c[0]][0], lives[c[-1]][1]) for c in chains]


def most_alive(step: Step) -> int:
    lives = _lives(step)
    return most_at_once(_lifetimes(_chains(step, lives), lives))


def plan(step: Step, reuse: bool) -> dict[Buffer, Place]:
    """Without `reuse`, every buffer has bytes of its own, as from a bump allocator."""
    lives = _lives(step)
    if lives and all(target.replaying_backend(device).batches for device in {buffer.device for buffer in lives}):
        _leave_room_to_join(step, lives)
    everywhere = _chains(step, lives) if reuse else [[buffer] for buffer in lives]
    places, top = dict[Buffer, Place](), 0
    for device in dict.fromkeys(buffer.device for buffer in lives):  # Each has a stretch of the offsets to itself.
        chains = [chain for chain in everywhere if chain[0].device is device]
        lifetimes = _lifetimes(chains, lives)
        offsets = pack(lifetimes) if reuse else list(accumulate((each.nbytes for each in lifetimes), initial=0))
        places |= {x: Place(top + offset, *lives[x]) for chain, offset in zip(chains, offsets) for x in chain}
        top += max(offset + each.nbytes for offset, each in zip(offsets, lifetimes))
    return places
