"""Runs entries of the tape one kernel at a time, just as they would have run without `te.compile`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tinygrad_edu_kernels.locks import renewed_by_fork

from ...autograd.calls import Call, within
from ...autograd.modes import calling_with, visiting
from ...core.array import allocate, wrap
from ...core.dispatch import Backend, backends, untapped
from ...core.dtypes import uint8
from ...core.layout import Layout
from ...core.storage import Storage
from ..tracing.forms import Action, Datum, Entry, Operand, Placed, filled_in
from ..tracing.nesting import Same


class CheckFailed(Exception):
    """Its argument is the error that the op wanted raised."""


def interpret(entries: Sequence[Entry], kept: Collection[Any], checks: bool) -> dict[Any, Storage]:
    """Returns the memory of the handles that are to be `kept`. That of any other is freed after its last use."""
    actions = [action for action in filled_in(entries) if checks or action.primitive != "require"]
    last_use = {x.handle: action for action in actions for x in action.args if type(x) is Placed}
    memory: dict[Any, Storage] = {}
    gradients: dict[Call, Call] = {}
    for action in actions:
        call = action.cause
        if action.phase == "backward" and not call.undoes:  # Backward's own call was skipped, and this is forward's.
            if call not in gradients:
                gradients[call] = calling_with(visiting, call, Call, call.name, call.site)
            call = gradients[call]
        within(call, _run, action, memory)
        for x in action.args:
            if type(x) is Placed and last_use[x.handle] is action and x.handle not in kept:
                memory.pop(x.handle, None)
    return memory


class Checker:
    """The checks of one recipe. They run in every call, so all that can be made ready for them is."""

    def __init__(self, entry: Entry, given: int) -> None:
        """Each call has other storages for the first `given` blanks."""
        form, self._lock = entry.form.checks, renewed_by_fork()
        self.blanks = [blank for blank in form.extents if blank < given]
        self._steps: list[tuple[str, list[Any], dict[int, Operand]]] = []
        memory: dict[Any, Storage] = {}
        for blanked, action in zip(form.actions, filled_in([entry._replace(form=form)])):
            blanks = {at: x for at, x in enumerate(blanked.args) if type(x) is Operand and x.blank < given}
            args = [None if at in blanks else _real(x, memory) for at, x in enumerate(action.args)]
            self._steps.append((action.primitive, args, blanks))

    def passes(self, storages: Mapping[int, Storage], offsets: Sequence[int]) -> bool:
        with self._lock:
            try:
                for primitive, ready, blanks in self._steps:
                    args = ready[:]
                    for at, (blank, start, shape, strides, dtype) in blanks.items():
                        layout = Layout(shape, strides, (offsets[blank] + start) // dtype.itemsize)
                        args[at] = wrap(storages[blank], layout, dtype)
                    _launch(untapped(backends[args[0].device]), primitive, *args)
            except CheckFailed:
                return False
        return True


def _run(action: Action, memory: dict[Any, Storage]) -> None:
    out, *args = (_real(x, memory) for x in action.args)
    _launch(backends[out.device], action.primitive, out, *args)


def _launch(backend: Backend, primitive: str, out: Any, *args: Any) -> None:
    if primitive == "map":
        backend.map(out, args[0], args[1:])
    elif primitive == "upload":
        backend.upload(out, np.frombuffer(args[0], out.dtype.numpy).reshape(out._layout.shape))
    elif primitive == "require":
        kind, message = args[0]
        if not backend.holds(out, error := kind(*message)):
            raise CheckFailed(error)
    elif primitive == "call":
        args[0](*args[2:])
    else:
        getattr(backend, primitive)(out, *args)


def _real(x: Any, memory: dict[Any, Storage]) -> Any:
    if type(x) is Placed:
        handle = x.handle
        if not isinstance(handle, Storage) and handle not in memory:
            memory[handle] = allocate((handle.size[0],), uint8, handle.size[1])._storage
        return wrap(memory.get(handle, handle), x.layout, x.dtype)  # type: ignore[arg-type]
    if type(x) is Datum:
        return x.raw if x.kind is bytes else x.number
    return x.thing if type(x) is Same else x
