"""A kernel that is ready to run: compiled, parsed, ranked and decoded."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from . import compiler, flow, ptx
from .arithmetic import PREDICATE, U32
from .instructions import Action, Call, Reader, decode, reader


class Stage(NamedTuple):
    """A decoded stretch."""

    actions: list[Action | Call]
    end: ptx.Instruction | None
    exits: list[int]
    barrier: Action | None  # What is left to do once all have arrived.
    condition: Reader | None
    case: Reader | None  # Picks among the exits, for a `switch`.
    line: int  # Its last.


class Program(NamedTuple):
    module: ptx.Module
    stages: dict[str, list[Stage]]  # For the kernel, and each function that it can reach.
    variables: list[ptx.Variable]  # Those that they use.


def _stage(stretch: flow.Stretch, function: ptx.Function) -> Stage:
    body, end, exits = stretch
    barrier = decode(end._replace(guard=None), function) if end and flow.is_barrier(end) else None
    assert not isinstance(barrier, Call)
    return Stage(
        [decode(instruction, function) for instruction in body],
        end,
        exits,
        barrier,
        reader(end.guard, PREDICATE) if end and end.guard else None,
        reader(end.operands[0], U32) if end and end.op == "brx" else None,
        end.line if end else body[-1].line if body else 0,
    )


@lru_cache(maxsize=128)
def _from_ptx(text: str) -> Program:
    module = ptx.parse(text)
    stages, used, todo = {}, set(), [module.entry]
    while todo:
        function = todo.pop()
        stages[function.name] = [_stage(stretch, function) for stretch in flow.ranked(function)]
        used |= set(re.findall(r"[$\w]+", " ".join(each for line in function.instructions for each in line.operands)))
        todo = [function for name, function in module.functions.items() if name in used and name not in stages]
    return Program(module, stages, [variable for variable in module.variables if variable.name in used])


def load(source: str, name: str) -> Program:
    return _from_ptx(compiler.to_ptx(source, name))
