"""Collects single requests into batches, because a model answers many at once almost as soon as one."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from importlib import import_module
from numbers import Real
from time import perf_counter
from typing import Any, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from .._tensor import Tensor
from ..compiler import target
from ..compiler.naming import at_hand
from ..core.device import CPU, Device
from ..core.limits import checked_count
from ..nn import Module
from ..records import plugged
from ..records.timeline import Span, Timeline
from . import lanes
from .batches import Answer, Batch
from .guard import KeptRequest, check_mode
from .lanes import Lane, StreamLane
from .limits import LONGEST_WAIT, MOST_BYTES, MOST_QUEUED, MOST_ROWS, MOST_SHAPES, MOST_STREAMS
from .plans import modules_of

REMEMBERED = 256  # Batches, for the latencies and the timeline.
LONGEST_IDLE = 0.5  # Seconds. Then a thread ends, so that a pipeline which nobody closes can still be collected.


class QueueFull(RuntimeError):
    """The request was refused, and may be made again later."""


@dataclass(frozen=True)
class Stats:
    """Times are in seconds, from `submit` to the answer. They and the throughput are of the latest batches."""

    answered: int
    failed: int
    refused: int
    mean_batch: float
    per_second: float
    p50: float
    p95: float
    p99: float

    def __repr__(self) -> str:
        latencies = ", ".join(f"{name} {getattr(self, name) * 1e3:.3g} ms" for name in ("p50", "p95", "p99"))
        counts = f"{self.answered:,} answered, {self.failed:,} failed, {self.refused:,} refused"
        return f"{counts}; {self.per_second:,.0f} a second in batches of {self.mean_batch:.1f}; {latencies}"


@dataclass(frozen=True)
class Determinism:
    repeatable: bool  # The same batch gave the same bits twice, at every size.
    largest_difference: float  # Between a request's answers alone and among others.


class Pipeline:
    """Takes requests from any thread or event loop. Each is one example, with no batch dimension.

    A batch leaves once it has `max_batch` requests, or its first has waited `max_wait` seconds. At most `max_queue`
    requests wait. Use it as a `with` block, or call `close`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        max_batch: int = 64,
        max_wait: float = 0.002,
        max_queue: int = 4096,
        streams: int = 3,
    ) -> None:
        if not callable(model):
            raise TypeError(f"Pipeline takes a module or a function, not {type(model).__name__}.")
        self._max_batch = checked_count("max_batch", max_batch, most=MOST_ROWS)
        self._max_queue = checked_count("max_queue", max_queue, most=MOST_QUEUED)
        self._streams = checked_count("streams", streams, most=MOST_STREAMS)
        if not isinstance(max_wait, Real) or not 0 <= max_wait <= LONGEST_WAIT:
            raise ValueError(f"max_wait is a number of seconds from 0 to {LONGEST_WAIT:,}, not {max_wait!r}.")
        check_mode(modules_of(model))
        modules = [thing for _, thing in at_hand(("", model)) if isinstance(thing, Module)]
        self._device: Device = next((x.device for each in modules for x in (*each.parameters(), *each.buffers())), CPU)
        _import_ahead(self._device)
        self._model: Callable[..., Any] = model
        self._max_wait: float = float(max_wait)
        self._closed: bool = False
        self._kept: str | None = None  # The error that all requests get once the model has kept one.
        self._start_afresh()
        _pipelines.add(self)

    def _start_afresh(self) -> None:
        """Also in a forked child, which has none of the threads, and may have caught them in the middle of anything."""
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._filling: dict[Any, Batch] = {}  # One for each shape and dtype, the oldest first.
        self._full: deque[Batch] = deque()
        self._waiting = self._answered = self._failed = self._refused = 0
        self._latest: deque[tuple[float, list[float], list[Span]]] = deque(maxlen=REMEMBERED)
        self._lanes: dict[Lane, threading.Lock] = {}
        self._threads: dict[Lane, threading.Thread] = {}

    def _open_lanes(self) -> dict[Lane, threading.Lock]:
        """Call it with the lock held."""
        if not self._lanes:
            device, launching = self._device, threading.Lock()
            kind = StreamLane if device.type == "cuda" else Lane
            names = [f"stream {number}" for number in range(self._streams)] if kind is StreamLane else [str(device)]
            self._lanes = {kind(name, self._model, device, launching): threading.Lock() for name in names}
        return self._lanes

    # For clients.

    def submit(self, request: Tensor | NDArray[Any]) -> Answer:
        """Copies the request, and returns at once."""
        row = request if type(request) is np.ndarray else _as_array(request)
        if row.nbytes > MOST_BYTES:
            raise _too_large(row)
        kind, data = (row.shape, row.dtype), row.tobytes()
        with self._lock:
            if self._closed or self._waiting >= self._max_queue:
                raise self._refusal()
            batch = self._filling.get(kind) or self._new_batch(row)
            place = len(batch.rows)
            batch.arrivals.append(perf_counter())
            batch.rows.append(data)
            self._waiting += 1
            if place + 1 >= batch.room:
                self._full.append(batch)
                self._filling.pop(kind, None)
                self._changed.notify()
            elif not place:
                self._filling[kind] = batch
        return Answer(batch, place)

    def _new_batch(self, row: NDArray[Any]) -> Batch:
        if len(self._filling) >= MOST_SHAPES:
            self._refused += 1
            raise QueueFull(f"Requests of {MOST_SHAPES:,} shapes are waiting already. Pad them to a few, or try later.")
        for lane in self._open_lanes().keys() - self._threads.keys():
            thread = threading.Thread(target=Context().run, args=(self._serve, lane), daemon=True)
            thread.start()
            self._threads[lane] = thread
        self._changed.notify()
        return Batch(row.shape, row.dtype, self._room(row))

    def _room(self, row: NDArray[Any]) -> int:
        if row.nbytes > MOST_BYTES:
            raise _too_large(row)
        return min(self._max_batch, MOST_BYTES // max(row.nbytes, 1))

    def __call__(self, request: Tensor | NDArray[Any]) -> Tensor:
        return self.submit(request).result()

    def _refusal(self) -> RuntimeError:
        self._refused += 1
        if self._closed:
            return RuntimeError("The pipeline is closed, and takes no more requests.")
        return QueueFull(f"{self._waiting:,} requests are waiting already. Try again later, or raise max_queue.")

    def close(self) -> None:
        """Refuses new requests, and returns once every accepted one has its answer."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            threads = list(self._threads.values())
        for thread in threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # The threads that serve.

    def _next_batch(self, lane: Lane) -> Batch | None:
        with self._changed:
            idle = False
            while True:
                kind, batch = next(iter(self._filling.items()), (None, None))
                left = batch.arrivals[0] + self._max_wait - perf_counter() if batch else None
                overdue = left is not None and (left <= 0 or self._closed)
                # The older goes first, so that a flood of one shape cannot starve another.
                if self._full and not (batch and overdue and batch.arrivals[0] < self._full[0].arrivals[0]):
                    batch = self._full.popleft()
                elif batch and overdue:
                    del self._filling[kind]
                elif not batch and (self._closed or idle):
                    self._threads.pop(lane, None)  # The next request starts another.
                    return None
                else:
                    idle = not self._changed.wait(left or LONGEST_IDLE)
                    continue
                self._waiting -= len(batch.rows)
                return batch

    def _serve(self, lane: Lane) -> None:
        while batch := self._next_batch(lane):
            with self._lanes[lane]:
                outcomes, spans = self._outcomes(lane, batch, batch.rows)
            failed = sum(isinstance(each, BaseException) for each in outcomes) if isinstance(outcomes, list) else 0
            with self._lock:
                self._answered, self._failed = self._answered + len(outcomes) - failed, self._failed + failed
                self._latest.append((batch.arrivals[0], batch.finish(outcomes), spans))

    def _outcomes(self, lane: Lane, batch: Batch, rows: list[bytes]) -> tuple[Any, list[Span]]:
        """If a batch fails, each request is tried on its own, so that only those to blame get the error."""
        try:
            filling = rows[:1] * (lanes.padded_size(len(rows), batch.room) - len(rows))  # It is a valid input.
            return self._run(lane, batch.stacked(rows + filling), len(rows))
        except BaseException as error:  # Whatever it is, the client must hear of it, and the thread must live on.
            if len(rows) == 1:
                return [error], []
        tries = [self._outcomes(lane, batch, [row]) for row in rows]
        return [outcomes[0] for outcomes, _ in tries], [span for _, spans in tries for span in spans]

    def _run(self, lane: Lane, padded: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Span]]:
        try:
            if not self._kept:
                done = lane.answer(padded, count)
        except KeptRequest as error:
            self._kept = str(error)
        if self._kept:  # Another lane may have found that meanwhile.
            raise KeptRequest(self._kept)
        return done

    # Looking at it.

    def _sizes(self, row: NDArray[Any]) -> list[int]:
        room = self._room(row)
        return sorted({lanes.padded_size(count + 1, room) for count in range(min(room, self._max_queue))})

    def _run_here(self, lane: Lane, rows: NDArray[Any]) -> NDArray[Any]:
        """As a serving thread would, without the caller's autocast or arena."""
        with self._lanes[lane]:
            return Context().run(self._run, lane, rows, len(rows))[0]

    def warm_up(self, request: Tensor | NDArray[Any]) -> None:
        """Compiles the plan for every size of batch of such requests, so that no client has to wait for that."""
        row = _as_array(request)
        with self._lock:
            self._open_lanes()
        for lane in self._lanes:
            for count in self._sizes(row):
                self._run_here(lane, row[None].repeat(count, 0))

    def check_determinism(self, requests: Tensor | NDArray[Any]) -> Determinism:
        """Runs a few different requests, stacked, alone and in batches of every size."""
        given = _as_array(requests)
        if not given.ndim or len(given) < 2:
            raise ValueError("Give at least two different requests, stacked along a first dimension.")
        with self._lock:
            lane = next(iter(self._open_lanes()))
        sizes = self._sizes(given[0])
        rows = np.resize(given[: sizes[-1]], (sizes[-1], *given.shape[1:]))
        alone = np.concatenate([self._run_here(lane, rows[at : at + 1]) for at in range(len(rows))]).astype(complex)
        runs = [[self._run_here(lane, rows[:count]) for _ in range(2)] for count in sizes]
        difference = max(np.abs(first.astype(complex) - alone[: len(first)]).max(initial=0) for first, _ in runs)
        return Determinism(all(first.tobytes() == second.tobytes() for first, second in runs), float(difference))

    def stats(self) -> Stats:
        with self._lock:
            latest, counts = list(self._latest), (self._answered, self._failed, self._refused)
        if not latest:
            return Stats(*counts, 0, 0, 0, 0, 0)
        latencies = np.concatenate([waits for _, waits, _ in latest])
        ends = [first + waits[0] for first, waits, _ in latest]
        seconds = (ends[-1] - ends[0]) * len(ends) / (len(ends) - 1) if len(ends) > 1 else latencies[0]
        percentiles = np.percentile(latencies, [50, 95, 99]).tolist()
        return Stats(*counts, len(latencies) / len(latest), len(latencies) / seconds, *percentiles)

    def timeline(self, batches: int = 12) -> Timeline:
        """Of the latest batches. On a GPU, the lengths are by its own clock."""
        with self._lock:
            spans = [span for _, _, its_own in list(self._latest)[-batches:] for span in its_own]
        return Timeline("Pipeline", tuple(sorted(spans, key=lambda span: span.lane)), plugged.caption())


_pipelines = WeakSet[Pipeline]()


def _import_ahead(device: Device) -> None:
    """What a first plan would import. A child that is forked amid another thread's import waits for it for ever."""
    target.replaying_backend(device)
    import_module("scipy.special")
    import_module("tqdm").tqdm.get_lock()


def _after_fork() -> None:
    for pipeline in _pipelines:
        pipeline._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _too_large(row: NDArray[Any]) -> ValueError:
    return ValueError(f"A request has at most {MOST_BYTES:,} bytes, and one of shape {row.shape} has {row.nbytes:,}.")


def _as_array(request: Any) -> NDArray[Any]:
    if isinstance(request, Tensor):
        return request.numpy(force=True)
    if isinstance(request, (np.ndarray, np.generic)):
        return np.asarray(request)
    raise TypeError(f"A request is a tensor or a NumPy array, not {type(request).__name__}. Use te.tensor(...).")
