"""The passes in their order."""

from __future__ import annotations

from typing import NamedTuple

from ...core.device import Device
from .. import target
from ..ir import Step
from .fuse import fuse, fuse_epilogues
from .joins import convert_pieces
from .layouts import choose_layouts
from .levels import level_updates
from .place import place
from .recompute import recompute
from .schedule import schedule
from .simplify import drop_dead, simplify


class Options(NamedTuple):
    simplify: bool = True
    fuse: bool = True
    recompute: bool = False
    schedule: bool = True
    reuse: bool = True
    device: str | None = None


def run_passes(step: Step, options: Options, home: Device) -> dict[str, Step]:
    """The step after each pass. One that is switched off leaves it as it was."""
    stages = {"capture": step}
    if options.simplify:
        step = convert_pieces(simplify(step))
        step = simplify(choose_layouts(step)) if target.replaying_backend(home).likes_channels_last else step
    stages["simplify"] = step
    fused = fuse(fuse(step)) if options.fuse else step  # Merging a cast into a kernel can make that worth merging too.
    stages["fuse"] = step = fuse_epilogues(fused) if options.fuse else fused
    if options.recompute:
        step = drop_dead(recompute(fused))  # An epilogue would hide what is cheap inside a matmul, which is not.
        step = fuse_epilogues(fuse(step)) if options.fuse else step
    stages["recompute"] = step
    stages["place"] = step = place(step, home, options.device) if options.device else step
    stages["schedule"] = level_updates(schedule(step)) if options.schedule else step
    for each in stages.values():
        each.check()
    return stages
