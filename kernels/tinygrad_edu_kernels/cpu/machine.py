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
#: Whether part of a vector is as quick to load and store as a whole one. AVX2 has masks too, but each takes up a
#: vector register, and on AMD's cores a masked store takes as long as dozens of plain ones.
HAS_MASKS = "avx512f" in cpu_features()


@cache
def cpu_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


class Cache(NamedTuple):
    name: str
    nbytes: int
    ways: int  # In how many places one address may be kept.


@cache
def caches() -> tuple[Cache, ...]:
    """The three data caches that one core sees. Where the system does not say, typical ones."""
    found = {1: (32 * 2**10, 8), 2: (2**20, 8), 3: (16 * 2**20, 16)}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            files = ("type", "level", "size", "ways_of_associativity")
            kind, level, size, ways = ((folder / name).read_text().strip() for name in files)
            if kind != "Instruction" and int(level) in found and int(ways):
                found[int(level)] = int(size.removesuffix("K")) * 2**10, int(ways)
    return tuple(Cache(f"level {level} cache", *sizes) for level, sizes in found.items())
