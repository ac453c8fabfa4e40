"""`Function`: an op's forward beside its gradient. `apply` runs the one and records the other."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tinygrad_edu_kernels.table import looked_up

from ..core.array import Array
from .calls import enter, running
from .context import Context
from .modes import calling_with, grad_enabled
from .node import Node
from .recording import record


class Function:
    """Subclass this to add an op, and call it with `apply`.

    ```python
    class Cube(te.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            return dy * 3 * x**2
    ```

    `backward` gets a gradient for each result and returns one for each argument. If an argument was broadcast or
    promoted, its gradient may have the result's shape and dtype.
    """

    name: ClassVar[str]
    builtin: ClassVar[bool] = False
    primitive: ClassVar[bool] = False  # Its forward calls no other op, so recording need not be switched off for it.
    holomorphic: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True  # Running forward again gives the result again.
    setup_context: ClassVar[Callable[..., None] | None] = None

    def __init_subclass__(cls) -> None:
        if not isinstance(vars(cls).get("name"), str):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower() if cls.builtin else cls.__name__

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("A Function needs a static method forward(ctx, ...).")

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("This Function has no gradient. Give it a static method backward(ctx, dy).")

    def __call__(self, *args: Any) -> None:
        raise TypeError(f"Write {type(self).__name__}.apply(...): a Function is not instantiated.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Runs `forward`. If an argument needs a gradient, the result gets a node, which remembers how it was made."""
        if running.call is None:
            return enter(cls.name, cls.apply, args, {})
        sources: list[Any] = list(map(source_of, args)) if grad_enabled.get() else [None] * len(args)
        ctx = Context()
        ctx.needs_input_grad = tuple(map(bool, sources))
        result = cls.forward(ctx, *args) if cls.primitive else cls._forward_unrecorded(ctx, args)
        return record(cls, ctx, args, sources, result) if True in ctx.needs_input_grad else result

    @classmethod
    def _forward_unrecorded(cls, ctx: Context, args: Sequence[Any]) -> Any:
        """The op is one node, whatever other ops its forward is made of."""
        if cls.builtin and True not in ctx.needs_input_grad:
            return cls.forward(ctx, *args)
        if cls.setup_context is None:
            return calling_with(grad_enabled, False, cls.forward, ctx, *args)
        result = calling_with(grad_enabled, False, cls.forward, *args)
        calling_with(grad_enabled, False, cls.setup_context, ctx, args, result)
        return result


def source_of(x: Any) -> Node | None:
    """An argument's node, if it needs a gradient. A view's may have to be brought up to date first."""
    return (x._node if x._base is None else x._current_node()) if isinstance(x, Array) else None  # type: ignore[attr-defined]


class BuiltIn(Function):
    """A built-in Function.

    It returns new tensors, saves its result last if at all, and may leave out trailing gradients that are None.
    Unless it says otherwise, it is complex-differentiable, so that its rule for real numbers also serves complex ones.
    """

    builtin = True
    holomorphic = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if isinstance(vars(cls).get("backward"), staticmethod):
            looked_up(cls.backward)
