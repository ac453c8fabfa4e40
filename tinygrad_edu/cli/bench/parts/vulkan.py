"""What one tiny kernel costs on the vulkan backend, op by op and in a compiled step, and how fast its matmul is."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ....core import dispatch
from ..cases import Case
from ..gate import CHECKED_RUNS, check
from ..record import Outcomes, Record
from ..timing import in_turns, turn
from .ours import te

CHAIN, SIDE = 200, 2048


def _chain(x: Any) -> Any:
    for _ in range(CHAIN):
        x = x + 1
    return x


def measure(case: Case, rounds: int) -> Iterator[Record]:
    def timed(run: Callable[[], Any], right: int, kernels: int, checks: int) -> Outcomes:
        for _ in range(checks):
            check("ours", found := run().numpy(force=True), np.full_like(found, right))
        return in_turns({"ours": partial(turn, lambda: run().flatten()[0].item())}, rounds, kernels)  # Reading waits.

    tiny, square = te.zeros(4, device="vulkan"), te.ones(SIDE, SIDE, device="vulkan")
    for name, chain in (("op by op", _chain), ("replayed", te.compile(_chain, fuse=False, frozen=True))):
        yield Record(case.kind, f"a tiny kernel, {name}", timed(partial(chain, tiny), CHAIN, CHAIN, CHECKED_RUNS))
    times, driver = timed(lambda: square @ square, SIDE, 1, checks=1), str(vars(dispatch.load("vulkan"))["signature"])
    yield Record(case.kind, f"matmul of {SIDE}", times, flops=2 * SIDE**3, note=driver)
