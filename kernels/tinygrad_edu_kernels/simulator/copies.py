"""`cp.async`: copies from global to shared memory that arrive as late as they may, when a thread waits for them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .errors import SimulationError
from .ptx import Instruction, Values

if TYPE_CHECKING:
    from .wave import Wave


class _Copy(NamedTuple):
    instruction: Instruction
    target: Values
    words: Values
    waiting: Values  # The threads whose copy has not arrived.
    group: Values  # For each thread, how many groups it had committed before.


class Copies:
    def __init__(self, wave: Wave) -> None:
        self.wave, self._under_way = wave, list[_Copy]()
        self._committed = np.zeros(len(wave.threads), np.int32)

    def start(self, instruction: Instruction, target: Values, origin: Values, nbytes: int, real: Values) -> None:
        """`real` bytes come from `origin`, and the rest are zeros."""
        wave, everyone = self.wave, self.wave.mask
        if (everyone & (real != 0) & (real != nbytes)).any():
            raise SimulationError(
                f"Line {instruction.line} copies part of a vector, which the simulator does not cover."
            )
        words = np.zeros((nbytes // 4, len(everyone)), np.uint32)
        if wave.select(everyone & (real != 0)):
            words = wave.memory.load(instruction, origin, words.dtype, len(words))
        wave.select(everyone)
        wave.memory.spoil(instruction, target, len(words))
        self._under_way.append(_Copy(instruction, target, words, everyone.copy(), self._committed))

    def commit(self) -> None:
        self._committed = self._committed + self.wave.mask

    def wait(self, groups_left: int | None) -> None:
        wave, everyone = self.wave, self.wave.mask
        for copy in self._under_way:
            due = groups_left is None or copy.group < self._committed - groups_left
            if wave.select(everyone & copy.waiting & due):
                wave.memory.store(copy.instruction, copy.target, list(copy.words))
                copy.waiting[wave.active] = False
        wave.select(everyone)
        self._under_way = [copy for copy in self._under_way if copy.waiting.any()]
