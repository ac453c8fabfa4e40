"""The model, compiled for one size and kind of batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .._tensor import Tensor
from ..autograd.modes import setting
from ..compiler import compile
from ..compiler.ir import Kernel, View
from ..compiler.recorder import Recorder
from ..core.array import allocate, lasting
from ..core.capturing import capturing
from ..core.undoing import undoing
from ..nn import Module
from .guard import Guard, check_mode, check_nothing_is_kept, minds_its_mode

MOST_CAPTURES = 8  # By then `compile` replays, or has said what keeps changing.


class Captured(NamedTuple):
    kernels: list[Kernel]
    inputs: View
    answers: View


class Plan:
    """The model between two tensors that stay where they are, so that a replay allocates nothing.

    The checks cost a replay nothing: they run with the model's Python, and a change to the model runs that again.
    """

    outputs: Tensor

    def __init__(self, model: Callable[..., Any], inputs: Tensor, host: Callable[[Tensor], NDArray[Any]]) -> None:
        self.inputs = inputs
        self.unchecked: Captured | None = None  # The latest capture, until the lane has seen that its rows stay apart.
        self._guards: list[Guard] = []  # One for each capture since the last replay.

        def forward(model: Callable[..., Any]) -> None:
            self._forward(model)

        self._compiled = compile(lambda: forward(model))  # So it watches the model for changes, and not this plan.
        self.run()
        self.host_inputs, self.host_outputs = host(inputs), host(self.outputs)

    def run(self) -> None:
        """Goes on until a replay, which shows that the model has stopped changing. On an error, that is put back."""
        try:
            for captures in range(MOST_CAPTURES):
                self._compiled()
                if len(self._guards) == captures:
                    break
        except BaseException:
            for guard in reversed(self._guards):
                guard.put_back()
            raise
        finally:
            self._guards.clear()

    def _forward(self, model: Callable[..., Any]) -> None:
        recorder = capturing.get()
        assert isinstance(recorder, Recorder)
        check_mode(modules_of(model))
        inputs = recorder.view(self.inputs)
        self._guards.append(Guard())
        with setting(undoing, self._guards[-1]):
            answers = model(self.inputs.clone())  # It may write to that. If it does not, no copy is made.
        self._check_form(answers)
        self.unchecked = Captured(list(recorder.kernels), inputs, recorder.view(answers))
        self.outputs.copy_(answers)
        del answers
        check_nothing_is_kept(recorder, inputs.value)
        check_mode(filter(minds_its_mode, (scope.module for scope, _ in recorder._paths.values())))

    def _check_form(self, answers: Any) -> None:
        count = len(self.inputs)
        if not isinstance(answers, Tensor) or answers.shape[:1] != (count,):
            found = f"shape {tuple(answers.shape)}" if isinstance(answers, Tensor) else f"a {type(answers).__name__}"
            raise TypeError(f"For {count} requests the model must return a tensor of as many rows, not {found}.")
        if not hasattr(self, "outputs"):
            with setting(capturing, None), lasting():
                self.outputs = allocate(answers._layout.shape, answers.dtype, answers.device)
        if (answers.shape, answers.dtype) != (self.outputs.shape, self.outputs.dtype):
            raise RuntimeError("The model's answers have changed their shape or dtype. Make a new Pipeline.")


def modules_of(model: Callable[..., Any]) -> list[Module]:
    """Of a module, or of one whose method it is. Those behind a function show only when it runs."""
    owner = getattr(model, "__self__", model)
    return list(owner.modules()) if isinstance(owner, Module) else []
