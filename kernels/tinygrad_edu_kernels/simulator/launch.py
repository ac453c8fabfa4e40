"""A whole launch, wave after wave."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from . import arguments, program
from .errors import TooLong
from .geometry import Geometry
from .ptx import Values, Variable, plain_name
from .races import THREAD_BITS, Order
from .regions import Regions
from .scheduler import Scheduler
from .state import Run
from .trace import Trace
from .wave import Wave

WAVE_THREADS = 8192  # More would no longer spread NumPy's overhead, and would leave the processor's cache.
MOST_THREADS, MOST_BYTES = 1 << THREAD_BITS, 1 << 27
MOST_SHARED_BYTES = 227 * 1024  # What the largest GPUs give a block.


def _shared_arrays(variables: list[Variable], dynamic: int) -> dict[str, tuple[str, int, int]]:
    """The name, offset and size of each. All that are `extern` are one array, which comes last."""
    arrays: dict[str, tuple[str, int, int]] = {}
    end = 0
    for variable in sorted((each for each in variables if each.space == "shared"), key=lambda each: not each.nbytes):
        start, name = end + -end % variable.align, plain_name(variable.name)
        if not (variable.nbytes or dynamic):
            raise ValueError(f"`{name}` is extern __shared__, so the launch must give its size, as `shared_bytes`.")
        name += "'" * sum(other.rstrip("'") == name for other, _, _ in arrays.values())
        arrays[variable.name] = name, start, variable.nbytes or dynamic
        end = start + variable.nbytes
    if not 0 <= dynamic <= MOST_SHARED_BYTES - end:
        raise ValueError(f"A block can have 0 to {MOST_SHARED_BYTES:,} bytes of shared memory, not {end + dynamic:,}.")
    return arrays


def simulate(
    source: str,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    shared_bytes: int = 0,
    *,
    seconds: float = 20,
    watch: int | None = None,
) -> Trace:
    """Runs the CUDA kernel `name` of `source` on the CPU, and returns a `Trace` of its faults and costs."""
    geometry = Geometry.of(grid, block)
    blocks, nbytes = prod(geometry.grid), sum(x.nbytes for x in args if isinstance(x, np.ndarray))
    code = program.load(source, name)
    nbytes += sum(variable.nbytes for variable in code.variables)
    if blocks * geometry.lanes > MOST_THREADS or nbytes > MOST_BYTES:
        raise TooLong(
            f"{blocks * prod(geometry.block):,} threads on {nbytes:,} bytes are too big a launch to simulate. The "
            f"limits are {MOST_THREADS:,} and {MOST_BYTES:,}. Use smaller sizes: a few blocks show the same."
        )
    regions, entry = Regions(), code.module.entry
    parameters = arguments.place_arguments(source, name, entry.parameters, args, regions)
    symbols: dict[str, Values] = {"%dynamic_smem_size": np.array([shared_bytes]).astype(np.uint32)}
    for variable in code.variables:
        if variable.space != "shared":
            data = arguments.initial_bytes(variable)
            symbols[variable.name] = np.array(
                [regions.add(plain_name(variable.name), variable.space, len(data), data).start]
            )
    shared = _shared_arrays(code.variables, shared_bytes)

    run = Run(source, geometry, Order(blocks, geometry.lanes), seconds, watch)
    at_once = max(1, min(WAVE_THREADS // geometry.lanes, (1 << 22) // (1 + sum(size for *_, size in shared.values()))))
    for first in range(0, blocks, at_once):
        wave, own = range(first, min(first + at_once, blocks)), Regions(regions)
        starts: dict[int, int] = {}
        for symbol, (array, offset, size) in shared.items():
            if offset not in starts:
                starts[offset] = own.add_copies(array, "shared", size, len(wave), geometry.lanes, offset).start
            symbols[symbol] = np.array([starts[offset]])
        with np.errstate(all="ignore"):  # Idle threads compute on leftovers, and a GPU raises nothing either.
            Scheduler(code, Wave(run, wave, own), symbols).execute(entry, parameters)
        if run.spent > seconds / 10 and (expected := run.spent * blocks / wave.stop) > 2 * seconds:
            raise TooLong(
                f"This launch is too big to simulate in {seconds:g} seconds: its {blocks:,} blocks would take about "
                f"{expected:.0f}. Use smaller sizes, or allow more `seconds`."
            )
    return Trace(
        source,
        name,
        geometry.grid,
        geometry.block,
        faults=list(run.faults.values()),
        lines=dict(sorted(run.lines.items())),
        printed="".join(run.printed),
        arguments=[region.name for region in regions.of("param")],
        shared_arrays={array: size for array, _, size in shared.values()},
        events=run.events,
        writers={x.name: x.history.last_writers(geometry.lanes) for x in regions.of("global") if watch is not None},
    )
