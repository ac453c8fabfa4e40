"""Picks the version of NVRTC that suits the GPU's driver, when two are installed."""

from __future__ import annotations

import ctypes
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path


def load_nvrtc_for_cupy() -> None:
    """The extra `cuda12` brings NVRTC 12, beside the 13 that everybody gets and whose code a CUDA 12 driver refuses.

    NVIDIA's loader would find 13 first, for us and for CuPy. But it takes one that has already been loaded.
    """
    nvidia = find_spec("nvidia")
    folders = [Path(folder, "cuda_nvrtc") for folder in (nvidia and nvidia.submodule_search_locations) or ()]
    found = [
        path
        for folder in folders
        for path in (folder / "lib/libnvrtc.so.12", folder / "bin/nvrtc64_120_0.dll")
        if path.is_file()
    ]
    if found and any(metadata.distributions(name="cupy-cuda12x")):
        ctypes.CDLL(str(found[0]))
