"""Whether there is a GPU, and waiting for it."""

from typing import Any

from .core import dispatch
from .core.missing import missing_from
from .ops.random import manual_seed

__all__ = [
    "device_count", "empty_cache", "get_device_name", "is_available", "manual_seed", "manual_seed_all", "synchronize",
]  # fmt: skip
__getattr__ = missing_from(__name__)

manual_seed_all = manual_seed  # One generator serves every device.


def is_available() -> bool:
    """If not, `tinygrad-edu doctor` says why."""
    try:
        dispatch.load("cuda")
    except RuntimeError:
        return False
    return True


def device_count() -> int:
    """Only the first visible GPU is used."""
    return int(is_available())


def get_device_name(device: Any = None) -> str:
    return dispatch.load("cuda").library.cuda.runtime.getDeviceProperties(0)["name"].decode()


def synchronize(device: Any = None) -> None:
    """Waits until every kernel that was launched has finished."""
    dispatch.load("cuda").library.cuda.runtime.deviceSynchronize()


def empty_cache() -> None:
    """Hands the memory that CuPy keeps for reuse back to the driver."""
    if is_available():
        dispatch.load("cuda").library.get_default_memory_pool().free_all_blocks()
