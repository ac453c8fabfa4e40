"""Measures the machine, and says where work is done soonest."""

from .advice import best_device

__all__ = ["best_device"]
