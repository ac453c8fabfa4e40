"""`te.explain`: what each stage of the elementwise pipeline decided."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.dispatch import Backend
from ..core.elementwise import Plan
from ..core.listening import Listener


@dataclass(frozen=True)
class Stages:
    """One elementwise kernel's way through the pipeline: `stages` maps each stage's name to its result."""

    op: str
    stages: dict[str, str]

    def __repr__(self) -> str:
        width = max(map(len, self.stages))
        rows = (
            f"  {name:{width}}  " + text.replace("\n", "\n" + " " * (width + 4)) for name, text in self.stages.items()
        )
        return "\n".join([self.op, *rows])


class Explanation(tuple[Stages, ...]):
    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self)) or "No elementwise kernel ran."

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def _stages(plan: Plan, backend: str) -> Stages:
    def listed(values: Any) -> str:
        return ", ".join(map(str, values))

    operands, output = plan.operands, plan.output
    types = listed(x.dtype.name if x.device else f"Python {x.dtype.kind.name.lower()}" for x in operands)
    return Stages(
        plan.program.name,
        {
            "check devices": f"{listed(x.device for x in operands if x.device)} -> {plan.device}".lstrip(),
            "promote dtypes": f"{types} -> {plan.common.name}",
            "broadcast": f"{listed(x.shape for x in operands)} -> {output.shape}, read with strides "
            + listed(plan.strides),
            "order and merge": f"dimensions in the order {plan.order} -> loops of {plan.loop_shape}, "
            f"read with strides {listed(plan.loop_strides[1:])}",
            "output": f"{'allocated' if plan.allocates else 'checked'}: {plan.dtype.name}, shape {output.shape}, "
            f"strides {output.strides}",
            "run": f"on the {backend} backend, {plan.count} times:\n{plan.program}",
        },
    )


class _Plans(Listener):
    def __init__(self) -> None:
        self.heard: list[Stages] = []

    def on_kernel(self, kernel: partial[Any], backend: Backend, primitive: str, run: Callable[[], Any]) -> Any:
        if primitive == "map":
            self.heard.append(_stages(kernel.args[1], backend.name))
        return run()


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Explanation:
    """Calls `function`, and returns the stages of each elementwise kernel that it ran.

    For example `te.explain(te.add, a, b)` or `te.explain(lambda: a.T * 2)`.
    """
    with _Plans() as plans:
        function(*args, **kwargs)
    return Explanation(plans.heard)
