"""Times each primitive, by standing between the dispatch table and the backends. Switched off, it is not there."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from ...core.array import Array
from ...core.device import CPU
from ...core.dispatch import Backend, backends
from ...records.profile import Event, Profile
from ...records.roofline import Roofline
from ...serialization.files import write_report
from . import roofs, work
from .callers import op_name


class _Watched:
    """A backend whose primitives report to a profiler."""

    def __init__(self, backend: Backend, profiler: profile) -> None:
        vars(self).update({name: partial(self._run, name) for name in work.PRIMITIVES})
        self.backend, self.profiler = backend, profiler

    def _run(self, primitive: str, *args: Any) -> None:
        call = partial(getattr(self.backend, primitive), *args)
        if backends.profiler is self.profiler:
            self.profiler.time(self.backend, call, call)
        else:
            call()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)


def _compiling_seconds() -> float:
    """Of the CPU's kernels. Asking must not load Numba."""
    return getattr(sys.modules.get("tinygrad_edu_kernels.cpu.compiler"), "seconds_spent", 0.0)


def _shapes(arrays: Sequence[Array]) -> str:
    result, *operands = ("×".join(map(str, x._layout.shape)) or "1" for x in arrays)
    return f"{', '.join(operands)} → {result}".strip()


class profile:
    """Records every kernel that runs in a `with` block, on any device: its op, time, FLOPs and bytes.

    ```python
    with te.profile() as run:
        step()
    run             # A picture in a notebook, and a table when printed.
    run.roofline()
    ```
    """

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._record: Profile | None = None
        self._replays: dict[int, tuple[Any, list[Callable[[], None]]]] = {}

    def __enter__(self) -> profile:
        if backends.profiler is not None:
            raise RuntimeError("te.profile is already on. Leave the outer `with` block before starting another.")
        self._events, self._record, self._own_seconds, self._compiling = [], None, 0.0, 0.0
        backends.profiler = self
        for device, backend in list(backends.items()):
            backends[device] = backend
        self._start = perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        seconds, backends.profiler = self._clock(), None
        for device, backend in list(backends.items()):
            backends[device] = backend.backend if isinstance(backend, _Watched) else backend
        self._record = Profile(tuple(self._events), seconds, self._compiling)
        self._replays.clear()

    def _clock(self) -> float:
        """It stands still while we keep the books, and while kernels compile."""
        return perf_counter() - self._start - self._own_seconds

    def before(self, backend: Backend) -> Any:
        """What the dispatch table holds in place of `backend`."""
        return _Watched(backend, self)

    def time(self, backend: Backend, call: partial[None], run: Callable[[], None]) -> None:
        """`run` does what `call` says."""
        wait = backend.library.cuda.runtime.deviceSynchronize if backend.device is not CPU else int
        wait()  # A GPU runs behind the program, so it has to catch up before the clock is read.
        start, compiled = self._clock(), _compiling_seconds()
        run()
        wait()
        end = self._clock()
        compiled, primitive = _compiling_seconds() - compiled, call.func.__name__
        counts = work.flops(primitive, call.args), work.least_bytes(primitive, call.args)
        op, shapes = getattr(call, "name", None) or op_name(primitive), _shapes(work.arrays_of(primitive, call.args))
        where = backend.device.type, threading.get_native_id()
        self._events.append(Event(op, primitive, shapes, start, end - compiled - start, *counts, *where))
        self._compiling += compiled
        self._own_seconds += self._clock() - end + compiled

    def replay(self, backend: Backend, calls: Sequence[Any], prepare: Callable[..., Callable[[], None]]) -> None:
        """A compiled step has no Python between its kernels. To time them, they are prepared again one by one."""
        if id(calls) not in self._replays:
            start = self._clock()
            self._replays[id(calls)] = calls, [prepare([call]) for call in calls]
            self._own_seconds += self._clock() - start
        for call, run in zip(calls, self._replays[id(calls)][1]):
            if getattr(getattr(call, "func", None), "__name__", None) in work.PRIMITIVES:
                self.time(backend, call, run)
            else:
                run()

    @property
    def record(self) -> Profile:
        """`.events` has each kernel, and `.ops` their totals by op."""
        if self._record is None:
            raise RuntimeError("There is no profile yet. It is ready after the block `with te.profile() as run:`.")
        return self._record

    def roofline(self) -> Roofline:
        """Each op against this machine's peak and bandwidth, which are measured now, in a second or two."""
        devices = {event.device for event in self.record.events}
        if len(devices) != 1:
            found = f"kernels on {' and '.join(sorted(devices))}" if devices else "no kernel"
            raise RuntimeError(f"A roofline is that of one device, and this profile has {found}.")
        return Roofline(tuple(op for op in self.record.ops if op.flops), *roofs.measure(devices.pop()))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline that Perfetto and chrome://tracing open."""
        write_report(Path(path), json.dumps(self.record.to_chrome_trace()))

    def __repr__(self) -> str:
        return repr(self._record) if self._record else "A profiler. Use it as `with te.profile() as run:`."

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self._record._repr_mimebundle_() if self._record else {"text/plain": repr(self)}
