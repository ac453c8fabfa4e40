"""Who is asking for memory, or for a kernel, at this moment."""

from __future__ import annotations

import sys
from typing import NamedTuple

from ..autograd.modes import current_call, current_scope, updating, visiting
from ..autograd.node import Scope
from ..core.site import Site, _in_package

#: What a tensor is taken for, by the phase of a step that made it.
ROLES = {"forward": "activation", "backward": "gradient", "update": "scratch"}
_WRAPPERS = {"op", "apply", "call", "in_mode", "forward", "__call__", "__init__", "<lambda>"}
_WRAPPERS |= {"__eq__", "__ne__", "__radd__", "__rsub__", "__rmul__", "__rtruediv__", "__rpow__", "__rmatmul__"}
_WRAPPERS |= {"__rfloordiv__", "__rmod__", "__rlshift__", "__rrshift__"}


class Origin(NamedTuple):
    phase: str
    op: str  # The call that the user made. In backward, the one whose gradient this is.
    site: Site

    @property
    def label(self) -> str:
        return f"gradient of {self.op}" if self.phase == "backward" and self.op != "leaf" else self.op


_origin = tuple.__new__  # Every allocation makes one, and this takes half the time of calling the class.


def current_origin() -> tuple[Origin, Scope | None]:
    """The scope stands apart because it holds modules, which an allocator's books must not keep alive."""
    if node := visiting.get():
        return _origin(Origin, ("backward", node.call.name, node.call.site)), node.call.scope
    phase = "update" if updating.get() else "forward"
    if call := current_call.get():
        return _origin(Origin, (phase, call.name, call.site)), call.scope
    frame, name, in_module = sys._getframe(1), "tensor", False
    while _in_package[(code := frame.f_code).co_filename] and (caller := frame.f_back):
        in_module = in_module or code.co_qualname == "Module.__call__"
        if not (in_module or code.co_name in _WRAPPERS):
            name = code.co_name  # The op is the outermost function inside the innermost module.
        frame = caller
    return _origin(Origin, (phase, name, (code, frame.f_lasti))), current_scope.get()
