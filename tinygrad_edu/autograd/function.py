"""`Function`: an op's forward beside its gradient. `apply` runs the one and records the other."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ..core.array import Array, restrided
from ..core.elementwise import announce_write
from ..core.site import user_site
from .cuts import follow
from .modes import current_call, grad_enabled, observers, pause
from .node import Call, Constant, Node, Operation

if TYPE_CHECKING:
    from .._tensor import Tensor


class Context:
    """What forward leaves for backward. Set any attribute on it; pass tensors to `save_for_backward`."""

    needs_input_grad: tuple[bool, ...]
    saved_tensors: tuple[Any, ...] = ()
    materialize_grads = True
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        """Keeps tensors until backward has used them, and checks that nothing changes them meanwhile."""
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares inputs that forward changed in place, and returns."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward gets None for a result that was not used, in place of zeros."""
        self.materialize_grads = value

    def with_saved(self, tensors: tuple[Any, ...]) -> Context:
        other = copy.copy(self)
        other.saved_tensors = tensors
        return other

    def __repr__(self) -> str:
        return f"Context({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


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
        """Runs `forward` and, if an argument needs a gradient, records a node."""
        ctx = Context()
        sources: list[Node | None] = []
        needs: tuple[bool, ...] = ()
        recording, wanted, constants = grad_enabled.get(), False, False
        for x in args:
            if recording and isinstance(x, Array) and (node := x._node if x._base is None else x._current_node()):  # type: ignore[attr-defined]
                sources.append(node)
                needs, wanted = needs + (True,), True
            else:
                sources.append(None)
                needs, constants = needs + (False,), True
        ctx.needs_input_grad = needs
        builtin = cls.builtin
        if cls.primitive or (builtin and not wanted):
            result = cls.forward(ctx, *args)
        else:
            token = grad_enabled.set(False)  # This op is one node, whatever its forward is made of.
            try:
                if cls.setup_context is None:
                    result = cls.forward(ctx, *args)
                else:
                    result = cls.forward(*args)
                    cls.setup_context(ctx, args, result)
            finally:
                grad_enabled.reset(token)

        call = current_call.get()
        if not wanted or (type(result) is Array.result_class and not result.dtype.is_differentiable):
            if call is None and (recording or pause.get()):
                follow(cls.name, args, result, pause.get())
            return result

        arguments: Sequence[Any] = ()
        if constants:
            arguments = list(args)
            for at, x in enumerate(args):
                if isinstance(x, Array):
                    arguments[at] = ... if sources[at] else Constant(x)
        call = call or Call(cls.name, user_site(3 if builtin else 2), arguments)
        if builtin and type(result) is not tuple:
            node = Operation(result, call)
            node.function, node.ctx, node.sources = cls, ctx, sources
            if (saved := ctx.saved_tensors) and saved[-1] is result:
                node.saved_outputs = {len(saved) - 1: 0}
                result = restrided(result, result._layout)
            elif result._base is not None:
                result = restrided(result, result._layout)
            result._node = node
        else:
            node, result = _record_any(cls, ctx, call, args, sources, result)
            if node is None:
                return result
        if ctx.saved_tensors:
            node.watch_saved()
        if constants:
            node.arguments = arguments
        for observe in observers.get():
            observe(node)
        return result


class Op(Function):
    """A built-in Function.

    It returns new tensors, saves its result last if at all, and may leave out trailing gradients that are None.
    Unless it says otherwise, it is complex-differentiable, so that its rule for real numbers also serves complex ones.
    """

    builtin = True
    holomorphic = True


def _record_any(
    function: type[Function], ctx: Context, call: Call, args: Sequence[Any], sources: list[Node | None], result: Any
) -> tuple[Any, Any]:
    """The general case: several results, some without a gradient, and some that are inputs or views of them."""
    from . import inplace  # It is built on Function.

    results = list(result) if isinstance(result, tuple) else [result]
    tracked = {
        index: y
        for index, y in enumerate(results)
        if isinstance(y, Array.result_class)
        and y.dtype.is_differentiable
        and not any(y is other for other in ctx._non_differentiable)
    }
    if not tracked:
        return None, result
    for x in ctx._dirty:
        announce_write(function.name, x)  # Forward may have written through NumPy, unseen.

    node = Operation(next(iter(tracked.values())), call)
    node.function, node.ctx, node.sources = function, ctx, sources
    node.outputs = [y._signature if isinstance(y, Array) else None for y in results]
    inputs = [x for x in args if isinstance(x, Array.result_class)]
    unchanged = [x for x in inputs if not any(x is dirty for dirty in ctx._dirty)]
    node.saved_outputs = {
        position: index
        for position, saved in enumerate(ctx.saved_tensors)
        for index, y in tracked.items()
        if saved is y and not any(y is x for x in unchanged)
    }
    ctx.saved_tensors = tuple(x.detach() if at in node.saved_outputs else x for at, x in enumerate(ctx.saved_tensors))
    for index, y in tracked.items():
        results[index] = attached = node.attach(y, index)
        if any(y is x for x in ctx._dirty):
            inplace.rebase(y, attached)
            results[index] = y
        elif aliased := [x for x in inputs if x._storage is y._storage]:
            inplace.become_view_of(attached, aliased[0], function.builtin)
    return node, tuple(results) if isinstance(result, tuple) else results[0]
