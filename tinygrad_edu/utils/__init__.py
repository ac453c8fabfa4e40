"""Loading data in batches, and trading computation for memory."""

from ..core.missing import missing_from
from . import checkpoint, data

__all__ = ["checkpoint", "data"]
__getattr__ = missing_from(__name__)
