"""Hands the frame of a gradient rule to a debugger."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from tinygrad_edu_kernels.table import overridden

from .derivatives import node_of
from .node import Node, Operation, Output

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .variable import RemovableHandle


def _when_entered(node: Node, use: Callable[[FrameType], None]) -> bool:
    """Calls `use` with the frame of the node's rule, when that next starts. Returns whether it will.

    Python has room for one profile function, so this leaves a profiler that is running alone.
    """
    rule = (
        inspect.unwrap(overridden.get(node.function.backward, node.function.backward))
        if isinstance(node, Operation)
        else None
    )
    code = getattr(rule, "__code__", None)
    if code is None or sys.getprofile():
        return False

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and frame.f_code is code:
            sys.setprofile(None)
            use(frame)

    sys.setprofile(watch)
    return True


@contextmanager
def on_entering_rule(node: Node, use: Callable[[FrameType], None]) -> Iterator[None]:
    is_watching = _when_entered(node, use)
    try:
        yield
    finally:
        if is_watching:
            sys.setprofile(None)


def _stop_in(frame: FrameType) -> None:
    """JupyterLab and VS Code debug through pydevd. Without them it is IPython's prompt, or pdb's."""
    pydevd, ipython = sys.modules.get("pydevd"), sys.modules.get("IPython")
    if pydevd and (debugger := pydevd.get_global_debugger()) and debugger.is_attached():
        pydevd.settrace(suspend=True, stop_at_frame=frame)
    elif ipython and (shell := ipython.get_ipython()):
        shell.InteractiveTB.debugger_cls().set_trace(frame)
    else:
        import pdb

        pdb.Pdb().set_trace(frame)


def break_in_backward(tensor: Tensor) -> RemovableHandle:
    """Stops the debugger in the gradient rule of the op that made `tensor`, when backward gets there.

    That is JupyterLab's or VS Code's debugger if one is switched on, and otherwise pdb.
    """
    node = node_of(tensor, "The tensor")
    operation: Any = node.sources[0] if isinstance(node, Output) else node
    if not isinstance(operation, Operation):
        raise RuntimeError(
            "This tensor is a leaf, which no op made, so it has no rule. Pass a tensor computed from it."
        )

    def arm(grad: Tensor) -> None:
        _when_entered(operation, _stop_in)

    return tensor.register_hook(arm)
