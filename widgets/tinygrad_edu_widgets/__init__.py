"""The interactive views behind `te.explore`. They display what the engine has recorded, and compute nothing."""

from .explorer import Explorer

__all__ = ["Explorer"]
