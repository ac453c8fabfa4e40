"""`te.compile(device="auto")` against each device alone, transfers counted: `placement.py [PLOT.svg]`."""

import sys
import time
from collections.abc import Callable
from typing import Any

import tinygrad_edu as te
from tinygrad_edu.hardware import advice

SIDES = 32, 64, 128, 192, 256, 384, 512, 1024, 2048


def layer(x: te.Tensor, weight: te.Tensor) -> te.Tensor:
    return (x @ weight).relu()


def seconds(function: Callable[..., Any], *args: Any) -> float:
    started = time.perf_counter()
    function(*args)
    return time.perf_counter() - started


def plot(path: str, times: list[list[float]], names: list[str]) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(6, 3.2), layout="constrained")).subplots()
    for column, name, look in zip(zip(*times), names, ("-", "--", "k.")):
        axes.loglog(SIDES, [1e3 * each for each in column], look, label=name)
    axes.set(xlabel="side of the matrices", ylabel="ms, transfers counted")
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if (gpu := advice.gpu()) is None:
        sys.exit("This needs a GPU.")
    te.use_backend("simd")
    names, times = ["cpu", gpu.type, "auto"], []
    print(f"| Side | {' | '.join(names)} | Chose | Over the better |")
    for side in SIDES:
        args, ways = (te.randn(side, side), te.randn(side, side)), [te.compile(layer, device=name) for name in names]
        assert all(te.allclose(way(*args), layer(*args), atol=1e-2) for way in ways for _ in range(3))
        times.append([min(each) for each in zip(*[[seconds(way, *args) for way in ways] for _ in range(40)])])
        chose = gpu.type if any("transfer" in node.op for node in ways[2].graph().nodes) else "cpu"
        cells = " | ".join(f"{1e3 * each:.3g} ms" for each in times[-1])
        print(f"| {side} | {cells} | {chose} | {times[-1][2] / min(times[-1][:2]):.2f} |", flush=True)
    for path in sys.argv[1:]:
        plot(path, times, names)
