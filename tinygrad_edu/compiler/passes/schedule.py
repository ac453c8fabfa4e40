"""Pass 4: of all the orders in which the kernels could run, choose one that keeps little memory alive."""

from __future__ import annotations

import heapq
from collections import defaultdict

from ..ir import Buffer, Kernel, Step
from .plan import most_alive


def _waits(step: Step) -> list[set[int]]:
    """For each kernel, those that have to run before it."""
    readers, check = step.readers(), None
    writers = {kernel.out.value: at for at, kernel in enumerate(step.kernels) if kernel.out}
    waits = []
    for at, kernel in enumerate(step.kernels):
        before = {writers[value] for value in (*kernel.reads, kernel.replaces) if value in writers}
        before |= readers[kernel.replaces] - {at} if kernel.replaces else set()
        # After a check that fails, nothing may follow a stray index, or change what the user can see.
        # Calls keep their order too, since other processes count on it.
        unsafe = kernel.primitive in ("gather", "scatter") or not kernel.out or kernel.out.value.buffer.kind == "state"
        waits.append(before | {check} if unsafe and check is not None else before)
        check = at if kernel.primitive in ("require", "call") else check
    return waits


def _early_checks(step: Step, waits: list[set[int]]) -> set[int]:
    """The checks on inputs alone, and what leads up to them. Python has to wait for each, so they go together."""
    light: set[int] = set()
    for at, kernel in enumerate(step.kernels):
        if kernel.primitive in ("fused", "require") and waits[at] <= light:
            light.add(at)
    early = {at for at in light if step.kernels[at].out is None}
    for at in sorted(light, reverse=True):
        early |= waits[at] if at in early else set()
    return early


def _buffers(kernel: Kernel) -> set[Buffer]:
    values = [*kernel.reads, kernel.out.value] if kernel.out else kernel.reads
    return {value.buffer for value in values if value.buffer.in_arena}


def schedule(step: Step) -> Step:
    """Runs a kernel as soon as that frees as much as it takes, and otherwise keeps to the order of the program."""
    kernels, waits = step.kernels, _waits(step)
    early, kept = _early_checks(step, waits), {value.buffer for value in step.kept}
    touched = list(map(_buffers, kernels))
    users: dict[Buffer, set[int]] = defaultdict(set)  # That have yet to run.
    followers: list[list[int]] = [[] for _ in kernels]
    for at in range(len(kernels)):
        for buffer in touched[at]:
            users[buffer].add(at)
        for before in waits[at]:
            followers[before].append(at)

    def urgency(at: int) -> tuple[int, int]:
        out = kernels[at].out
        if at in early:
            return -2 if out else -1, at
        takes = out.value.buffer.nbytes if out and out.value.buffer.in_arena and not kernels[at].replaces else 0
        frees = sum(buffer.nbytes for buffer in touched[at] if len(users[buffer]) == 1 and buffer not in kept)
        return int(takes > frees or kernels[at].needs_python), at

    ready = sorted(urgency(at) for at in range(len(kernels)) if not waits[at])
    order: dict[int, Kernel] = {}
    while ready:
        _, at = heapq.heappop(ready)
        if at in order:
            continue
        order[at] = kernels[at]
        changed = list(followers[at])
        for follower in followers[at]:
            waits[follower].remove(at)
        for buffer in touched[at]:
            users[buffer].remove(at)
            changed += users[buffer] if len(users[buffer]) == 1 else ()
        for other in changed:
            if not waits[other]:
                heapq.heappush(ready, urgency(other))
    chosen = Step(list(order.values()), step.results)
    return chosen if most_alive(chosen) <= 1.01 * most_alive(step) else step  # Greed does not always win.
