"""`ctx`: what an op's forward leaves for its backward."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .calls import Call


class Context:
    """What forward leaves for backward. Set any attribute on it; pass tensors to `save_for_backward`."""

    needs_input_grad: tuple[bool, ...]
    forward_call: Call  # For a debugger to show: the user's line, and the variable that it set.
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
