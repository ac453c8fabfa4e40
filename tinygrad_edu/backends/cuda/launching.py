"""Carries out a primitive's plan at once, or writes its launches down and makes a CUDA graph of them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from tinygrad_edu_kernels.cuda import Chip, Hole, Launch, driver, read

from ...core import tf32
from ...core.array import Array, allocate, lasting
from ...core.dtypes import uint8
from ...core.listening import listeners, replayed
from . import graph, planning, siblings
from .memory import CudaMemory, first_byte
from .planning import Plan

if TYPE_CHECKING:
    from ..._tensor import Tensor

SMALL_SCRATCH = 2**18  # Bytes. Each stream keeps so many.


def _number(x: Any) -> list[Any]:
    """As the 64-bit words that a kernel gets for it."""
    if isinstance(x, complex):
        return [x.real, x.imag]
    if type(x) is int and not -(2**63) <= x < 2**63:
        raise OverflowError(f"{x} does not fit into 64 bits. Write it as a float.")
    return [x]


class _Draft(NamedTuple):
    """Launches that are written down and not started, and the scratch memory that they will need."""

    nodes: list[graph.Node]
    scratch: list[Tensor]


_drafting: ContextVar[list[tuple[Plan, list[Any]]] | None] = ContextVar("drafting", default=None)


class Launcher(CudaMemory):
    chip: Chip
    rung: str | None = None  # The kernel for matmul, if not the best that the product and the chip allow.
    _of_thread = threading.local()  # Its scratch, by stream. Two threads' launches on one stream can interleave.

    def _run(self, write: Callable[..., Any], options: tuple[Any, ...], *operands: Any) -> None:
        """Each eager op comes through here, so it does no more than it must."""
        signatures: list[Any] = []
        values: list[Any] = []
        for x in operands:
            if isinstance(x, Array):
                address = (x._storage.address or first_byte(x._storage)) + x._layout.offset * x.dtype.itemsize
                signatures.append((x._signature, address & 15))
                values.append(address)
            else:
                signatures.append(type(x))
                values += _number(x)
        plan = planning.plan(write, (self.chip, tf32.setting.precision != "highest", self.rung), options, *signatures)
        if (planned := _drafting.get()) is None:
            self._carry_out(plan, values)
        else:
            planned.append((plan, values))

    def _carry_out(self, plan: Plan, values: list[Any]) -> None:
        stream = self._note_stream().ptr
        if plan.scratch_bytes > SMALL_SCRATCH:
            values.append(self._address(scratch := allocate((plan.scratch_bytes,), uint8, self.device)))  # noqa: F841
        elif plan.scratch_bytes:
            if stream not in (small := vars(self._of_thread)):
                small[stream] = self.reserve(SMALL_SCRATCH)
            values.append(small[stream].ptr)
        for start in plan.starters:
            start(values, stream)

    def _start(self, launch: Launch) -> None:
        """One that has no holes."""
        driver.starter(launch)([], self._note_stream().ptr)

    def _draft(self, calls: Iterable[Callable[[], None]]) -> _Draft:
        """Plans that need much scratch take turns with one block. The others get their own, and can run together."""
        planned: list[tuple[Plan, list[Any]]] = []
        token = _drafting.set(planned)
        try:
            for call in calls:
                call()
        finally:
            _drafting.reset(token)
        draft, most = _Draft([], []), max((plan.scratch_bytes for plan, _ in planned), default=0)
        shared = self._scratch_of(draft, most) if most > SMALL_SCRATCH else None
        for plan, values in planned:
            if nbytes := plan.scratch_bytes:
                values.append(shared if nbytes > SMALL_SCRATCH else self._scratch_of(draft, nbytes))
            for launch, *reaches in plan.steps:
                spans = ([(values[at] + first, values[at] + end) for at, first, end in each] for each in reaches)
                draft.nodes.append(graph.Node([filled(launch, values)], *spans))
        return draft

    def _scratch_of(self, draft: _Draft, nbytes: int) -> int:
        with lasting():
            draft.scratch.append(allocate((nbytes,), uint8, self.device))
        return self._address(draft.scratch[-1])

    def _repeater(self, nodes: Sequence[graph.Node]) -> Callable[[], None]:
        driver.load_all(node.launch for node in nodes)
        starters = [driver.starter(node.launch) for node in nodes]  # They keep their kernels loaded.
        captured = graph.capture(self.library.cuda, nodes, starters)
        return lambda kernels=starters: captured.launch()  # type: ignore[misc]

    def _as_graph(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        draft = self._draft(siblings.joined(self, list(calls)))
        repeat = self._repeater(graph.batched(draft.nodes))

        def run(scratch: object = draft.scratch) -> None:
            self._note_stream()
            repeat()

        return run

    def prepare(self, calls: Iterable[Callable[[], None]]) -> Callable[[], None]:
        """One CUDA graph, which the driver then repeats by itself. Another rung gets a graph of its own."""
        listed = list(calls)
        ready = {self.rung: self._as_graph(listed)}

        def run() -> None:
            if listeners and replayed(self, listed, self._as_graph):
                return None
            if self.rung not in ready:
                ready[self.rung] = self._as_graph(listed)
            return ready[self.rung]()

        return run

    def source(self, primitive: str, *args: Any) -> str:
        nodes = self._draft([lambda: getattr(self, primitive)(*args)]).nodes
        return "\n".join(node.launch.source.rpartition(read("elements.cuh"))[2] for node in nodes)


def filled(launch: Launch, values: list[Any]) -> Launch:
    return launch.changed(lambda x: values[x.value] + x.offset if type(x) is Hole else x)
