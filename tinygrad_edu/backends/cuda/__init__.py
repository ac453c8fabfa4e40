"""The NVIDIA backend. CuPy holds the memory and the streams; the kernels are ours."""

from ...core import tf32
from .backend import CudaBackend

__all__ = ["CudaBackend", "matmul"]

matmul = tf32.Switch()
