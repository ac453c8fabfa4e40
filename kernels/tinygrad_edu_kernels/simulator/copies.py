"""`cp.async`: copies from global to shared memory that arrive as late as they may, when a thread waits for them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .errors import SimulationError
from .memory import Memory
from .ptx import Instruction, Values
from .state import State


class _Copy(NamedTuple):
    instruction: Instruction
    target: Values
    words: Values
    waiting: Values  # The threads whose copy has not arrived.
    group: Values  # For each thread, how many groups it had committed before.


class Copies:
    def __init__(self, state: State, memory: Memory) -> None:
        self.state, self.memory, self._under_way = state, memory, list[_Copy]()
        self._committed = np.zeros(len(state.threads), np.int32)

    def start(self, instruction: Instruction, target: Values, origin: Values, nbytes: int, real: Values) -> None:
        """`real` bytes come from `origin`, and the rest are zeros."""
        state, everyone = self.state, self.state.mask
        if (everyone & (real != 0) & (real != nbytes)).any():
            raise SimulationError(
                f"Line {instruction.line} copies part of a vector, which the simulator does not cover."
            )
        words = np.zeros((nbytes // 4, len(everyone)), np.uint32)
        if state.select(everyone & (real != 0)):
            words = self.memory.load(instruction, origin, words.dtype, len(words))
        state.select(everyone)
        self.memory.spoil(instruction, target, len(words))
        self._under_way.append(_Copy(instruction, target, words, everyone.copy(), self._committed))

    def commit(self) -> None:
        self._committed = self._committed + self.state.mask

    def wait(self, groups_left: int | None) -> None:
        state, everyone = self.state, self.state.mask
        for copy in self._under_way:
            due = groups_left is None or copy.group < self._committed - groups_left
            if state.select(everyone & copy.waiting & due):
                self.memory.store(copy.instruction, copy.target, list(copy.words))
                copy.waiting[state.active] = False
        state.select(everyone)
        self._under_way = [copy for copy in self._under_way if copy.waiting.any()]
