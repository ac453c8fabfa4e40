"""Joins elementwise programs, and estimates what one costs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ...core.dtypes import DType
from ...core.expr import Instruction, Program
from ..ir import spelled

_FREE = ("input", "constant", "cast")
_ONE_INSTRUCTION = {"add", "sub", "mul", "neg", "abs", "lt", "le", "eq", "ne", "and", "or", "xor", "shl", "shr"}
_ONE_INSTRUCTION |= {"where", "maximum", "minimum", "real", "imag", "complex", "floor", "ceil", "trunc", "rint"}


@lru_cache(maxsize=4096)
def cost(program: Program) -> int:
    """For one element, counting an addition as 1."""
    ops = [instruction.op for instruction in program.instructions if instruction.op not in _FREE]
    return sum(1 if op in _ONE_INSTRUCTION else 4 if op in ("div", "sqrt") else 16 for op in ops)


def is_conversion(program: Program) -> bool:
    return [each.op for each in program.instructions] == ["input", "cast"]


def is_copy(program: Program) -> bool:
    return program.inputs == (program.dtype,) and is_conversion(program)


def inlined(
    outer: Program, operands: Sequence[Any], fed: Any, inner: Program, its_operands: Sequence[Any]
) -> tuple[Program, list[Any]]:
    """`outer`, with `inner` computed in place of the operand `fed`. Each operand that is left appears once."""
    distinct = {spelled(x): x for x in (*its_operands, *operands) if x != fed}
    places = {key: at for at, key in enumerate(distinct)}
    outer_inputs, inner_inputs = (tuple(places.get(spelled(x)) for x in each) for each in (operands, its_operands))
    return _joined(outer, outer_inputs, inner, inner_inputs), list(distinct.values())


@lru_cache(maxsize=4096)
def _joined(outer: Program, outer_inputs: tuple[Any, ...], inner: Program, inner_inputs: tuple[int, ...]) -> Program:
    dtypes: dict[int, DType] = dict(zip(inner_inputs + outer_inputs, inner.inputs + outer.inputs))
    inputs = tuple(dtypes[at] for at in range(len(dtypes) - (None in dtypes)))
    instructions = [Instruction("input", dtype, (), at) for at, dtype in enumerate(inputs)]
    known: dict[Any, int] = {}  # What has been computed once is not computed again.

    def append(program: Program, given: Sequence[int]) -> int:
        positions = list(given)
        for op, dtype, args, value in program.instructions[len(given) :]:
            args = tuple(positions[arg] for arg in args)
            if op == "cast" and instructions[args[0]].dtype is dtype:
                positions.append(args[0])
                continue
            if (key := (op, dtype, args, repr(value))) not in known:
                known[key] = len(instructions)
                instructions.append(Instruction(op, dtype, args, value))
            positions.append(known[key])
        return positions[-1]

    fed = append(inner, inner_inputs)
    result = append(outer, [fed if at is None else at for at in outer_inputs])
    if result < max(len(instructions) - 1, len(inputs)):  # The result has to come last.
        instructions.append(Instruction("cast", outer.dtype, (result,), None))
    return Program("fused", inputs, tuple(instructions), outer.natural_dtype)
