"""Runs one batch at a time through compiled plans. On a GPU, several lanes overlap their copies with compute."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import ops
from .._tensor import Tensor
from ..autograd.modes import no_grad
from ..compiler import compile
from ..core.device import Device
from ..core.dispatch import backends
from ..nn import Module
from ..records.timeline import Span

MOST_PLANS = 32  # Each has its own arena.


def padded_size(count: int, most: int) -> int:
    """A plan serves one batch size. Rounding up to a power of two keeps the plans few, and wastes under half."""
    return min(1 << (count - 1).bit_length(), most)


def check_mode(model: Callable[..., Any]) -> None:
    if isinstance(model, Module) and any(module.training for module in model.modules()):
        raise ValueError("Call model.eval() first. In training mode, one request would change another's answer.")


class _Plan:
    """The model between two tensors that stay where they are, so that a replay copies and allocates nothing."""

    def __init__(self, model: Callable[..., Any], inputs: Tensor, host: Callable[[Tensor], NDArray[Any]]) -> None:
        check_mode(model)
        example = model(inputs)
        if not isinstance(example, Tensor) or example.shape[:1] != inputs.shape[:1]:
            found = f"shape {tuple(example.shape)}" if isinstance(example, Tensor) else f"a {type(example).__name__}"
            raise TypeError(f"For {len(inputs)} requests the model must return a tensor of as many rows, not {found}.")
        outputs = example.contiguous().clone()

        def forward() -> None:
            check_mode(model)  # These checks cost a replay nothing: a change to the model leads to a new capture.
            answers = model(inputs)
            if (answers.shape, answers.dtype) != (outputs.shape, outputs.dtype):
                raise RuntimeError("The model's answers have changed their shape or dtype. Make a new Pipeline.")
            outputs.copy_(answers)

        self.run = compile(forward)
        self.run(), self.run()
        self.inputs, self.outputs = inputs, outputs
        self.host_inputs, self.host_outputs = host(inputs), host(outputs)


class Lane:
    """For the CPU, and for any device with no streams."""

    def __init__(self, name: str, model: Callable[..., Any], device: Device, launching: threading.Lock) -> None:
        self.name, self._model, self._device, self._launching = name, model, device, launching
        self._plans: dict[Any, _Plan] = {}

    def _host(self, x: Tensor) -> NDArray[Any]:
        return x.numpy(force=True)

    def _stream(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def _plan(self, padded: NDArray[Any]) -> _Plan:
        if (key := (padded.shape, padded.dtype)) not in self._plans:
            plan = _Plan(self._model, ops.tensor(padded, device=self._device), self._host)
            self._plans = {**dict(list(self._plans.items())[1 - MOST_PLANS :]), key: plan}
        return self._plans[key]

    @no_grad()
    def run(self, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        """The results for the first `count` rows."""
        with self._stream():
            with self._launching:
                plan = self._plan(padded)
            return self._through(plan, padded, count)

    def _through(self, plan: _Plan, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        started, backend = perf_counter(), backends[self._device]
        backend.upload(plan.inputs, padded)
        plan.run()
        results = np.array(backend.download(plan.outputs)[:count])
        return results, [Span(self.name, f"batch of {count}", "compute", started, perf_counter())]


class StreamLane(Lane):
    """The GPU copies from pinned memory by itself, while it computes for another stream."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._backend = backends[self._device]
        self._cuda = self._backend.library.cuda
        self._own = self._cuda.Stream(non_blocking=True)
        self._events = [self._cuda.Event() for _ in range(4)]
        self._cuda.runtime.deviceSynchronize()  # The weights may still be on their way, on another stream.

    def _host(self, x: Tensor) -> NDArray[Any]:
        memory = self._cuda.alloc_pinned_memory(max(x.nbytes, 1))
        return np.frombuffer(memory, x.dtype.numpy, x.numel()).reshape(x.shape)

    def _stream(self) -> AbstractContextManager[Any]:
        return self._own

    def _through(self, plan: _Plan, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        plan.host_inputs[...] = padded
        (source, target), stream, events = _pointers(plan), self._own, self._events
        with self._launching:  # Only to queue the work. The waiting happens outside.
            events[0].record(stream)
            source.copy_from_host_async(plan.host_inputs.ctypes.data, plan.inputs.nbytes, stream)
            events[1].record(stream)
            plan.run()
            events[2].record(stream)
            target.copy_to_host_async(plan.host_outputs.ctypes.data, plan.outputs.nbytes, stream)
            events[3].record(stream)
        events[3].synchronize()
        ended = perf_counter()
        times = [ended - self._cuda.get_elapsed_time(event, events[3]) / 1000 for event in events]
        stages = ("in", "transfer"), (f"batch of {count}", "compute"), ("out", "transfer")
        spans = [Span(self.name, *stage, start, end) for stage, start, end in zip(stages, times, times[1:])]
        return plan.host_outputs[:count].copy(), spans


def _pointers(plan: _Plan) -> list[Any]:
    return [x._storage.buffer.data for x in (plan.inputs, plan.outputs)]
