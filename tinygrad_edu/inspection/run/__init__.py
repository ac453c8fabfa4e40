"""`te.record`: every call of a block, in order, with what each ran and allocated."""

from .run import Run, record

__all__ = ["Run", "record"]
