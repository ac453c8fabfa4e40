"""Answering requests with a trained model."""

from .kv_cache import KVCache
from .pipeline import Pipeline, QueueFull
from .quantization import with_int8_weights

__all__ = ["KVCache", "Pipeline", "QueueFull", "with_int8_weights"]
