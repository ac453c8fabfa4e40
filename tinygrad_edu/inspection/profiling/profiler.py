"""`te.profile`: where the time of a block goes, kernel by kernel."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Self

from ...records.profile import Profile
from ...records.roofline import Roofline
from ...serialization.files import write_report
from . import roofs
from .timer import Timer


class profile(Timer):
    """Records every kernel that runs in a `with` block, on any device: its op, time, FLOPs and bytes.

    ```python
    with te.profile() as run:
        step()
    run             # A picture in a notebook, and a table when printed.
    run.roofline()
    ```
    """

    _record: Profile | None = None

    def __enter__(self) -> Self:
        self._record = None
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self._record = Profile(tuple(self._events), self._seconds, self._compiling)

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
