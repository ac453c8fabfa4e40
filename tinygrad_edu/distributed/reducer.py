"""Averages gradients across the ranks, a bucket at a time, while backward is still making the rest."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from tinygrad_edu_kernels.table import replaceable

from .. import ops
from .._tensor import Tensor
from ..autograd.modes import no_grad
from ..core import dtypes
from ..core.tracing import tracing
from ..nn import Module
from ..records import plugged
from ..records.text import bytes_text
from ..records.timeline import Span, Timeline
from .collectives import ReduceOp, all_gather_object, broadcast, start_all_reduce, start_broadcast
from .world import world


@replaceable
def fill_buckets(sizes: Sequence[int], limit: int) -> list[list[int]]:
    """Groups parameters by their positions, from the last to the first: the order in which backward reaches them."""
    buckets: list[list[int]] = []
    filled = limit
    for position in reversed(range(len(sizes))):
        if filled >= limit:
            buckets.append([])
            filled = 0
        buckets[-1].append(position)
        filled += sizes[position]
    return buckets


@replaceable
def contribution(grad: Tensor, samples: int) -> Tensor:
    """What a rank sends. Summed over the ranks and divided by all their samples, it is the joined batch's gradient."""
    return grad * samples if samples else ops.zeros_like(grad)  # The mean loss of no samples is NaN.


class _Bucket:
    """One flat tensor: each gradient times this rank's number of samples, then that number, then who had a gradient."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        ends = list(accumulate(parameter.numel() for parameter in parameters))
        dtype = dtypes.float64 if any(each.dtype is dtypes.float64 for each in parameters) else dtypes.float32
        self.flat = ops.zeros(ends[-1] + 1 + len(parameters), dtype=dtype, device=parameters[0].device)
        self.places = [self.flat[end - each.numel() : end].view(each.shape) for each, end in zip(parameters, ends)]
        self.samples, self.used = self.flat[ends[-1]], self.flat[ends[-1] + 1 :]
        self.work: Any = None
        self.started = self.ended = 0.0

    def fill(self, samples: int) -> None:
        self.samples.fill_(samples)
        self.used.copy_(ops.tensor([each.grad is not None for each in self.parameters], device=self.flat.device))
        for parameter, place in zip(self.parameters, self.places):
            place.copy_(ops.zeros_like(place) if parameter.grad is None else contribution(parameter.grad, samples))

    def empty(self, used: Sequence[float]) -> None:
        for parameter, place, count in zip(self.parameters, self.places, used):
            if count:
                parameter.grad = (place / self.samples).to(parameter.dtype)


class Reducer:
    def __init__(self, model: Module, bucket_bytes: int, sync_buffers: bool = True, allow_unused: bool = False) -> None:
        self._names = {parameter: name for name, parameter in model.named_parameters() if parameter.requires_grad}
        self._model, self._sync_buffers, self._allow_unused = model, sync_buffers, allow_unused
        parameters = list(self._names)
        if not parameters or any(each.is_complex() or each.device is not parameters[0].device for each in parameters):
            raise ValueError("Data-parallel training needs real parameters that require a gradient, on one device.")
        self._make_alike(model)
        groups = fill_buckets([parameter.nbytes for parameter in parameters], bucket_bytes)
        self._buckets = [_Bucket([parameters[position] for position in group]) for group in groups]
        self.handles = [parameter._after_accumulating(self._arrived) for parameter in parameters]
        self._samples: int | None = None  # None while gradients are not to be shared.
        self._ready: set[Tensor] = set()
        self._sent = 0  # Buckets.
        self._began = self._computed = 0.0

    def _make_alike(self, model: Module) -> None:
        tensors = [*model.parameters(), *model.buffers()]
        shapes: list[Any] = [None] * world().size
        all_gather_object(shapes, [(tuple(x.shape), x.dtype, x.requires_grad) for x in tensors])
        if (odd := next((rank for rank, each in enumerate(shapes) if each != shapes[0]), None)) is not None:
            raise ValueError(f"The model on rank {odd} has other parameters than on rank 0. Build the same on each.")
        for x in tensors:
            broadcast(x, 0)

    def expect(self, samples: int | None) -> None:
        """Call it with each forward. This rank's gradient will count `samples` times in the average."""
        begin = partial(self._begin, samples)
        tracing.tape.effect(begin) if tracing.tape else begin()

    def _begin(self, samples: int | None) -> None:
        self._samples, self._sent, self._began = samples, 0, time.perf_counter()
        self._ready.clear()

    def _arrived(self, parameter: Tensor) -> Callable[[], None] | None:
        if self._samples is None:
            return None
        self._ready.add(parameter)
        # Every rank must start its collectives in one order, whichever bucket fills first.
        while self._sent < len(self._buckets) and self._ready.issuperset(self._buckets[self._sent].parameters):
            self._send_next()
        if not tracing.tape:
            self._poll()
        return self._finish

    @no_grad()
    def _send_next(self) -> None:
        bucket = self._buckets[self._sent]
        bucket.fill(self._samples or 0)
        _on_host(self._start, bucket.flat, self._sent)
        self._sent += 1

    def _start(self, number: int) -> None:
        bucket = self._buckets[number]
        bucket.started, bucket.ended = time.perf_counter(), 0.0
        bucket.work = start_all_reduce(bucket.flat, ReduceOp.SUM)
        self._poll()

    def _poll(self) -> None:
        for bucket in self._buckets:
            if bucket.work and bucket.work.is_completed():
                bucket.work, bucket.ended = None, time.perf_counter()

    def _wait(self, number: int) -> None:
        if number == 0:
            self._computed = time.perf_counter()
        if work := self._buckets[number].work:
            work.wait()
        self._poll()

    @no_grad()
    def _finish(self) -> None:
        """Backward has ended."""
        if not self._allow_unused and (unused := [name for x, name in self._names.items() if x not in self._ready]):
            raise RuntimeError(
                f"`{unused[0]}` got no gradient on rank {world().rank}, and the other ranks may be waiting for it. "
                "If that is meant, pass find_unused_parameters=True. If not, te.why_no_grad says why."
            )
        while self._sent < len(self._buckets):
            self._send_next()
        for number, bucket in enumerate(self._buckets):
            _on_host(self._wait, bucket.flat, number)
            bucket.empty(bucket.used.tolist() if self._allow_unused else [1] * len(bucket.parameters))
        for buffer in self._model.buffers() if self._sync_buffers else ():
            _on_host(_take_from_rank_0, buffer, buffer)
        self._ready.clear()
        self._sent = 0

    def timeline(self) -> Timeline:
        """Of the last step on this rank."""
        buckets, spans = self._buckets, []
        if all(bucket.ended > self._began for bucket in buckets):
            spans += [Span("compute", "forward and backward", "compute", self._began, self._computed)]
            spans += [Span("compute", "waiting", "wait", self._computed, max(self._computed, buckets[-1].ended))]
            for number, bucket in enumerate(buckets):
                name = f"all-reduce of {bytes_text(bucket.flat.nbytes)}"
                spans.append(Span(f"bucket {number}", name, "transfer", bucket.started, bucket.ended))
        return Timeline(f"Rank {world().rank} of {world().size}", tuple(spans), plugged.caption())


def _take_from_rank_0(buffer: Tensor) -> None:
    start_broadcast(buffer, 0).wait()


def _on_host(action: Callable[..., Any], changed: Tensor, *args: Any) -> None:
    """Runs `action(*args)`, which changes a tensor in place. In a compiled step it waits its turn among the kernels.

    Two steps share a plan only if their actions are equal, so it must not be a new lambda each time.
    """
    if tape := tracing.tape:
        tape.later(changed, action, *args)
    else:
        action(*args)
