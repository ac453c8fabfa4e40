"""Automatic differentiation: the graph that ops leave behind, and the walk back through it."""

from .checking import GradcheckError, gradcheck, gradgradcheck
from .engine import backward, grad
from .function import Function
from .modes import enable_grad, no_grad, set_grad_enabled

__all__ = [
    *("Function", "GradcheckError", "backward", "grad", "gradcheck", "gradgradcheck"),
    *("enable_grad", "no_grad", "set_grad_enabled"),
]
