"""Runs one batch at a time through compiled plans. On a GPU, several lanes overlap their copies with compute."""

from __future__ import annotations

import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.table import replaceable

from .. import ops
from .._tensor import Tensor
from ..autograd.modes import no_grad
from ..core import dtypes, tf32
from ..core.device import Device
from ..core.dispatch import backends
from ..nn.loading import loads
from ..records.timeline import Span
from .mixing import how_rows_mix
from .plans import Captured, Plan

MOST_PLANS = 32  # Each has its own arena. The one that has gone unused for longest makes room.
MOST_PROBES = 16  # Rows of a batch that are compared with their answers alone.


@replaceable
def padded_size(count: int, most: int) -> int:
    """A plan serves one batch size. Rounding up to a power of two keeps the plans few, and wastes under half."""
    return min(1 << (count - 1).bit_length(), most)


class Lane:
    """For the CPU, and for any device with no streams."""

    def __init__(self, name: str, model: Callable[..., Any], device: Device, launching: threading.Lock) -> None:
        self.name, self._model, self._device, self._launching = name, model, device, launching
        self._plans: OrderedDict[Any, Plan | None] = OrderedDict()  # None if such requests have to run one at a time.
        self._loads_seen = loads.begun

    def _stream(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def _plan(self, padded: NDArray[Any]) -> Plan | None:
        if (key := (padded.shape, padded.dtype)) not in self._plans:
            with self._launching:
                self._plans[key] = Plan(self._model, ops.tensor(padded, device=self._device))
            if len(self._plans) > MOST_PLANS:
                self._plans.popitem(last=False)
        self._plans.move_to_end(key)
        return self._plans[key]

    def _wait_for_weights(self) -> None:
        """Here a copy is done when its call returns."""

    def _after_the_loads(self) -> int:
        """Waits for a `load_state_dict` that is under way, and gives the number of them so far."""
        with loads.lock:
            if self._loads_seen != loads.begun:
                self._wait_for_weights()
                self._loads_seen = loads.begun
            return self._loads_seen

    def answer(self, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        """As `run`, but never from a mix of old and new weights. Only a batch that met a load holds up the next one."""
        before = self._after_the_loads()
        done = self.run(padded, count)
        if loads.begun == before:
            return done
        with loads.lock:
            self._after_the_loads()
            return self.run(padded, count)

    @no_grad()
    def run(self, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        """The results for the first `count` rows: for each, what the model answers to that row alone."""
        with self._stream():
            if plan := self._plan(padded):
                done = self._through(plan, padded, count)
                if len(padded) == 1 or not plan.unchecked or self._check(plan, plan.unchecked, padded):
                    return done
        alone = [self.run(padded[at : at + 1], 1) for at in range(count)]
        return np.concatenate([results for results, _ in alone]), [span for _, spans in alone for span in spans]

    def _check(self, plan: Plan, captured: Captured, padded: NDArray[Any]) -> bool:
        """Whether requests can share a batch. If not, the plan is given up."""
        with loads.lock:  # Answers can be compared only if they come from the same weights.
            self._after_the_loads()
            reason = how_rows_mix(*captured) or self._how_the_place_matters(plan, captured, padded)
        if not reason:
            plan.unchecked = None
            return True
        self._plans[padded.shape, padded.dtype] = None
        warnings.warn(
            f"The Pipeline runs this model on one request at a time, which is slower, because {reason}. Requests are "
            "stacked along dimension 0, so a layer for sequences needs batch_first=True. If the model is as you "
            "meant it, pass max_batch=1.",
            stacklevel=1,
        )
        return False

    def _how_the_place_matters(self, plan: Plan, captured: Captured, padded: NDArray[Any]) -> str | None:
        """In `x + positions[: len(x)]` no rows meet, and yet an answer depends on how many came before. So try it."""
        if any(kernel.primitive == "random_bits" for kernel in captured.kernels):
            return "it draws random numbers, so its answers in a batch cannot be checked against those alone"
        tolerance = _rounding(captured) ** 0.5

        def differs(rows: NDArray[Any]) -> bool:
            places = np.linspace(0, len(rows) - 1, min(len(rows), MOST_PROBES)).astype(int)
            together = self._through(plan, rows, len(rows))[0][places].astype(complex)
            alone = np.concatenate([self.run(rows[at : at + 1], 1)[0] for at in places]).astype(complex)
            allowed = tolerance * np.abs(alone[np.isfinite(alone)]).max(initial=0)
            return together.shape != alone.shape or not np.allclose(together, alone, 0, allowed, equal_nan=True)

        found = differs(padded)
        with suppress(IndexError, RuntimeError, ValueError):  # The model may refuse what was made up.
            found = found or differs(_made_up(padded))
        return "an answer depends on its place in the batch, or on the size of that" if found else None

    def _through(self, plan: Plan, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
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

    def _wait_for_weights(self) -> None:
        self._cuda.Stream.null.synchronize()  # Waiting for the whole device would break another lane's capture.

    def _host(self, x: Tensor) -> NDArray[Any]:
        memory = self._cuda.alloc_pinned_memory(max(x.nbytes, 1))
        return np.frombuffer(memory, x.dtype.numpy, x.numel()).reshape(x.shape)

    def _stream(self) -> AbstractContextManager[Any]:
        return self._own

    def _through(self, plan: Plan, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        host_inputs, host_outputs = plan.pinned = plan.pinned or (self._host(plan.inputs), self._host(plan.outputs))
        host_inputs[...] = padded
        (source, target), stream, events = _pointers(plan), self._own, self._events
        with self._launching:  # Only to queue the work. The waiting happens outside.
            events[0].record(stream)
            source.copy_from_host_async(host_inputs.ctypes.data, plan.inputs.nbytes, stream)
            events[1].record(stream)
            plan.run()
            events[2].record(stream)
            target.copy_to_host_async(host_outputs.ctypes.data, plan.outputs.nbytes, stream)
            events[3].record(stream)
        events[3].synchronize()
        ended = perf_counter()
        times = [ended - self._cuda.get_elapsed_time(event, events[3]) / 1000 for event in events]
        stages = ("in", "transfer"), (f"batch of {count}", "compute"), ("out", "transfer")
        spans = [Span(self.name, *stage, start, end) for stage, start, end in zip(stages, times, times[1:])]
        return host_outputs[:count].copy(), spans


def _rounding(captured: Captured) -> float:
    """The coarsest in the model. Another size of batch may take kernels that add in another order."""
    if not captured.answers.dtype.is_differentiable:
        return 0
    used = {kernel.out.dtype for kernel in captured.kernels if kernel.out and kernel.out.dtype.is_differentiable}
    used |= {captured.answers.dtype, *([] if tf32.setting.precision == "highest" else [dtypes.float16])}
    return max(float(dtypes.finfo(dtype.to_real()).eps) for dtype in used)


def _made_up(rows: NDArray[Any]) -> NDArray[Any]:
    """Requests of the same kind that all differ, since real ones may be all zeros."""
    random = np.random.default_rng(0)
    if rows.dtype.kind in "biu":
        low, high = int(rows.min(initial=0)), int(rows.max(initial=1))
        return random.integers(low, high, rows.shape, endpoint=True).astype(rows.dtype)
    return random.random(rows.shape, np.float32).astype(rows.dtype)


def _pointers(plan: Plan) -> list[Any]:
    return [x._storage.buffer.data for x in (plan.inputs, plan.outputs)]
