"""Runs a `Launch` on a real GPU, with the same arguments as in the simulator."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from .cuda import Launch
from .simulator import arguments, compiler, ptx

_PROBE = 'extern "C" __global__ void probe(int* out) { *out = 1; }'


@cache
def problem() -> str | None:
    """Why no kernel can run on a GPU here, or None if one can. Finding a GPU is not enough, so it runs one."""
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed."
    try:
        out = cupy.empty(1, np.int32)
        cupy.RawKernel(_PROBE, "probe")((1,), (1,), (out,))
        out.get()
    except Exception as error:  # The driver, the runtime and the compiler each raise their own kind.
        return old_driver() or f"CuPy finds no usable GPU ({error})."
    return None


def old_driver() -> str | None:
    """Says so if the driver is older than the compiler, whose PTX it then cannot read."""
    try:
        import cupy

        number, compiles_for = cupy.cuda.runtime.driverGetVersion(), tuple(cupy.cuda.nvrtc.getVersion())
    except Exception:  # With no driver or no compiler there is nothing to compare.
        return None
    driver = (number // 1000, number % 1000 // 10)
    if not number or driver >= compiles_for:
        return None
    return (
        "The GPU's driver supports CUDA {}.{}, and is older than the compiler, which writes PTX for CUDA {}.{}. Update "
        "the driver, or install CuPy and NVRTC for CUDA {}.{}. Until then, kernels run in the simulator."
    ).format(*driver, *compiles_for, *driver)


@lru_cache(maxsize=128)
def _kernel(source: str, name: str) -> tuple[Any, list[tuple[ptx.Variable, str]]]:
    """The compiled kernel, and its parameters: CuPy does not look at those, and would pass an int for a float."""
    import cupy

    parameters = ptx.parse(compiler.to_ptx(source, name)).entry.parameters
    module = cupy.RawModule(code=compiler.standalone(source), options=("--std=c++17",), name_expressions=[name])
    return module.get_function(name), list(zip(parameters, arguments.declarations_of(source, name, len(parameters))))


def prepare(launch: Launch) -> tuple[Callable[[], None], list[Any]]:
    """A function that launches the kernel, and its arguments as they lie on the GPU. NumPy arrays are copied there."""
    import cupy

    kernel, parameters = _kernel(launch.source, launch.name)
    args = []
    for value, (parameter, declared) in zip(launch.args, parameters, strict=True):
        if isinstance(value, (np.ndarray, cupy.ndarray)) and not parameter.is_array:
            args.append(cupy.asarray(value))
        else:
            packed = arguments.by_value(value, parameter, declared, declared)
            args.append(np.frombuffer(packed, [("bytes", np.uint8, len(packed))]))
    if launch.shared_bytes:
        kernel.max_dynamic_shared_size_bytes = launch.shared_bytes
    return lambda: kernel(launch.grid, launch.block, tuple(args), shared_mem=launch.shared_bytes), args


def run(launch: Launch) -> None:
    """Changes the launch's NumPy arrays in place, as the simulator does."""
    start, on_gpu = prepare(launch)
    start()
    for array, copy in zip(launch.args, on_gpu):
        if isinstance(array, np.ndarray) and not isinstance(copy, np.ndarray):
            array[...] = copy.get()


def seconds(start: Callable[[], Any], rounds: int = 7, launches: int = 5) -> float:
    """The median time of a launch, by the GPU's own clock. A first round warms up."""
    import cupy

    times = []
    for _ in range(rounds + 1):
        before, after = cupy.cuda.Event(), cupy.cuda.Event()
        before.record()
        for _ in range(launches):
            start()
        after.record()
        after.synchronize()
        times.append(cupy.cuda.get_elapsed_time(before, after) / 1000 / launches)
    return statistics.median(times[1:])
