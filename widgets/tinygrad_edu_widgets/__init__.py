"""The workbench behind `te.explore`. It displays what the engine has recorded, and computes nothing."""

from .explorer import Explorer

__all__ = ["Explorer"]
