"""The backends. Each is a file here and a line below, and is imported when it is first used."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace

from ..core.dispatch import Backend, register
from ..core.missing import missing_from


def _make(module: str, name: str) -> Backend:
    return getattr(import_module(f".{module}", __name__), name)()


register("numpy", "cpu", partial(_make, "numpy", "NumpyBackend"))
register("simd", "cpu", partial(_make, "simd", "SimdBackend"))
register("cuda", "cuda", partial(_make, "cuda", "CudaBackend"))

mps = SimpleNamespace(is_available=lambda: False)  # Programs for PyTorch often ask for Apple's GPU, to pick a device.
_missing = missing_from(__name__)


def __getattr__(name: str) -> object:
    return import_module(".cuda", __name__) if name == "cuda" else _missing(name)
