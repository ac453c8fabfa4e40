"""Loads, stores and atomics: each is checked, counted, and then carried out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import costs
from .errors import SimulationError
from .geometry import WARP
from .ptx import Instruction, Values
from .regions import Region, Regions
from .state import State
from .trace import Access

_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}
# By whether this thread writes, and whether the other did.
_ADVICE = {
    (False, True): "It may read before the value is there. Put __syncthreads() between the write and the read.",
    (True, False): "It may overwrite the value while that is still needed. Put __syncthreads() after the reads.",
    (True, True): "Either value may stay. Give each thread its own element, or use an atomic operation.",
}
_ACROSS_BLOCKS = "No barrier orders two blocks. Give each its own elements, or use an atomic operation."


class Memory:
    """One wave's view of memory. A thread whose access is out of bounds or misaligned skips it, and goes on."""

    def __init__(self, state: State, regions: Regions) -> None:
        self.state, self.regions = state, regions

    def load(self, instruction: Instruction, address: Values, dtype: np.dtype[Any], count: int) -> Values:
        """A row for each element of the vector."""
        result = np.zeros((count, len(self.state.mask)), dtype)
        for region, lanes, offsets, index in self._reach(instruction, "read", address, dtype, count):
            values = region.typed(dtype)[index]
            if region.space == "param" and not region.sharers and len(address) == 1:
                return values[:1].T  # A kernel's argument: one value serves all threads.
            result[:, lanes] = values.T
            self._count(instruction, "read", region, lanes, offsets, values)
        return result

    def store(self, instruction: Instruction, address: Values, values: list[Values]) -> None:
        dtype = values[0].dtype
        for region, lanes, offsets, index in self._reach(instruction, "write", address, dtype, len(values)):
            region.typed(dtype)[index] = stored = np.stack([self._of(lanes, value) for value in values], 1)
            self._count(instruction, "write", region, lanes, offsets, stored)

    def spoil(self, instruction: Instruction, address: Values, words: int) -> None:
        """Something is on its way there. Until it has arrived, whoever looks finds NaN."""
        for region, _, _, index in self._reach(instruction, "write", address, np.dtype(np.int32), words):
            region.typed(np.dtype(np.int32))[index] = -1

    def update(
        self, instruction: Instruction, address: Values, values: list[Values], combine: Callable[..., Values]
    ) -> Values:
        """An atomic operation. Threads at the same address take turns, and each gets the value that it found."""
        dtype = values[0].dtype
        found = np.zeros(len(self.state.mask), dtype)
        for region, lanes, offsets, index in self._reach(instruction, "atomic", address, dtype, 1):
            data, places, operands = region.typed(dtype), index[:, 0], [self._of(lanes, value) for value in values]
            order = np.argsort(places, kind="stable")
            turn = np.arange(len(order)) - np.searchsorted(places[order], places[order])
            for who in np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1]):
                found[lanes[who]] = old = data[places[who]]
                data[places[who]] = combine(old, *(operand[who] for operand in operands))
            self._count(instruction, "atomic", region, lanes, offsets, data[index])
        return found

    def bytes_at(self, address: int, lane: int) -> bytes:
        """From there to the end of the array, as that thread sees it."""
        region = self.regions.at(Regions.slots(np.array(address)).item())
        if region is None:
            return b""
        copy = region.sharers and lane // region.sharers * region.pitch
        return region.data[copy + address - region.start : copy + region.nbytes].tobytes()

    @staticmethod
    def _of(lanes: Values, values: Values) -> Values:
        return values[lanes] if len(values) > 1 else values.repeat(len(lanes))

    def _reach(
        self, instruction: Instruction, action: str, address: Values, dtype: np.dtype[Any], count: int
    ) -> Iterator[tuple[Region, Values, Values, Values]]:
        """For each array that is aimed at: the threads that get there, their bytes' offsets, and their elements."""
        state, nbytes = self.state, dtype.itemsize * count
        addresses = self._of(state.active, address)
        first, last = Regions.slots(np.array([addresses.min(), addresses.max()])).tolist()
        slots = None if first == last else Regions.slots(addresses)
        for slot in [first] if slots is None else np.unique(slots).tolist():
            aiming = slice(None) if slots is None else slots == slot
            region, lanes = self.regions.at(slot), state.active[aiming]
            if region is None:
                words = f"{_VERBS[action]} an address that is in no array. Check the pointer and the index."
                state.report("out_of_bounds", instruction, lanes, lambda at, words=words: words)  # type: ignore[misc]
                continue
            offsets = addresses[aiming] - region.start
            good = self._is_legal(instruction, action, region, lanes, offsets, dtype.itemsize, nbytes)
            if not good.all():
                lanes, offsets = lanes[good], offsets[good]
            if len(lanes):
                places = offsets + lanes // region.sharers * region.pitch if region.sharers else offsets
                if region.space in ("global", "shared"):
                    self._check_order(instruction, action, region, lanes, offsets, places, dtype.itemsize, nbytes)
                yield region, lanes, offsets, (places // dtype.itemsize)[:, None] + np.arange(count)

    def _is_legal(
        self,
        instruction: Instruction,
        action: str,
        region: Region,
        lanes: Values,
        offsets: Values,
        size: int,
        nbytes: int,
    ) -> Values:
        if action != "read" and not region.data.flags.writeable:
            raise SimulationError(f"Line {instruction.line} writes to {region.name}, which is read-only. Pass a copy.")
        outside = (offsets < 0) | (offsets > region.nbytes - nbytes)
        askew = (offsets + region.start) & (nbytes - 1) != 0

        def out_of_bounds(at: int) -> str:
            offset = offsets[outside][at]
            element = region.describe(offset if offset < 0 else max(offset, region.nbytes), size)
            return (
                f"{_VERBS[action]} {element}, but {region.name} has {region.nbytes // (region.itemsize or size)} "
                "elements. Check the index, and that threads beyond the edge skip the access."
            )

        def misaligned(at: int) -> str:
            return (
                f"{_VERBS[action]} {nbytes} bytes at once from {region.describe(offsets[askew][at], size)} on, at an "
                f"address that is no multiple of {nbytes}. Use single elements where a vector is not aligned."
            )

        self.state.report("out_of_bounds", instruction, lanes[outside], out_of_bounds)
        self.state.report("misaligned", instruction, lanes[askew], misaligned)
        return ~(outside | askew)

    def _check_order(
        self,
        instruction: Instruction,
        action: str,
        region: Region,
        lanes: Values,
        offsets: Values,
        places: Values,
        size: int,
        nbytes: int,
    ) -> None:
        state, words = self.state, region.history.words(places, nbytes)
        if region.space == "shared" and action != "write":
            fresh = region.history.unwritten(words)

            def uninitialized(at: int) -> str:
                return (
                    f"reads {region.describe(offsets[fresh][at], size)}, which no thread has written. Shared memory "
                    "starts with leftovers: fill all that is read, if only with zeros, and then __syncthreads()."
                )

            state.report("uninitialized", instruction, lanes[fresh], uninitialized)
        if clash := region.history.note(state.order, action, words, state.threads[lanes], instruction.line):

            def race(at: int) -> str:
                row, (thread, line) = clash.rows[at], clash.other(at)
                other = state.geometry.thread(thread)
                same_block = other.block == state.who(lanes[row]).block
                return (
                    f"{_VERBS[action]} {region.describe(offsets[row], size)}, which {other} "
                    f"{'writes' if clash.other_wrote else 'reads'} on line {line}, with no barrier between. "
                    + (_ADVICE[action != "read", clash.other_wrote] if same_block else _ACROSS_BLOCKS)
                )

            state.report("race", instruction, lanes[clash.rows], race, clash.other)

    def _count(
        self, instruction: Instruction, action: str, region: Region, lanes: Values, offsets: Values, values: Values
    ) -> None:
        state, nbytes = self.state, values.itemsize * values.shape[1]
        total = state.lines[instruction.line]
        if region.space not in ("global", "shared"):
            total.local_bytes += values.nbytes * (region.space == "local")
            return
        addresses = np.full(len(state.mask), -1)
        addresses[lanes] = offsets + region.start
        if region.space == "global":
            cost, least = costs.sectors(addresses.reshape(-1, WARP), nbytes)
            total.global_requests += int(np.count_nonzero(cost))
            total.sectors += int(cost.sum())
            total.fewest_sectors += int(least.sum())
            total.atomics += len(lanes) * (action == "atomic")
        else:
            cost, least = costs.passes(addresses.reshape(-1, WARP), nbytes, action == "read")
            total.shared_requests += int(np.count_nonzero(cost))
            total.bank_conflicts += int((cost - least).sum())
            total.shared_bytes += values.nbytes
        if state.watched:
            seen, warps = state.is_watched(lanes), slice(state.watched.start // WARP, state.watched.stop // WARP)
            access = Access(
                region.name, region.space, region.start, offsets[seen], values[seen], cost[warps], least[warps]
            )
            state.note(action, instruction, lanes, access)
