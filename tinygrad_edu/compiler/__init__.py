"""`te.compile`. A function's Python runs on every call, and only its kernels are replayed.

tracing/   writes the kernels down, in place of running them
passes/    simplifies, fuses and schedules them, and plans their memory
runtime/   runs them: one by one the first time, and from one arena after that
"""

from .entry import compile

__all__ = ["compile"]
