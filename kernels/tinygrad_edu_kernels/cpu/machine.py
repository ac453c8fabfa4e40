"""What this CPU offers: its vector unit and its caches."""

import contextlib
import platform
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from numba.core import codegen, config


class RegisterTile(NamedTuple):
    """The block of the result that stays in registers: `rows` by `vectors` registers of `vector_bytes` each."""

    instructions: str
    vector_bytes: int
    rows: int
    vectors: int


@cache
def cpu_features() -> frozenset[str]:
    """The features that Numba compiles for: the host's, unless NUMBA_CPU_FEATURES names others."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return frozenset(feature[1:] for feature in features.split(",") if feature.startswith("+"))


def register_tile(features: frozenset[str]) -> RegisterTile:
    """As many accumulators as leave registers for one row of B and one element of A."""
    if "avx512f" in features:
        return RegisterTile("AVX-512", 64, 6, 4)  # 24 of 32 registers.
    if "avx" in features:
        return RegisterTile("AVX2" if "avx2" in features else "AVX", 32, 6, 2)  # 12 of 16.
    if "neon" in features or (not features and platform.machine().lower() in ("arm64", "aarch64")):
        return RegisterTile("NEON", 16, 6, 4)  # 24 of 32. On a Mac, LLVM lists no features.
    return RegisterTile("128-bit vectors", 16, 6, 2)


INSTRUCTIONS, VECTOR_BYTES, ROWS, VECTORS = register_tile(cpu_features())


@cache
def cpu_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


@cache
def caches() -> tuple[tuple[str, int], ...]:
    """The name and the bytes of one core's three data caches. Where the system does not say, typical ones."""
    sizes = {1: 32 * 2**10, 2: 2**20, 3: 16 * 2**20}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction" and int(level) in sizes:
                sizes[int(level)] = int(size.removesuffix("K")) * 2**10
    return tuple((f"level {level} cache", size) for level, size in sizes.items())
