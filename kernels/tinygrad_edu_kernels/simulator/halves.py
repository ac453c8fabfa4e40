"""Instructions on bfloat16, TF32 and pairs of 16-bit floats. Their registers hold bits, widened here to compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import arithmetic
from .ptx import Instruction, Values

TYPES = {"bf16", "f16x2", "bf16x2", "tf32"}
_NAMES = {"f16": "float16", "bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "f32": "float32"}
_OPS: dict[str, Callable[..., Values]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "fma": lambda a, b, c: a * b + c,
}


def element(name: str) -> np.dtype[Any]:
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, _NAMES[name], _NAMES[name]))


def unpacked(registers: Values, name: str) -> Values:
    """The elements in each register, along a new last axis, in float64."""
    if name == "tf32":  # A tensor core ignores the last 13 bits.
        registers, name = registers & np.uint32(0xFFFFE000), "f32"
    return np.ascontiguousarray(registers)[..., None].view(element(name)).astype(np.float64)


def _register(name: str) -> np.dtype[Any]:
    return np.dtype(np.uint16 if name in ("f16", "bf16") else np.uint32)


def _packed(values: Values, name: str) -> Values:
    return values.astype(element(name.removesuffix("x2"))).view(_register(name))[:, 0]


def rule(instruction: Instruction) -> tuple[Callable[..., Values], Sequence[np.dtype[Any]], int]:
    """The function, the types that it reads its operands as, and its FLOPs. A LookupError if it is not covered."""
    if instruction.name == "cvt.rna.tf32.f32":  # From halfway, away from zero.
        return lambda x: np.where(x << 1 > 0xFF000000, x, x + 0x1000 & 0xFFFFE000), [_register("f32")], 0
    names = [modifier for modifier in instruction.modifiers if modifier != "rn"]
    target, origin = names[0], names[-1].removesuffix("x2")
    if len(names) != 1 + (instruction.op == "cvt") or not {target.removesuffix("x2"), origin} <= _NAMES.keys():
        raise LookupError(instruction.name)

    def joined(*values: Values) -> Values:  # The first operand goes into the upper half.
        return np.concatenate(np.broadcast_arrays(*values[::-1]), 1)

    function = joined if instruction.op == "cvt" else _OPS[instruction.op]
    flops = arithmetic.FLOPS.get(instruction.op, 0) * (1 + target.endswith("x2"))
    return lambda *xs: _packed(function(*(unpacked(x, origin) for x in xs)), target), [_register(names[-1])] * 3, flops
