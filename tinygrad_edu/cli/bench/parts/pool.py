"""Getting and freeing one block on the GPU: from `te.Pool`, and by cudaMalloc and cudaFree."""

from collections.abc import Iterator
from functools import partial

from ..cases import Case
from ..record import Record
from ..timing import in_turns, turn
from .ours import te

SIZES = {"1 KB": 2**10, "64 KB": 2**16, "1 MB": 2**20, "16 MB": 2**24, "1 GB": 2**30}


def measure(case: Case, rounds: int) -> Iterator[Record]:
    import cupy

    def raw(nbytes: int) -> None:
        cupy.cuda.runtime.free(cupy.cuda.runtime.malloc(nbytes))

    pool, _resident = te.Pool("cuda"), te.ones(1, device="cuda")  # As in any real program, the GPU is not empty.
    ways = {"cudaMalloc and cudaFree": raw, "ours": pool.allocate}
    for size, nbytes in SIZES.items():
        times = in_turns({name: partial(turn, partial(way, nbytes), 50) for name, way in ways.items()}, rounds)
        yield Record(case.kind, size, times, note=str(pool.stats()) if nbytes == max(SIZES.values()) else "")
