"""Which backend runs a compiled step."""

from ..core.device import CPU, Device
from ..core.dispatch import Backend, load, names


def replaying_backend(device: Device) -> Backend:
    return load("simd" if device is CPU else names(device)[0])
