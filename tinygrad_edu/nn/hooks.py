"""How a module's backward hooks get into the graph: as ops that change nothing, around its forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._tensor import Tensor
from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import is_recorded
from ..autograd.modes import looking


class BackwardHook(BuiltIn):
    """y = x, and backward shows the gradients to a hook, which may replace them."""

    holomorphic = False

    @staticmethod
    def forward(ctx: Context, report: Callable[..., Any], *xs: Any) -> tuple[Any, ...]:
        ctx.report = report
        ctx.set_materialize_grads(False)
        return tuple(x.clone() if needed else x for x, needed in zip(xs, ctx.needs_input_grad[1:]))

    @staticmethod
    def backward(ctx: Context, *dys: Any) -> tuple[Any, ...]:
        return None, *(dys if looking.get() else ctx.report(dys))


def _watched(values: Sequence[Any], report: Callable[..., Any]) -> tuple[Any, ...]:
    results = BackwardHook.apply(report, *values)
    return tuple(y if isinstance(x, Tensor) and x.requires_grad else x for x, y in zip(values, results))


def with_backward_hooks(module: Any, hooks: Sequence[Callable[..., Any]], args: Sequence[Any], kwargs: Any) -> Any:
    grad_output: list[Any] = []
    inputs_need_grad, count = is_recorded(*args), len(args)

    def at_inputs(grad_input: tuple[Any, ...]) -> tuple[Any, ...]:
        outputs = grad_output.pop() if grad_output else ()
        for hook in hooks:
            changed = hook(module, grad_input, outputs)
            grad_input = grad_input if changed is None else changed
        return grad_input

    def at_outputs(grads: tuple[Any, ...]) -> tuple[Any, ...]:
        grad_output.append(grads)
        if not inputs_need_grad:
            at_inputs((None,) * count)
        return grads

    output = module.forward(*_watched(args, at_inputs), **kwargs)
    return _watched(output, at_outputs) if type(output) is tuple else _watched([output], at_outputs)[0]
