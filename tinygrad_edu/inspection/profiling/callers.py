"""Finds out which of the user's ops a kernel belongs to, by looking up the stack. Nothing is noted beforehand."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ... import ops
from ...autograd import engine
from ...autograd.function import Function
from ...autograd.node import Operation
from ...optim import Optimizer

#: For each function that starts an op, how to name the op from that function's variables.
_NAMES: dict[CodeType, Callable[[Any], str]] = {
    ops.matmul.__code__: lambda variables: variables["name"],  # Every composite op is wrapped by this same code.
    vars(Function)["apply"].__func__.__code__: lambda variables: variables["cls"].name,
    Operation.backward.__code__: lambda variables: f"{variables['self'].call.name} backward",
    Optimizer.step.__code__: lambda variables: type(variables["self"]).__name__,
}


def op_name(otherwise: str) -> str:
    """The outermost op is the one that the user called."""
    frame: FrameType | None = sys._getframe(1)
    outermost = None
    while frame:
        if frame.f_code is engine.visit_node.__code__:
            return "add up gradients"
        if frame.f_code in _NAMES:
            outermost = frame
            if frame.f_code is Operation.backward.__code__:
                break
        frame = frame.f_back
    return _NAMES[outermost.f_code](outermost.f_locals) if outermost else otherwise
