"""Pass 1: do not compute what nobody reads, what has been computed before, or what is the same in every replay.

No rule here rewrites arithmetic. `x * 0` is not 0 and `x - x` is not 0 when x is infinite.
"""

from __future__ import annotations

from typing import Any

from tinygrad_edu_kernels.table import replaceable

from ...core.array import allocate, lasting, wrap
from ...core.dispatch import backends
from ...core.dtypes import uint8
from ..ir import SMALL, Buffer, Kernel, Step, Value, View, spelled
from .programs import is_copy

LARGEST_CONSTANT = 2**16  # Bytes. A constant is kept for good, so a large one is better made when it is needed.


@replaceable
def drop_dead(step: Step) -> Step:
    needed, kept = set(step.kept), []
    for kernel in reversed(step.kernels):
        if kernel.out is None or kernel.out.value in needed or kernel.out.value.buffer.kind == "state":
            kept.append(kernel)
            needed.update(kernel.reads)
    return Step(kept[::-1], step.results)


def simplify(step: Step) -> Step:
    step = drop_dead(step)
    same: dict[Value, Value] = {}  # For each value that is not computed, one that holds the same bytes.
    seen: dict[Any, Value | None] = {}
    kernels = []
    for kernel in step.kernels:
        kernel = kernel.reading(lambda value: same.get(value, value))
        out = kernel.out
        if out is None:
            if (key := _work_of(kernel)) not in seen and not _always_holds(kernel):
                seen[key] = None
                kernels.append(kernel)
        elif not kernel.is_plain or out.value in step.replaced_at:
            kernels.append(kernel)
        elif (source := _copied(kernel)) and source not in step.replaced_at and not _must_move(source, out, step):
            same[out.value] = source
        elif earlier := seen.get(key := _work_of(kernel)):
            same[out.value] = earlier
        elif _is_constant(kernel) and out.value.buffer.nbytes <= LARGEST_CONSTANT:
            same[out.value] = seen[key] = _evaluate(kernel, out)
        else:
            seen[key] = out.value
            kernels.append(kernel)
    return drop_dead(Step(kernels, [view._replace(value=same.get(view.value, view.value)) for view in step.results]))


def _work_of(kernel: Kernel) -> Any:
    """Equal for kernels that compute the same. What backward computes again, to save memory, is left to do so."""
    small = kernel.out is None or kernel.out.value.buffer.nbytes <= SMALL
    args = kernel.args if kernel.out else kernel.args[:1]
    return kernel.primitive, kernel.out and kernel.out[1:], tuple(map(spelled, args)), small or kernel.stretch


def _copied(kernel: Kernel) -> Value | None:
    """The value of which it makes a copy, byte for byte."""
    if kernel.is_map and is_copy(kernel.args[0]) and kernel.views and kernel.out:
        (source,) = kernel.views
        if source.is_whole and source.layout == kernel.out.layout:
            return source.value
    return None


def _must_move(source: Value, out: View, step: Step) -> bool:
    """A result must not lie where the user can write."""
    return out.value in step.kept and source.buffer.kind == "state"


def _is_constant(kernel: Kernel) -> bool:
    """One that reads no tensor at all does not count: fusion does better with it."""
    is_ours = kernel.primitive != "own_kernel"
    return is_ours and bool(kernel.views) and all(value.buffer.kind == "constant" for value in kernel.reads)


def _always_holds(check: Kernel) -> bool:
    (value, layout, dtype), error = check.args
    return _is_constant(check) and backends[check.device].holds(wrap(value.buffer.storage, layout, dtype), error)


def _evaluate(kernel: Kernel, out: View) -> Value:
    buffer = out.value.buffer
    with lasting():
        storage = allocate((buffer.nbytes,), uint8, buffer.device)._storage
        args = [wrap(x.value.buffer.storage, *x[1:]) if isinstance(x, View) else x for x in kernel.args]  # type: ignore[arg-type]
        getattr(backends[buffer.device], kernel.primitive)(wrap(storage, *out[1:]), *args)
    return Value(Buffer("constant", buffer.nbytes, buffer.device, storage))
