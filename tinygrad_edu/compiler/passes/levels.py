"""The end of pass 4, on a GPU: put the same work on different parameters side by side, for one launch to do it all."""

from __future__ import annotations

from .. import target
from ..ir import Step
from .schedule import _waits


def level_updates(step: Step) -> Step:
    """What follows backward goes last, sorted by how much has to come before it. The gradients are kept in any case."""
    kernels = step.kernels
    last = max((kernel.stretch for kernel in kernels if kernel.origin.phase == "backward"), default=-1)
    updates = [kernel.out for kernel in kernels if kernel.origin.phase == "optimizer" and kernel.out]
    if not (updates and target.replaying_backend(updates[0].value.buffer.device).batches):
        return step
    levels: list[int] = []
    for kernel, waits in zip(kernels, _waits(step)):
        level = max((levels[before] for before in waits), default=0)
        levels.append(level + (level > 0 or kernel.stretch > last))
    return Step([kernels[at] for at in sorted(range(len(kernels)), key=levels.__getitem__)], step.results)
