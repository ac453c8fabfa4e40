"""How PyTorch's tutorials ask for a GPU of any make."""

from .core.device import Device
from .core.missing import missing_from
from .cuda import device_count, is_available, synchronize

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]
__getattr__ = missing_from(__name__)


def current_accelerator(check_available: bool = False) -> Device | None:
    """Returns the device "cuda" if a GPU can be used, and otherwise None."""
    return Device("cuda") if is_available() else None
