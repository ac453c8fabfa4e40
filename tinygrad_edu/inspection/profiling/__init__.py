"""`te.profile`: where the time goes, and how far each op is from what the machine can do."""

from .profiler import profile

__all__ = ["profile"]
