"""`te.simulate`. The simulator itself is with the kernels, and loads on first use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tinygrad_edu_kernels.simulator import Trace


def simulate(
    source: str,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    shared_bytes: int = 0,
    *,
    seconds: float = 20,
) -> Trace:
    """Runs the kernel `name` of the CUDA C `source` with no GPU, and changes the NumPy arrays in `args` in place.

    `shared_bytes` is the size of an `extern __shared__` array. After `seconds` it gives up, with an error.
    The trace has `.faults`, one for each `.kind` and `.line`; `.costs`; and in `.lines` the costs of each line.
    """
    from tinygrad_edu_kernels import simulator

    if not isinstance(source, str):
        raise TypeError(f"te.simulate takes CUDA C as text, not {type(source).__name__}. A path has .read_text().")
    return simulator.simulate(source, name, grid, block, args, shared_bytes, seconds=seconds)
