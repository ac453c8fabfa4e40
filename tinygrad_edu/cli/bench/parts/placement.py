"""`te.compile(device="auto")` against each device alone, transfers counted."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ....hardware import advice
from ..cases import Case
from ..gate import check
from ..record import Record
from ..timing import in_turns, turn
from .ours import te

SIDES = 32, 64, 128, 192, 256, 384, 512, 1024, 2048


def _layer(x: Any, weight: Any) -> Any:
    return (x @ weight).relu()


def _plot(path: Path, records: Sequence[Record]) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(6, 3.2), layout="constrained")).subplots()
    for name, look in zip(records[0].contestants, ("-", "--", "k.")):
        axes.loglog(SIDES, [1e3 * record.contestants[name]["best"] for record in records], look, label=name)
    axes.set(xlabel="side of the matrices", ylabel="ms, transfers counted")
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def measure(case: Case, rounds: int, plot: Path | None = None) -> Iterator[Record]:
    if (gpu := advice.gpu()) is None:
        raise RuntimeError("This needs a GPU. `tinygrad-edu doctor` says why none can be used.")
    te.use_backend("simd")
    records = []
    for side in SIDES:
        args = te.randn(side, side), te.randn(side, side)
        ways = {name: te.compile(_layer, device=name, frozen=True) for name in ("cpu", gpu.type, "auto")}
        for name, way in ways.items():
            for _ in range(3):
                check(name, way(*args).numpy(), _layer(*args).numpy(), rtol=1e-5, atol=1e-2)
        times = in_turns({name: partial(turn, partial(way, *args)) for name, way in ways.items()}, rounds)
        *alone, auto = (outcome["best"] for outcome in times.values())
        chose = gpu.type if any("transfer" in node.op for node in ways["auto"].graph().nodes) else "cpu"
        records.append(Record(case.kind, str(side), times, {"chose": chose, "over_the_better": auto / min(alone)}))
    if plot:
        _plot(plot, records)
    yield from records
