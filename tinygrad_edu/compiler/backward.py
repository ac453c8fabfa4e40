"""Backward from the results of a compiled function, when the caller runs it outside.

The arena has been overwritten by then. So backward is a second compiled function, which runs forward again first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._tensor import Tensor
from ..autograd import derivatives
from ..autograd.calls import within
from ..autograd.function import Context, Function
from ..autograd.modes import enable_grad, is_grad_enabled
from ..core import primitives
from ..core.generator import drawing_privately
from ..core.storage import tick
from .capture import Outcome, Owner, Trace, owned
from .nesting import flatten
from .replay import bytes_of


def gradients_of(function: Callable[..., Any], leaves: Sequence[Owner]) -> Callable[..., Any]:
    def gradients(call: Any, dys: dict[int, Tensor], create_graph: bool) -> Any:
        flatten(call, inputs := list[Tensor](), [])
        flatten(function(*call[0], **call[1]), outputs := list[Tensor](), [])
        targets = [owned(leaf, inputs) for leaf in leaves]
        with _without_hooks(targets):  # They fire when the caller's backward reaches them.
            ys = [outputs[at] for at in dys]
            return derivatives.grad(ys, targets, list(dys.values()), create_graph=create_graph, allow_unused=True)

    return gradients


@contextmanager
def _without_hooks(tensors: Sequence[Tensor]) -> Iterator[None]:
    hooks = {x._node: x._node.hooks for x in tensors if x._node}
    try:
        for node in hooks:
            node.hooks = None
        yield
    finally:
        for node, its_own in hooks.items():
            node.hooks = its_own


@contextmanager
def _as_before(outcome: Outcome) -> Iterator[None]:
    """Forward must draw the same random numbers, and must not move a running mean a second time."""
    state = [(bytes_of(storage), primitives.pack(bytes_of(storage)), storage.version) for storage in outcome.originals]
    try:
        with drawing_privately():
            for generator, offset in outcome.offsets.items():
                generator._position.offset = offset
            for storage, original in outcome.originals.items():
                bytes_of(storage).copy_(bytes_of(original))
            yield
    finally:
        for x, current, version in state:
            x.copy_(current)._storage.version = version


class Compiled(Function):
    """The function runs again, and then its own backward."""

    repeatable = False

    @staticmethod
    def forward(ctx: Context, trace: Trace, outcome: Outcome, run_backward: Any, *tensors: Tensor) -> Any:
        """`tensors` are the arguments, and then the leaves that are none."""
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(y for at, y in enumerate(outcome.tensors) if at not in trace.differentiable))
        ctx.trace, ctx.outcome, ctx.run_backward, ctx.time = trace, outcome._replace(tensors=[]), run_backward, tick()
        return tuple(outcome.tensors)

    @staticmethod
    def backward(ctx: Context, *dys: Tensor | None) -> tuple[Any, ...]:
        trace, tensors, create_graph = ctx.trace, ctx.saved_tensors, is_grad_enabled()
        if any(storage.version > ctx.time for storage in trace.state - trace.written):
            raise RuntimeError(
                "A tensor that a compiled function read was changed in place before backward. Change it afterwards."
            )
        arguments, given = tensors[: len(trace.inputs)], {at: dy for at, dy in enumerate(dys) if dy is not None}
        with _as_before(ctx.outcome), enable_grad():
            found = within(None, ctx.run_backward, arguments, given, create_graph)
        by_tensor = {leaf if isinstance(leaf, int) else id(leaf): dx for leaf, dx in zip(trace.leaves, found)}
        return None, None, None, *(by_tensor.get(at if at < len(arguments) else id(x)) for at, x in enumerate(tensors))
