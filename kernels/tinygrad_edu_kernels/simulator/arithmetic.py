"""The instructions that only compute: for each, a NumPy function and the types that it reads its operands as."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import floats, integers
from .ptx import TYPES, Instruction, Values

Rule = tuple[Callable[..., Values], Sequence[np.dtype[Any]]]
U32, PREDICATE = TYPES["u32"], TYPES["pred"]

#: Floating-point operations that one thread does in the instruction.
FLOPS = {"fma": 2, "mad": 2} | dict.fromkeys("add sub mul div rcp sqrt rsqrt ex2 lg2 sin cos tanh".split(), 1)  # noqa: SIM905

LOGIC: dict[str, Callable[..., Values]] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_ANY_TYPE: dict[str, Callable[..., Values]] = {
    **LOGIC,
    "add": np.add,
    "sub": np.subtract,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "not": np.invert,
    "mov": np.asarray,
    "cvta": np.asarray,  # All kinds of memory share one range of addresses.
}
_FLOAT: dict[str, Callable[..., Values]] = {
    "mul": np.multiply,
    "div": np.divide,
    "fma": floats.fma,
    "mad": floats.fma,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "copysign": lambda sign, size: np.copysign(size, sign),
}
_INTEGER: dict[str, Callable[..., Values]] = {
    "div": integers.quotient,
    "rem": np.fmod,
    "brev": integers.reverse_bits,
    "prmt": integers.permute_bytes,
    "lop3": integers.look_up_bits,
    "cnot": lambda a: (a == 0).astype(a.dtype),
    "sad": lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c,
    "popc": lambda a: np.bitwise_count(a).astype(U32),
    "clz": lambda a: 8 * a.itemsize - integers.bit_length(a),
}
PRODUCTS: dict[str, Callable[..., Values]] = {
    "lo": np.multiply,
    "hi": integers.high_product,
    "wide": integers.wide_product,
}
_COMPARISONS: dict[str, Callable[..., Values]] = {
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "num": lambda a, b: (a == a) & (b == b),
}
# These are true if either side is NaN, so each is the opposite of one above.
_OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}
_TESTS: dict[str, Callable[..., Values]] = {"finite": np.isfinite, "infinite": np.isinf, "notanumber": np.isnan}

#: An instruction with any other modifier is refused, since ignoring one could change the result unnoticed.
MODIFIERS = {
    *(*TYPES, *LOGIC, *PRODUCTS, *_COMPARISONS, *_OPPOSITES, *_TESTS, *floats.TO_WHOLE, *floats.DIRECTIONS),
    *("rn", "approx", "full", "ftz", "sat", "l", "r", "wrap", "clamp", "shiftamt"),
    *("to", "global", "shared", "local", "const", "param"),
}


def _among(instruction: Instruction, choices: Any) -> Any:
    return next((modifier for modifier in instruction.modifiers if modifier in choices), None)


def _comparison(instruction: Instruction) -> Rule:
    how, joined, dtype = instruction.modifiers[0], _among(instruction, LOGIC), instruction.types[-1]
    compare, result = _COMPARISONS[_OPPOSITES.get(how, how)], instruction.types[0]

    def function(a: Values, b: Values, *other: Values) -> Values:
        truth = ~compare(a, b) if how in _OPPOSITES else compare(a, b)
        truth = LOGIC[joined](truth, *other) if joined else truth
        if instruction.op == "setp":
            return truth
        return truth.astype(result) if result.kind == "f" else -truth.astype(result)

    return function, (dtype, dtype, PREDICATE)


def _conversion(instruction: Instruction) -> Rule:
    target, origin = instruction.types
    whole, direction = floats.TO_WHOLE.get(_among(instruction, floats.TO_WHOLE)), _among(instruction, floats.DIRECTIONS)

    def function(a: Values) -> Values:
        a = whole(a) if whole else a
        if target.kind == "f":
            return floats.rounded(a.astype(np.float64), target, direction) if direction else a.astype(target)
        if origin.kind == "f":
            return floats.to_integer(a, target)
        if "sat" in instruction.modifiers:
            a = np.clip(
                a, max(np.iinfo(target).min, np.iinfo(origin).min), min(np.iinfo(target).max, np.iinfo(origin).max)
            )
        return a.astype(target)

    return function, (origin,)


def _directed(op: str, dtype: np.dtype[Any], direction: str) -> Callable[..., Values] | None:
    fma, one = partial(floats.fma, direction=direction), np.ones(1, dtype)
    as_fma: dict[str, Callable[..., Values]] = {
        "fma": fma,
        "add": lambda a, b: fma(a, one, b),
        "sub": lambda a, b: fma(a, one, -b),
        "mul": lambda a, b: fma(a, b, -0.0 * one),
    }
    if op in as_fma or op not in _FLOAT or dtype.itemsize == 8:
        return as_fma.get(op)
    return lambda *operands: floats.rounded(_FLOAT[op](*(x.astype(np.float64) for x in operands)), dtype, direction)


def _integer(instruction: Instruction, dtype: np.dtype[Any]) -> Rule | None:
    op, modifiers = instruction.op, instruction.modifiers
    if "sat" in modifiers:
        return None
    if op in ("mul", "mad") or (op in ("mul24", "mad24") and "lo" in modifiers):
        product = integers.product_of_24_bits if "24" in op else PRODUCTS[modifiers[0]]
        total = np.dtype(f"{dtype.kind}{dtype.itemsize * 2}") if "wide" in modifiers else dtype
        return (product if "mul" in op else lambda a, b, c: product(a, b) + c), (dtype, dtype, total)

    def find_bit(a: Values) -> Values:
        length = integers.bit_length(np.where(a < 0, ~a, a))
        return np.where(length, 8 * a.itemsize - length, length - 1) if "shiftamt" in modifiers else length - 1

    special: dict[str, Rule] = {
        "shl": (integers.shift_left, (dtype, U32)),
        "shr": (integers.shift_right, (dtype, U32)),
        "shf": (partial(integers.funnel_shift, left="l" in modifiers, wrap="wrap" in modifiers), (U32,) * 3),
        "bfe": (integers.extract_bits, (dtype, U32, U32)),
        "bfi": (integers.insert_bits, (dtype, dtype, U32, U32)),
        "bfind": (find_bit, (dtype,)),
    }
    function = _INTEGER.get(op) or _ANY_TYPE.get(op)
    return (function, (dtype,) * 4) if function else special.get(op)


def _select(a: Values, b: Values, condition: Values) -> Values:
    return np.where(condition, a, b)


def _plain_rule(instruction: Instruction) -> Rule | None:
    op, dtype = instruction.op, instruction.types[-1]
    if op in ("setp", "set"):
        return _comparison(instruction)
    if op == "cvt":
        return _conversion(instruction)
    if op == "selp":
        return _select, (dtype, dtype, PREDICATE)
    if op == "testp":
        return _TESTS[instruction.modifiers[0]], (dtype,)
    if dtype.kind != "f":
        return _integer(instruction, dtype)
    direction = _among(instruction, floats.DIRECTIONS)
    function = _directed(op, dtype, direction) if direction else _FLOAT.get(op) or _ANY_TYPE.get(op)
    return (function, (dtype,) * 3) if function else None


def rule(instruction: Instruction) -> Rule | None:
    """None if the instruction is not known."""
    if not (instruction.types and MODIFIERS.issuperset(instruction.modifiers)):
        return None
    found = _plain_rule(instruction)
    flush, saturate = "ftz" in instruction.modifiers, "sat" in instruction.modifiers
    if not (found and (flush or saturate)):
        return found
    function, types = found

    def limited(*operands: Values) -> Values:
        result = floats.flushed(function(*map(floats.flushed, operands))) if flush else function(*operands)
        return floats.saturated(result) if saturate and result.dtype.kind == "f" else result

    return limited, types
