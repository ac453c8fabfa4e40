"""From profiles to the time that an op would take on each device."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tinygrad_edu_kernels.table import replaceable

from ..core import dispatch
from ..core.device import CPU, Device
from . import profile as profiles
from . import store
from .measure import measure, work_of
from .profile import KINDS, Profile


def backend_of(device: Device) -> Any:
    return dispatch.load("simd" if device is CPU else dispatch.names(device)[0])


def gpu() -> Device | None:
    """CUDA if it works, or else Vulkan, unless that is only a CPU standing in for a GPU."""
    for name in ("cuda", "vulkan"):
        with suppress(RuntimeError):
            if not getattr(backend := dispatch.load(name), "is_emulated", False):
                return backend.device
    return None


def tune(device: Device, quick: bool) -> Profile:
    profile = measure(backend_of(device), quick)
    if device is CPU:
        return profile
    return replace(profile, faster_than_cpu_from={kind: crossover(kind, profile_of(CPU), profile) for kind in KINDS})


def profile_of(device: Device) -> Profile:
    signature = backend_of(device).signature
    if profile := store.find(signature):
        return profile
    with suppress(store.BadFile):
        others = f" {store.path()} is from other hardware: {'; '.join(known)}." if (known := store.read()) else ""
        print(f"Measuring {signature}, once, for a few seconds.{others}", file=sys.stderr)
    profile = tune(device, quick=True)
    try:
        store.keep(signature, profile)
    except (OSError, store.BadFile) as error:
        print(f"Measured {signature}. That is not kept, because of {store.path()}: {error}.", file=sys.stderr)
    return profile


@replaceable
def product_work(m: int, n: int, k: int) -> tuple[int, int, int]:
    """The FLOPs of a float32 matmul, and the bytes that would go to a GPU and come back."""
    return 2 * m * n * k, 4 * k * (m + n), 4 * m * n


def seconds_on(profile: Profile, kind: str, work: float, bytes_in: int, bytes_out: int) -> float:
    """For tensors that start and end on the CPU."""
    stages = {kind: work, "upload": bytes_in, "download": bytes_out}
    return sum(
        profiles.seconds_for(profile.curves[name], size) for name, size in stages.items() if name in profile.curves
    )


def crossover(kind: str, cpu: Profile, other: Profile) -> float:
    """The size from which the other device stays ahead."""
    found = math.inf
    for step in range(4 * (13 if kind == "matmul" else 30), 0, -1):
        size = round(2 ** (step / 4))
        work = product_work(size, size, size) if kind == "matmul" else work_of(kind, size)
        if seconds_on(other, kind, *work) >= seconds_on(cpu, kind, *work):
            break
        found = size
    return found


def best_device(kind: str, size: int | Sequence[int]) -> Device:
    """Where one float32 op is done soonest, if its operands are on the CPU and its result is wanted there.

    `kind` is "matmul", with (m, n, k) or a square's side; or "elementwise" or "reduction", with a shape or a count.
    """
    sizes = list(size) if isinstance(size, Sequence) else [size] * (3 if kind == "matmul" else 1)
    if kind not in KINDS:
        raise ValueError(f"The kind of op is one of {', '.join(KINDS)}, not {kind!r}.")
    if not all(hasattr(n, "__index__") and n >= 0 for n in sizes) or (kind == "matmul" and len(sizes) != 3):
        raise ValueError(f"Give whole numbers from 0 up, and for a matmul three of them or one, not {size!r}.")
    if (other := gpu()) is None:
        return CPU
    work = product_work(*sizes) if kind == "matmul" else work_of(kind, math.prod(sizes))
    return min((CPU, other), key=lambda device: seconds_on(profile_of(device), kind, *work))
