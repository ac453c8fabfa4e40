"""What happens to a gradient besides being passed on: hooks see it, and a tensor's `.grad` collects it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from tinygrad_edu_kernels.locks import renewed_by_fork

from ..core.array import Array
from ..core.undoing import before_change
from .modes import grad_enabled, looking
from .node import Node

if TYPE_CHECKING:
    from .._tensor import Tensor

accumulating = renewed_by_fork()  # Two threads that add to one `.grad` at once would lose a term.


class Collector:
    """Of one backward pass. Only the nodes in `depositing` add to a `.grad`, unless that is None."""

    _endings: tuple[Callable[[], None], ...] = ()  # What hooks want to be called when the pass is over.

    def __init__(self, depositing: Collection[Node] | None) -> None:
        self._depositing = depositing

    def collect(self, node: Node, grad: Any) -> Any:
        """Returns the gradient, as the node's hooks have left it."""
        if grad is None:
            return None
        if node.hooks and not looking.get():
            grad = _run_hooks(node, grad)
        is_deposited = self._depositing is None or node in self._depositing
        if is_deposited and node.owner and (tensor := node.owner()) is not None:
            with accumulating:
                _accumulate(tensor, grad)
            for hook in list(node.after.values()) if node.after else ():
                if (ending := hook(tensor)) and ending not in self._endings:
                    self._endings += (ending,)
        return grad

    def finish(self) -> None:
        for ending in self._endings:
            ending()


def _run_hooks(node: Node, grad: Tensor) -> Tensor:
    for hook in list((node.hooks or {}).values()):
        changed = hook(grad)
        if changed is not None:
            if not isinstance(changed, Array) or (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
                raise RuntimeError(
                    f"The hook {getattr(hook, '__name__', hook)} must return None, or a tensor like the one it was "
                    f"given: shape {tuple(grad.shape)} and {grad.dtype}."
                )
            grad = changed
    return grad


def _accumulate(tensor: Tensor, grad: Tensor) -> None:
    before_change(tensor)
    if (total := tensor.grad) is None:
        tensor._grad = grad.clone(memory_format="contiguous_format")  # One gradient can reach several leaves.
    elif grad_enabled.get():
        tensor._grad = total + grad
    else:
        total.add_(grad)
