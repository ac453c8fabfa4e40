"""`te.kernel`: a Numba function or a CUDA kernel of the user's, as an op."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autograd.inplace import is_recorded
from ..core import primitives
from ..core.array import Array, allocate
from ..core.device import CPU, same_device
from ..core.dispatch import backends
from ..core.dtypes import DType
from ..core.layout import Shape, as_ints, checked_shape
from .calling import op, renamed

if TYPE_CHECKING:
    from .._tensor import Tensor


@dataclass(frozen=True)
class OnTheCpu:
    name: str
    function: Callable[..., Any]

    @property
    def source(self) -> str:
        try:
            return inspect.getsource(getattr(self.function, "py_func", self.function))
        except (OSError, TypeError):
            return ""

    def __call__(self, out: Any, *inputs: Any) -> None:
        for x in inputs:
            if isinstance(x, np.ndarray):
                x.flags.writeable = False  # Neither autograd nor the compiler would know of a write.
        if self.function(out, *inputs) is not None:
            raise TypeError(f"{self.name} must write its result into its first argument, and return nothing.")


@dataclass(frozen=True)
class InCuda:
    name: str
    source: str
    grid: Shape
    block: Shape
    shared_bytes: int

    def __call__(self, out: Any, *inputs: Any) -> None:
        from tinygrad_edu_kernels import gpu, simulator
        from tinygrad_edu_kernels.cuda import Launch

        is_simulated = isinstance(out, np.ndarray)
        given = [x.copy() if isinstance(x, np.ndarray) else x for x in inputs]
        launch = Launch(self.source, self.name, self.grid, self.block, (out, *given), self.shared_bytes)
        if not is_simulated:
            gpu.prepare(launch)[0]()
        elif faults := simulator.simulate(*launch).faults:
            raise simulator.SimulationError(f"{self.name} has a fault. {faults[0]}")
        elif any(isinstance(x, np.ndarray) and x.tobytes() != was.tobytes() for x, was in zip(given, inputs)):
            raise simulator.SimulationError(f"{self.name} writes to an input. Only its first argument is a result.")


def kernel(code: Callable[..., Any] | str, name: str | None = None) -> Callable[..., Tensor]:
    """Makes an op of a Numba function, or of the kernel `name` in CUDA C. Its first parameter is the result.

    The op takes the other arguments, which are tensors or numbers, and the result's `shape` and `dtype` if those are
    not the first tensor's. CUDA also needs `grid` and `block`. For a gradient, call it from an `autograd.Function`.
    """
    if not (callable(code) or (isinstance(code, str) and "__global__" in code and isinstance(name, str))):
        raise TypeError(
            'te.kernel takes a function, or CUDA C and the name of its kernel: te.kernel(source, "softmax").'
        )
    title = name or getattr(code, "__name__", "kernel").strip("<>")

    def run(
        *args: Any,
        shape: Sequence[int] | None = None,
        dtype: DType | None = None,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        shared_bytes: int = 0,
    ) -> Tensor:
        tensors = [x for x in args if isinstance(x, Array)]
        if not tensors or not all(isinstance(x, (Array, numbers.Real)) for x in args):
            kinds = ", ".join(type(x).__name__ for x in args)
            raise TypeError(f"{title} takes at least one tensor, and besides only numbers. It was given ({kinds}).")
        if is_recorded(*tensors):
            raise RuntimeError(
                f"{title} has no gradient, and an input needs one. Call it from the forward of an autograd.Function."
            )
        device = same_device(title, [x.device for x in tensors])
        if device is not CPU and (device.type != "cuda" or callable(code)):
            raise RuntimeError(f"{title} cannot run on {device}. Move its tensors with .cpu().")
        if callable(code) != (grid is None) or callable(code) != (block is None):
            raise TypeError(f"{title} {'takes no grid= or' if callable(code) else 'needs both grid= and'} block=.")
        launch: Any = (
            OnTheCpu(title, code)
            if callable(code)
            else InCuda(title, code, as_ints([grid]), as_ints([block]), shared_bytes)
        )
        sizes = tensors[0]._layout.shape if shape is None else checked_shape(as_ints([shape]))
        out = allocate(sizes, dtype or tensors[0].dtype, device)
        if 0 not in sizes:
            operands = [primitives.contiguous(x) if isinstance(x, Array) else x for x in args]  # type: ignore[arg-type]
            backends[device].own_kernel(out, launch, *operands)
        return out

    run.__module__ = getattr(code, "__module__", "__main__")  # It is the user's code, which te.compile never skips.
    return op(renamed(run, title, getattr(code, "__doc__", None) if callable(code) else None))
