"""On request: run kernels on another device than their tensors are on, with a kernel of its own for each transfer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...core.device import CPU, Device
from ...core.dtypes import DType
from ...core.layout import packed
from ...hardware import advice
from ..ir import Buffer, Kernel, Step, Value, View
from . import costs

_EVERY_BACKEND_HAS = ("fused", "matmul", "gather", "scatter", "scan", "argsort", "random_bits", "require")


def _can_run(kernel: Kernel, backend: Any) -> bool:
    has = kernel.primitive in _EVERY_BACKEND_HAS or (kernel.primitive == "matmul_views" and backend.multiplies_views)
    used = [view.dtype for view in (kernel.out, *kernel.views) if view]
    used += [step.dtype for arg in kernel.args for step in getattr(arg, "instructions", ()) if step.op != "input"]
    fits = not any(dtype.name in getattr(backend, "lacks", ()) for dtype in used)
    return has and fits and (kernel.primitive == "fused" or not any(dtype.is_narrow for dtype in used))


def place(step: Step, home: Device, wanted: str) -> Step:
    """`wanted` is "auto", or the device that is to run all that it can."""
    away = Device(wanted) if wanted != "auto" else advice.gpu() if home is CPU else CPU
    if away is None or away is home:
        return step
    free = [_can_run(kernel, advice.backend_of(away)) for kernel in step.kernels]
    if wanted != "auto":
        return _with_transfers(step, away, {at for at, can in enumerate(free) if can})
    known = {device: advice.profile_of(device) for device in (home, away)}
    return _with_transfers(step, away, costs.cheapest(step, home, away, known, free))


def _with_transfers(step: Step, away: Device, going: set[int]) -> Step:
    """The step's own values are those at home. Each gets a twin on the other device when that needs one."""
    kernels: list[Kernel] = []
    twins: dict[Value, Value] = {}
    missing: dict[Value, Kernel] = {}  # Those that only their twin holds so far, with the kernel that wrote it.
    at_home: dict[Buffer, Value] = {}  # What each buffer last held.
    dtypes: dict[Value, DType] = {v.value: v.dtype for k in step.kernels for v in (*k.views, k.out) if v}

    def transfer(source: Value, target: Value, cause: Kernel, replaces: Value | None) -> None:
        dtype = dtypes[source if source in dtypes else target]
        whole = packed((source.buffer.nbytes // dtype.itemsize,))
        out, args = View(target, whole, dtype), (View(source, whole, dtype),)
        kernels.append(Kernel("transfer", out, args, whole.shape, cause.origin, cause.modules, cause.stretch, replaces))

    def bring_home(value: Value) -> None:
        if writer := missing.pop(value, None):
            transfer(
                twins[value], value, writer, writer.replaces if value.buffer.storage else at_home.get(value.buffer)
            )
            at_home[value.buffer] = value

    for at, kernel in enumerate(step.kernels):
        for value in kernel.reads:
            if value.buffer.kind == "input" and value not in missing:
                at_home.setdefault(value.buffer, value)
            if at not in going:
                bring_home(value)
            elif value not in twins:
                twins[value] = Value(Buffer("temporary", value.buffer.nbytes, away))
                transfer(value, twins[value], kernel, None)
        if at not in going or kernel.out is None:
            kernels.append(kernel.reading(twins.__getitem__) if at in going else kernel)
            at_home |= {kernel.out.value.buffer: kernel.out.value} if kernel.out else {}
            continue
        value, old = kernel.out.value, twins[kernel.replaces] if kernel.partial and kernel.replaces else None
        twins[value] = Value(old.buffer if old else Buffer("temporary", value.buffer.nbytes, away))
        moved = replace(kernel, parts=()).reading(twins.__getitem__)
        parts = tuple(_over_there(part, twins) for part in kernel.parts)
        kernels.append(replace(moved, out=kernel.out._replace(value=twins[value]), replaces=old, parts=parts))
        missing[value] = kernel
        if value.buffer.kind == "state" or value in step.kept:
            bring_home(value)
    return Step(kernels, step.results)


def _over_there(part: Kernel, twins: dict[Value, Value]) -> Kernel:
    return part.reading(lambda value: twins.get(value, value))
