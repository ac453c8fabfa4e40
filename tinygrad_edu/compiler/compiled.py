"""What `te.compile` returns for a function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from types import MethodType
from typing import Any

from ..autograd.modes import inspectors, observers
from ..core.array import Array
from ..core.tracing import tracing
from ..records import Graph, MemoryLayout
from ..records.text import counted
from . import pictures, target
from .ir import Kernel
from .passes.order import Options
from .runtime.plans import Plans
from .runtime.replay import Replay
from .tracing.frozen import Frozen
from .tracing.shortcuts import Tracer


class CompiledFunction:
    """Call it like the function. Once it has a plan, it can show what it runs."""

    def __init__(self, function: Callable[..., Any], options: Options, frozen: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._plans = Plans(function, options)
        self._traced = functools.partial(_traced, self._plans)
        self._frozen = Frozen(self._plans, self._traced) if frozen else None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledFunction, (self._plans.function, self._plans.options, bool(self._frozen))  # With no plans.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Inside another compiled function, it is part of that. Otherwise something may need to see each op run.
        if tracing.tape or tracing.is_flushing or observers.get() or inspectors.get():
            return self._plans.function(*args, **kwargs)
        return (self._frozen or self._traced)(*args, **kwargs)

    def _shown(self) -> Replay:
        if not self._plans.shown:
            raise RuntimeError(
                f"{self._plans.name} has not been compiled yet. That happens once two calls have run the same kernels: "
                "call it three times with arguments of the same shapes."
            )
        return self._plans.shown

    def graph(self, after: str = "schedule") -> Graph:
        """The kernels after "capture", "simplify", "fuse", "recompute", "place" or, as they run, "schedule"."""
        replay = self._shown()
        if after not in replay.stages:
            raise ValueError(f"There is no pass {after!r}. In their order they are: {', '.join(replay.stages)}.")
        step, runs = replay.stages[after], after == "schedule"
        caption = counted(len(step.kernels), "kernel") + (" in each replay." if runs else f" after {after}.")
        graph = pictures.graph_of(step, replay.names, caption, functools.partial(_source, replay) if runs else None)
        return replace(graph, memory=self.layout()) if runs else graph

    def _graphs(self) -> dict[str, Graph]:
        """After each pass that changed something, and as it runs."""
        stages = list(self._shown().stages.items())
        changed = [name for (name, step), (_, before) in zip(stages[1:-1], stages) if step is not before]
        return {name: self.graph(name) for name in ("capture", *changed, "schedule")}

    def layout(self, title: str = "Planned") -> MemoryLayout:
        """Where each buffer lies in the arena, and when."""
        return pictures.layout_of(self._shown(), title)

    def sources(self) -> list[str]:
        """The code that was generated, each kernel once."""
        replay = self._shown()
        generated = (kernel for kernel in replay.step.kernels if kernel.primitive == "fused" or kernel.parts)
        return list(dict.fromkeys(filter(None, (_source(replay, kernel) for kernel in generated))))

    def __repr__(self) -> str:
        name, replay = self._plans.name, self._plans.shown
        if not replay:
            return f"{name}, to be compiled once two calls agree"
        captured = len(replay.stages["capture"].kernels)
        return f"{name}, compiled from {captured:,} kernels to {len(replay.step.kernels):,}. {self.layout()}"


def _traced(plans: Plans, /, *args: Any, **kwargs: Any) -> Any:
    def call() -> Any:
        result = plans.function(*args, **kwargs)
        for y in result if isinstance(result, (tuple, list)) else [result]:
            if isinstance(y, Array):
                y._storage.is_returned = True
        return result

    tracer = Tracer(plans)
    tracer.arguments = args, kwargs
    return tracer.run(call)


def _source(replay: Replay, kernel: Kernel) -> str:
    if kernel.primitive in ("fused", "matmul", "matmul_views"):
        return target.replaying_backend(kernel.device).source(kernel.primitive, *replay.arguments(kernel))
    return kernel.args[0].source if kernel.primitive == "own_kernel" else ""
