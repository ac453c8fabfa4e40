"""Allocators that keep books, so that memory can be looked at."""

from .arena import Arena
from .pool import Pool

__all__ = ["Arena", "Pool"]
