"""Collects single requests into batches, because a model answers many at once almost as soon as one."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._tensor import Tensor
from ..core import plugged
from ..core.device import CPU, Device
from ..nn import Module
from ..records.timeline import Span, Timeline
from . import lanes
from .batches import Answer, Batch
from .lanes import Lane, StreamLane

REMEMBERED = 256  # Batches, for the latencies and the timeline.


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
        for name, count in {"max_batch": max_batch, "max_queue": max_queue, "streams": streams}.items():
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"{name} is a whole number from 1 up, not {count!r}.")
        if not 0 <= max_wait < threading.TIMEOUT_MAX:
            raise ValueError(f"max_wait is a number of seconds from 0 up, not {max_wait!r}.")
        modules = list(model.modules()) if isinstance(model, Module) else []
        lanes.check_mode(model)
        device: Device = next((x.device for each in modules for x in (*each.parameters(), *each.buffers())), CPU)
        self._max_batch, self._max_wait, self._max_queue = max_batch, max_wait, max_queue
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._filling: dict[Any, Batch] = {}  # One for each shape and dtype, the oldest first.
        self._full: deque[Batch] = deque()
        self._waiting = self._answered = self._failed = self._refused = 0
        self._closed = False
        self._latest: deque[tuple[float, list[float], list[Span]]] = deque(maxlen=REMEMBERED)

        kind, launching = StreamLane if device.type == "cuda" else Lane, threading.Lock()
        names = [f"stream {number}" for number in range(streams)] if kind is StreamLane else [str(device)]
        self._lanes = {kind(name, model, device, launching): threading.Lock() for name in names}
        self._threads = [threading.Thread(target=self._serve, args=(lane,), daemon=True) for lane in self._lanes]
        for thread in self._threads:
            thread.start()

    # For clients.

    def submit(self, request: Tensor | NDArray[Any]) -> Answer:
        """Copies the request, and returns at once."""
        row = request if type(request) is np.ndarray else _as_array(request)
        kind, data = (row.shape, row.dtype), row.tobytes()
        with self._lock:
            if self._closed or self._waiting >= self._max_queue:
                raise self._refusal()
            if (batch := self._filling.get(kind)) is None:
                batch = self._filling[kind] = Batch(*kind)
                self._changed.notify()
            place = len(batch.arrivals)
            batch.rows.append(data)
            batch.arrivals.append(perf_counter())
            self._waiting += 1
            if place + 1 == self._max_batch:
                self._full.append(self._filling.pop(kind))
                self._changed.notify()
        return Answer(batch, place)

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
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # The threads that serve.

    def _next_batch(self) -> Batch | None:
        with self._changed:
            while True:
                kind, batch = next(iter(self._filling.items()), (None, None))
                left = batch.arrivals[0] + self._max_wait - perf_counter() if batch else None
                overdue = left is not None and (left <= 0 or self._closed)
                # The older goes first, so that a flood of one shape cannot starve another.
                if self._full and not (batch and overdue and batch.arrivals[0] < self._full[0].arrivals[0]):
                    batch = self._full.popleft()
                elif batch and overdue:
                    del self._filling[kind]
                elif self._closed:
                    return None
                else:
                    self._changed.wait(left)
                    continue
                self._waiting -= len(batch.arrivals)
                return batch

    def _serve(self, lane: Lane) -> None:
        while batch := self._next_batch():
            with self._lanes[lane]:
                outcomes, spans = self._outcomes(lane, batch, batch.rows)
            failed = sum(isinstance(each, BaseException) for each in outcomes) if isinstance(outcomes, list) else 0
            with self._lock:
                self._answered, self._failed = self._answered + len(outcomes) - failed, self._failed + failed
                self._latest.append((batch.arrivals[0], batch.finish(outcomes), spans))

    def _outcomes(self, lane: Lane, batch: Batch, rows: list[bytes]) -> tuple[Any, list[Span]]:
        """If a batch fails, each request is tried on its own, so that only those to blame get the error."""
        filling = rows[:1] * (lanes.padded_size(len(rows), self._max_batch) - len(rows))  # It is a valid input.
        try:
            return lane.run(batch.stacked(rows + filling), len(rows))
        except BaseException as error:  # Whatever it is, the client must hear of it, and the thread must live on.
            if len(rows) == 1:
                return [error], []
        tries = [self._outcomes(lane, batch, [row]) for row in rows]
        return [outcomes[0] for outcomes, _ in tries], [span for _, spans in tries for span in spans]

    # Looking at it.

    def _sizes(self) -> list[int]:
        return sorted({lanes.padded_size(count + 1, self._max_batch) for count in range(self._max_batch)})

    def warm_up(self, request: Tensor | NDArray[Any]) -> None:
        """Compiles the plan for every size of batch of such requests, so that no client has to wait for that."""
        for lane, busy in self._lanes.items():
            for count in self._sizes():
                with busy:
                    lane.run(np.stack([_as_array(request)] * count), count)

    def check_determinism(self, requests: Tensor | NDArray[Any]) -> Determinism:
        """Runs a few different requests, stacked, alone and in batches of every size."""
        given = _as_array(requests)
        if not given.ndim or len(given) < 2:
            raise ValueError("Give at least two different requests, stacked along a first dimension.")
        rows, (lane, busy) = np.resize(given, (self._max_batch, *given.shape[1:])), next(iter(self._lanes.items()))
        with busy:
            alone = np.concatenate([lane.run(rows[at : at + 1], 1)[0] for at in range(len(rows))]).astype(float)
            runs = [[lane.run(rows[:count], count)[0] for _ in range(2)] for count in self._sizes()]
        difference = max(np.abs(first - alone[: len(first)]).max(initial=0) for first, _ in runs)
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


def _as_array(request: Any) -> NDArray[Any]:
    if isinstance(request, Tensor):
        return request.numpy(force=True)
    if isinstance(request, (np.ndarray, np.generic)):
        return np.asarray(request)
    raise TypeError(f"A request is a tensor or a NumPy array, not {type(request).__name__}. Use te.tensor(...).")
