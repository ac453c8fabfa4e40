"""What this CPU's vector unit offers."""

from functools import cache
from typing import NamedTuple

from numba.core import codegen, config


class RegisterTile(NamedTuple):
    """The block of the result that stays in registers: `rows` by `vectors` registers of `vector_bytes` each."""

    vector_bytes: int
    rows: int
    vectors: int


@cache
def cpu_features() -> frozenset[str]:
    """The features that Numba compiles for: the host's, unless NUMBA_CPU_FEATURES names others."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return frozenset(feature[1:] for feature in features.split(",") if feature.startswith("+"))


def register_tile() -> RegisterTile:
    """As many accumulators as leave registers for one row of B and one element of A."""
    if "avx512f" in cpu_features():
        return RegisterTile(64, 12, 2)  # 24 of 32 registers.
    if "avx" in cpu_features():
        return RegisterTile(32, 6, 2)  # 12 of 16.
    return RegisterTile(16, 6, 2)  # NEON and SSE.
