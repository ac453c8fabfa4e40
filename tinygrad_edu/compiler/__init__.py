"""`te.compile`: capture what a function runs, improve it pass by pass, and replay it from one arena.

capture -> simplify -> fuse -> recompute -> schedule -> plan -> replay
"""

from .entry import compile

__all__ = ["compile"]
