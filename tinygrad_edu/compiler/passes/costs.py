"""Which kernels should run on the other device, if everything starts and ends at home.

Give each kernel an edge to "home" and one to "away", as wide as its time on the opposite side, and tie the kernels that
share a value together by the time of its transfer. The cheapest placement is then the narrowest cut between the two.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from ...core.device import CPU, Device
from ...hardware import profile as profiles
from ...hardware.profile import Profile
from ..ir import Kernel, Step, Value
from .programs import cost

_UNITS = 2**28  # Of capacity, for the whole step at home. The solver counts in 32 bits.


def kernel_seconds(kernel: Kernel, profile: Profile) -> float:
    if kernel.out is None:
        return profile.curves.get("download", [[0, 0]])[0][1]  # Python waits for the answer.
    nbytes = sum(
        min(view.value.buffer.nbytes, prod(view.layout.shape) * view.dtype.itemsize)
        for view in (kernel.out, *kernel.views)
    )
    kind, work = "elementwise", float(nbytes)
    if kernel.primitive.startswith("matmul"):
        flops = 2 * prod(kernel.views[0].layout.shape) * kernel.out.layout.shape[-1]
        return max(profiles.seconds_for(profile.curves["matmul"], flops), nbytes / profile.bytes_per_second / 4)
    if kernel.primitive == "fused":  # An addition moves 12 bytes, and takes about as long as 16 more would.
        work = max(work, prod(kernel.out.layout.shape) * cost(kernel.args[0]) * 12 / 16)
        kind = "elementwise" if kernel.is_map else "reduction"
    return profiles.seconds_for(profile.curves[kind], work)


def cheapest(step: Step, home: Device, away: Device, known: Mapping[Device, Profile], free: Sequence[bool]) -> set[int]:
    """The positions of the kernels that go away. Only those that are `free` may."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    kernels, link = step.kernels, known[away if home is CPU else home].curves
    source, sink, edges = len(kernels), len(kernels) + 1, Counter[tuple[int, int]]()
    scale = _UNITS / max(sum(kernel_seconds(kernel, known[home]) for kernel in kernels), 1e-9)

    def connect(start: int, end: int, seconds: float) -> None:
        """This much is paid if `start` is at home and `end` away."""
        edges[start, end] += int(min(seconds * scale, 2 * _UNITS))

    writers: dict[Value, int] = {}
    for at, kernel in enumerate(kernels):
        connect(at, sink, kernel_seconds(kernel, known[home]))
        connect(source, at, kernel_seconds(kernel, known[away]) if free[at] else np.inf)
        writers |= {kernel.out.value: at} if kernel.out else {}
    readers, count = step.readers(), sink + 1
    there, back = ("upload", "download") if home is CPU else ("download", "upload")
    for value in dict.fromkeys([*writers, *readers]):
        writer = writers.get(value, source)
        users = [*readers[value], *([source] if value in step.kept or value.buffer.kind == "state" else [])]
        going, coming, count = count, count + 1, count + 2  # A value travels once, however many read it over there.
        connect(writer, going, profiles.seconds_for(link[there], value.buffer.nbytes))
        connect(coming, writer, profiles.seconds_for(link[back], value.buffer.nbytes))
        for user in users:
            connect(going, user, np.inf)
            connect(user, coming, np.inf)
    capacities = np.minimum(list(edges.values()), 2 * _UNITS).astype(np.int32)
    network = csr_array((capacities, tuple(np.array(list(edges), np.int32).reshape(-1, 2).T)), shape=(count, count))
    left = network - maximum_flow(network, source, sink).flow
    reaches_sink = breadth_first_order((left > 0).T, sink, return_predecessors=False)
    return {at for at in reaches_sink.tolist() if at < len(kernels)}
