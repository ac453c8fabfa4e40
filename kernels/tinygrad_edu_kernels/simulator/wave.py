"""All that an instruction can act on."""

from __future__ import annotations

from .copies import Copies
from .memory import Memory
from .regions import Regions
from .state import Run, State


class Wave(State):
    """Some blocks whose threads move together: their state, their memory, and the copies that are under way."""

    def __init__(self, run: Run, blocks: range, regions: Regions) -> None:
        super().__init__(run, blocks)
        self.memory = Memory(self, regions)
        self.copies = Copies(self, self.memory)
