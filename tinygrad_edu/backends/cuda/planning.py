"""A primitive's launches depend on its operands' shapes, strides, dtypes and alignments, and not on where they lie.

So they are worked out once for each such signature, on stand-ins, and leave a `Plan` with holes for the addresses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from tinygrad_edu_kernels import tuned
from tinygrad_edu_kernels.cuda import Chip, Hole, Launch, driver

from ...core.array import Array, wrap
from ...core.device import CPU
from ...core.dtypes import DType
from ...core.layout import Layout, Shape, packed
from ...core.storage import Storage

if TYPE_CHECKING:
    from ..._tensor import Tensor

SCRATCH = -1  # Its address comes after the values of the operands.
SCRATCH_ALIGNMENT = 256


Setting = tuple[Chip, bool, str | None]  # With whether TF32 is allowed, and the rung that was asked for.


class Reach(NamedTuple):
    """The bytes from the first that an array touches to its last, counted from one of the addresses."""

    value: int
    first: int
    end: int


class Step(NamedTuple):
    launch: Launch
    reads: list[Reach]
    writes: list[Reach]


class _StandIn(Storage):
    def __init__(self, value: int, start: int, alignment: int) -> None:
        super().__init__(None, 0, CPU)
        self.value, self.start, self.alignment = value, start, alignment


def _hole(x: Array) -> Hole:
    storage: Any = x._storage
    return Hole(storage.value, storage.start + x._layout.offset * x.dtype.itemsize)


def extent(x: Array) -> tuple[int, int]:
    """From the first byte that it touches to past the last, counted from its first element. `flip` goes backwards."""
    moves = [(size - 1) * stride * x.dtype.itemsize for size, stride in zip(*x._layout[:2])]
    return sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves) + x.dtype.itemsize


def _reach(x: Array) -> Reach:
    (value, offset), (first, end) = _hole(x), extent(x)
    return Reach(value, int(offset) + first, int(offset) + end)


class Plan:
    def __init__(self, setting: Setting) -> None:
        self.chip, self.tf32, self.rung = setting
        self.steps: list[Step] = []
        self.scratch_bytes = 0

    def alignments(self, *operands: Any) -> Shape:
        """For each, the power of two up to 16 that divides its address. 0 for a number."""
        bits = [x._storage.alignment | _hole(x).offset if isinstance(x, Array) else 0 for x in operands]  # type: ignore[attr-defined]
        return tuple(each & -each for each in bits)

    def scratch(self, shape: Shape, dtype: DType) -> Tensor:
        """Memory for the launches of this plan alone."""
        storage = _StandIn(SCRATCH, self.scratch_bytes, 16)
        self.scratch_bytes += -(-prod(shape) * dtype.itemsize // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return wrap(storage, packed(shape), dtype)

    def launch(self, launch: Launch, *written: Array) -> None:
        reads: list[Reach] = []

        def with_hole(x: Any) -> Any:
            reads.extend([_reach(x)] if isinstance(x, Array) else [])
            return _hole(x) if isinstance(x, Array) else x

        self.steps.append(Step(launch.changed(with_hole), reads, list(map(_reach, written))))

    def do_job(self, partly: Launch, out: Array, *more: Any) -> None:
        """For a kernel whose one argument is a struct: the fields that `partly` has, then `out`, and then `more`."""
        self.launch(partly._replace(args=((*partly.args, out, *fields(more)),)), out)

    @cached_property
    def starters(self) -> list[driver.Starter]:
        driver.load_all(step.launch for step in self.steps)
        return [driver.starter(step.launch) for step in self.steps]


def fields(operands: Any) -> list[Any]:
    """A complex number stands in as a list of its two parts."""
    return [field for x in operands for field in (x if type(x) is list else [x])]


@tuned.cached
def plan(write: Callable[..., None], setting: Setting, options: tuple[Any, ...], *signatures: Any) -> Plan:
    """Calls `write(plan, *options, *operands)`. A signature is an array's with its address's last bits, or a type."""
    operands: list[Any] = []
    for signature in signatures:
        value = len(fields(operands))
        if type(signature) is tuple:
            (shape, strides, dtype, _), last_bits = signature
            operands.append(wrap(_StandIn(value, 0, last_bits | 16), Layout(shape, strides), dtype))
        elif signature is complex:
            operands.append([Hole(value, -0.0), Hole(value + 1, -0.0)])
        else:
            operands.append(None if signature is type(None) else Hole(value, -0.0 if signature is float else 0))
    write(found := Plan(setting), *options, *operands)
    return found
