"""Which call a buffer or a compiled kernel belongs to."""

from __future__ import annotations

from typing import NamedTuple

from ..autograd.calls import Call
from ..core.site import Site

#: What a tensor is taken for, by the phase of a step that made it.
ROLES = {"forward": "activation", "backward": "gradient", "optimizer": "scratch"}


class Origin(NamedTuple):
    """Of a call, all that an allocator's books may keep. The call itself holds modules and tensors."""

    call: int
    phase: str
    op: str  # In backward, the one whose gradient this is.
    site: Site

    @property
    def label(self) -> str:
        return f"gradient of {self.op}" if self.phase == "backward" and self.op != "leaf" else self.op


def origin_of(call: Call) -> Origin:
    # Every allocation makes one, and this takes half the time of calling the class.
    return tuple.__new__(Origin, (call.id, call.phase, call.name, call.site))
