"""The model, compiled for one size and kind of batch."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._tensor import Tensor
from ..autograd.modes import calling_with
from ..compiler.ir import Kernel, View
from ..compiler.passes.order import Options
from ..compiler.runtime.plans import Plans
from ..compiler.tracing.forms import Placed
from ..compiler.tracing.lowering import Lowering
from ..compiler.tracing.pieces import Piece
from ..compiler.tracing.shortcuts import Tracer
from ..core.array import allocate, lasting
from ..core.storage import Storage
from ..core.tracing import untraced
from ..core.undoing import undoing
from ..nn import Module
from .guard import Guard, KeptRequest, check_mode, kept_from, minds_its_mode, where

MOST_TRIES = 6  # By then a model has filled its caches.


class Captured(NamedTuple):
    kernels: list[Kernel]
    inputs: View
    answers: View


class _Whole(Tracer):
    must_be_whole = "A Pipeline"  # It has to see all the kernels of a batch, to tell whether requests stay apart.


class Plan:
    """The model between two tensors that stay where they are, so that a replay allocates nothing.

    The model's Python runs for every batch, so a change to the model takes effect, and is checked, at once.
    """

    outputs: Tensor

    def __init__(self, model: Callable[..., Any], inputs: Tensor) -> None:
        self.inputs, self._model = inputs, model
        self.unchecked: Captured | None = (
            None  # The latest kernels, until the lane has seen that their rows stay apart.
        )
        self._plans = Plans(model, Options())
        self._known: Any = None  # What those were made from.
        self.pinned: tuple[Any, ...] = ()  # On a GPU, the host's copies of the inputs and the outputs.
        self.run()

    def run(self) -> None:
        """Goes on until the model does what it did the time before. On an error, what it has changed is put back."""
        guards: list[Guard] = []
        try:
            for _ in range(MOST_TRIES):
                tape, known = _Whole(self._plans), self._known
                guards.append(Guard())
                tape.run(self._forward, tape, guards[-1])
                if self._known is known:
                    return
            what = f"`{name}`" if (name := guards[-1].changed()) else "a number or a tensor that it uses"
            raise RuntimeError(
                f"The model changes {what} in every call, so an answer would depend on the requests before it. "
                "Let each request carry its own state."
            )
        except BaseException:
            for guard in reversed(guards):
                guard.put_back()
            raise

    def _forward(self, tape: Tracer, guard: Guard) -> None:
        check_mode(modules_of(self._model))
        answers = calling_with(undoing, guard, self._model, self.inputs.clone())  # It may write to that.
        self._check_form(answers)
        self.outputs.copy_(answers)
        del answers
        if _all_about(tape.piece()) != self._known:
            self._look_at_the_kernels(tape)
        check_mode(filter(minds_its_mode, (module for module in _modules_that_ran(tape) if module.training)))

    def _look_at_the_kernels(self, tape: Tracer) -> None:
        if tape.piece().outputs:
            gc.collect()  # They may only be waiting for that.
        lowered = untraced(partial(Lowering, piece := tape.piece(), (), checks=True))
        inputs, answers = (lowered.view(Placed(x._storage, x._layout, x.dtype)) for x in (self.inputs, self.outputs))
        if kernel := kept_from(lowered.step, inputs.value):
            raise KeptRequest(
                f"The model keeps a tensor that it computed from a request{where(kernel.origin.site)}. With such "
                "state, one request could change the answers to later ones. Store nothing in forward or a hook, and "
                "then make a new Pipeline."
            )
        self.unchecked, self._known = Captured(list(lowered.step.kernels), inputs, answers), _all_about(piece)

    def _check_form(self, answers: Any) -> None:
        count = len(self.inputs)
        if not isinstance(answers, Tensor) or answers.shape[:1] != (count,):
            found = f"shape {tuple(answers.shape)}" if isinstance(answers, Tensor) else f"a {type(answers).__name__}"
            raise TypeError(f"For {count} requests the model must return a tensor of as many rows, not {found}.")
        if not hasattr(self, "outputs"):
            with lasting():
                self.outputs = allocate(answers._layout.shape, answers.dtype, answers.device)
        if (answers.shape, answers.dtype) != (self.outputs.shape, self.outputs.dtype):
            raise RuntimeError("The model's answers have changed their shape or dtype. Make a new Pipeline.")


def _all_about(piece: Piece) -> Any:
    """But for the random numbers, and for what NumPy lends."""
    entries = [entry.original or entry for entry in piece.entries]
    outside = (each for entry in entries for each in entry.handles if isinstance(each, Storage))
    tensors = [each.made_at for each in outside if not each.borrowed]
    return piece.key, tensors, [entry.data for entry in entries if not entry.sources]


def _modules_that_ran(tape: Tracer) -> list[Module]:
    found = {}
    for scope in (call.scope for entry in tape.entries for call in entry.calls):
        while scope and id(scope) not in found:
            found[id(scope)], scope = scope.module, scope.parent
    return list(found.values())


def modules_of(model: Callable[..., Any]) -> list[Module]:
    """Of a module, or of one whose method it is. Those behind a function show only when it runs."""
    owner = getattr(model, "__self__", model)
    return list(owner.modules()) if isinstance(owner, Module) else []
