"""Whole models, the tasks that they learn, and the loop that trains them."""

from .curve import LossCurve

__all__ = ["LossCurve"]
