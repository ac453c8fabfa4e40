"""Pass 3, on request: do not keep for backward what it can cheaply compute again from what it keeps anyway."""

from __future__ import annotations

from dataclasses import replace

from ..ir import SMALL, Buffer, Kernel, Step, Value


def recompute(step: Step) -> Step:
    first_use: dict[Value, int] = {}  # In backward.
    for at, kernel in enumerate(step.kernels):
        for value in kernel.reads if kernel.origin.phase == "backward" else ():
            first_use.setdefault(value, at)
    last_use = max(first_use.values(), default=0)

    cheap: dict[Value, Kernel] = {}  # What could be made again, and how.
    for kernel in step.kernels:
        if kernel.origin.phase != "forward" or not (kernel.out and kernel.is_plain):
            continue
        value = kernel.out.value
        if (kernel.is_map or kernel.primitive == "random_bits") and value not in step.replaced_at:
            extra = [x for x in kernel.reads if x.buffer.in_arena and x not in first_use and x not in cheap]
            lasts = all(step.replaced_at.get(x, last_use + 1) > last_use for x in kernel.reads)
            if lasts and value.buffer.nbytes > max(SMALL, 2 * sum(x.buffer.nbytes for x in extra)):
                cheap[value] = kernel

    kernels: list[Kernel] = []
    again: dict[Value, Value] = {}

    def remade(value: Value, reader: Kernel) -> Value:
        if value in cheap and value not in again and value not in step.kept:
            kernel = cheap[value].reading(lambda operand: remade(operand, reader))
            assert kernel.out
            again[value] = Value(Buffer("temporary", value.buffer.nbytes, value.buffer.device))
            origin = kernel.origin._replace(op=f"{kernel.origin.op}, again")
            out = kernel.out._replace(value=again[value])
            kernels.append(replace(kernel, out=out, origin=origin, stretch=reader.stretch))
        return again.get(value, value)

    for kernel in step.kernels:
        if kernel.origin.phase == "backward":
            made = {value: remade(value, kernel) for value in kernel.reads}
            kernel = kernel.reading(lambda value, made=made: made.get(value, value))  # type: ignore[misc]
        kernels.append(kernel)
    return Step(kernels, step.results)
