"""The backends. Each is a file here and a line below, and is imported when it is first used."""

from functools import partial
from importlib import import_module

from ..core.dispatch import Backend, register


def _make(module: str, name: str) -> Backend:
    return getattr(import_module(f".{module}", __name__), name)()


register("numpy", "cpu", partial(_make, "numpy", "NumpyBackend"))
register("simd", "cpu", partial(_make, "simd", "SimdBackend"))
register("cuda", "cuda", partial(_make, "cuda", "CudaBackend"))
