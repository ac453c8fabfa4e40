"""Plain, immutable records of what ran, and their drawings. Nothing here knows the engine."""

from .graph import Edge, Graph, GraphNode
from .memory import MemoryLayout
from .strides import Strides
from .tiling import Tiling

__all__ = ["Edge", "Graph", "GraphNode", "MemoryLayout", "Strides", "Tiling"]
