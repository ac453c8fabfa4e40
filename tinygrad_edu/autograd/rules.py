"""What the engine does around a gradient rule, so that a rule can be just its formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..core.array import Array
from ..core.primitives import full

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .context import Context
    from .node import Node, Operation


def fitted(node: Operation, dx: Tensor, source: Node) -> Tensor:
    """Undoes broadcasting and promotion, so that no rule has to."""
    shape, _, dtype, device = source.signature
    if not isinstance(dx, Array) or dx.device is not device:
        found = f"a tensor on {dx.device}" if isinstance(dx, Array) else f"a {type(dx).__name__}"
        raise TypeError(f"The gradient of {node.call} must be a tensor on {device}, and is {found}.")
    got = dx._layout.shape
    if got != shape:
        if len(got) < len(shape) or any(n not in (1, m) for n, m in zip(shape[::-1], got[::-1])):
            raise RuntimeError(
                f"{node.function.__name__}.backward returned a gradient of shape {got} for an input of "
                f"shape {shape}, in {node.call}. The two must match."
            )
        dx = dx.sum_to_size(shape)  # An element that was used many times collects from every use.
    return dx if dx.dtype is dtype else (dx if dtype.is_complex else dx.real).to(dtype)


def run_in_general(node: Operation, rule: Callable[..., Any], ctx: Context, grad: Any) -> Sequence[Any]:
    """For several results, for complex ones, and for a user's op, whose rule may be wrong about the count."""
    grads = [grad] if node.outputs is None else grad.spread(node.outputs, ctx.materialize_grads)
    # For complex numbers the gradient is dy * conj(f'(x)). That is conj(conj(dy) * f'(x)), so a rule written for
    # real numbers serves unchanged.
    if node.function.holomorphic and node.signature[2].is_complex:
        results = as_sequence(rule(ctx, *(dy.conj_physical() for dy in grads)))
        return [None if dx is None else dx.conj_physical() for dx in results]
    results, count = as_sequence(rule(ctx, *grads)), len(node.sources)
    if not node.function.builtin and (len(results) < count or any(dx is not None for dx in results[count:])):
        raise RuntimeError(
            f"{node.function.__name__}.backward returned {len(results)} gradients for the {count} arguments of "
            f"{node.call}. Return one for each, with None for those that need none."
        )
    return results


def as_sequence(grads: Any) -> Sequence[Any]:
    return grads if isinstance(grads, (tuple, list)) else (grads,)


class Gradients(dict[int, "Tensor"]):
    """The gradient of an op with several results: that of each result, by its position."""

    def __add__(self, other: Gradients) -> Gradients:
        return Gradients({**self, **{at: self[at] + dy if at in self else dy for at, dy in other.items()}})

    def spread(self, outputs: Sequence[Any], zeros: bool) -> list[Tensor | None]:
        return [
            self[at] if at in self else full(output[0], 0, *output[2:]) if zeros and output else None
            for at, output in enumerate(outputs)
        ]
