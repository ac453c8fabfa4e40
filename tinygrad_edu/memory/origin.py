"""Who is asking for memory, or for a kernel, at this moment."""

from __future__ import annotations

import sys
from typing import NamedTuple

from ..autograd.modes import current_call, current_scope, updating, visiting
from ..autograd.node import Scope
from ..core.site import Site, is_ours

#: What a tensor is taken for, by the phase of a step that made it.
ROLES = {"forward": "activation", "backward": "gradient", "update": "scratch"}
_WRAPPERS = {"op", "apply", "call", "in_mode", "forward", "__call__", "__init__", "<lambda>"}


class Origin(NamedTuple):
    phase: str
    op: str  # The call that the user made. In backward, the one whose gradient this is.
    site: Site

    @property
    def label(self) -> str:
        return f"gradient of {self.op}" if self.phase == "backward" and self.op != "leaf" else self.op


def current_origin() -> tuple[Origin, Scope | None]:
    """The scope stands apart because it holds modules, which an allocator's books must not keep alive."""
    if node := visiting.get():
        return Origin("backward", node.call.name, node.call.site), node.call.scope
    if call := current_call.get():
        return Origin("update" if updating.get() else "forward", call.name, call.site), call.scope
    frame, name, in_module = sys._getframe(1), "tensor", False
    while is_ours(frame.f_code) and frame.f_back:  # The op is the outermost function inside the innermost module.
        in_module = in_module or frame.f_code.co_qualname == "Module.__call__"
        name = name if in_module or frame.f_code.co_name in _WRAPPERS else frame.f_code.co_name
        frame = frame.f_back
    return Origin("update" if updating.get() else "forward", name, (frame.f_code, frame.f_lasti)), current_scope.get()
