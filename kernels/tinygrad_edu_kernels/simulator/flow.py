"""Cuts a function into stretches with no branch inside, and ranks them so that threads that part meet again.

The simulator always runs the threads whose stretch has the lowest rank. Every stretch ranks after all that lead to
it, and what follows a loop ranks after the whole loop. So threads wait where their paths join, as a warp's do.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .ptx import Function, Instruction


class Stretch(NamedTuple):
    body: list[Instruction]
    end: Instruction | None  # A branch, return or barrier, if that is what ends it.
    exits: list[int]  # The ranks that a branch can jump to, and last the rank that follows if it does not.


def is_barrier(instruction: Instruction) -> bool:
    return instruction.op in ("bar", "barrier") and "warp" not in instruction.modifiers


def _ends_stretch(instruction: Instruction) -> bool:
    return instruction.op in ("bra", "brx", "ret", "exit") or is_barrier(instruction)


def _cut(function: Function) -> dict[int, Stretch]:
    """Stretches by where they start. A return jumps to an empty one at the very end."""
    code, last = function.instructions, len(function.instructions)
    starts = sorted({0, last, *function.labels.values(), *(at + 1 for at in range(last) if _ends_stretch(code[at]))})
    stretches = {last: Stretch([], None, [])}
    for start, stop in zip(starts, starts[1:]):
        *body, end = code[start:stop]
        if not _ends_stretch(end):
            stretches[start] = Stretch([*body, end], None, [stop])
        elif is_barrier(end):
            stretches[start] = Stretch(body, end, [stop])
        else:
            labels = function.jump_tables[end.operands[1]] if end.op == "brx" else end.operands
            targets = [function.labels[label] for label in labels] or [last]
            stretches[start] = Stretch(body, end, targets + ([stop] if end.guard else []))
    return stretches


def _forward_order(stretches: dict[int, Stretch]) -> dict[int, int]:
    """Reverse postorder: only the jump that repeats a loop goes backwards in it."""
    finished, seen, path = [], {0}, [0]
    while path:
        if unseen := set(stretches[path[-1]].exits) - seen:
            seen.add(max(unseen))
            path.append(max(unseen))
        else:
            finished.append(path.pop())
    return {start: position for position, start in enumerate(reversed(finished))}


def _loops(stretches: dict[int, Stretch], order: dict[int, int]) -> dict[int, set[int]]:
    """For the head of each loop, the stretches in that loop."""
    sources: dict[int, list[int]] = {start: [] for start in order}
    for start in order:
        for target in stretches[start].exits:
            sources[target].append(start)
    loops = {}
    for head in order:
        if todo := [start for start in sources[head] if order[start] >= order[head]]:
            inside = loops[head] = {head}
            while todo:
                if (start := todo.pop()) not in inside and order[start] > order[head]:
                    inside.add(start)
                    todo += sources[start]
    return loops


def ranked(function: Function) -> list[Stretch]:
    stretches = _cut(function)
    order = _forward_order(stretches)
    loops = _loops(stretches, order)
    keys: dict[int, tuple[float, ...]] = {
        start: (*(order[head] for head in loops if start in loops[head]), order[start]) for start in order
    }
    for start in order:
        exits = stretches[start].exits
        exits[:] = [~target if order[target] <= order[start] else target for target in exits]
    for head in loops:  # Threads gather in an empty stretch, ~head, before they go round again.
        stretches[~head], keys[~head] = Stretch([], None, [head]), (*keys[head][:-1], math.inf)
    ranks = {start: rank for rank, start in enumerate(sorted(keys, key=keys.__getitem__))}
    return [stretches[start]._replace(exits=[ranks[target] for target in stretches[start].exits]) for start in ranks]
