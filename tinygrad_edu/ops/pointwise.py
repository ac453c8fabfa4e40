"""Base classes for ops that are one elementwise kernel, so that each such op is little more than its gradient."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import is_recorded
from ..core import primitives, scalar
from ..core.array import Array, wrap
from ..core.dispatch import backends
from ..core.dtypes import DType, widened
from ..core.elementwise import elementwise
from ..core.expr import ScalarOp
from ..core.layout import Layout, Shape, broadcast
from .calling import op, prepare_out, renamed

if TYPE_CHECKING:
    from .._tensor import Tensor


_ALL_OF_THEM = sys.maxsize  # As `conditions`: no operand is promoted.


class Pointwise(BuiltIn):
    """Saves nothing for backward."""

    kernel: ClassVar[ScalarOp]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.primitive = vars(cls).get("primitive", cls.forward.__module__ == __name__)

    @classmethod
    def forward(cls, ctx: Context, *operands: Any) -> Tensor:
        return elementwise(cls.kernel, *operands)

    @classmethod
    def into(cls, out: Tensor | None, *operands: Any) -> Tensor:
        """`apply`, or with `out` the kernel alone, which then writes straight there."""
        if out is None:
            return cls.apply(*operands)
        prepare_out(cls.name, out, lambda: broadcast(cls.name, [getattr(x, "shape", ()) for x in operands]), *operands)
        return elementwise(cls.kernel, *operands, out=out)


class SavesInputs(Pointwise):
    @classmethod
    def forward(cls, ctx: Context, *operands: Any) -> Tensor:
        ctx.save_for_backward(*operands)
        return elementwise(cls.kernel, *operands)


class SavesOutput(Pointwise):
    """The output suffices for the gradient, so the input can be freed."""

    @classmethod
    def forward(cls, ctx: Context, *operands: Any) -> Tensor:
        y = elementwise(cls.kernel, *operands)
        ctx.save_for_backward(y)
        return y


class Stepwise(Pointwise):
    """y is flat between its jumps, so dx = 0."""

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> list[Tensor]:
        return [dy.new_zeros(dy.shape)] * len(ctx.needs_input_grad)


def stepwise(name: str, function: Callable[..., Any], **rules: Any) -> type[Pointwise]:
    """An op with no useful derivative: one that rounds, compares, or works on bits."""
    kernel = ScalarOp(name, function, **rules)
    return type(name, (Stepwise,), {"name": name, "kernel": kernel, "__doc__": Stepwise.__doc__})


class formula:
    """Runs `function(do, *operands)` as one kernel, or op by op if it is itself being differentiated.

    It may use operators, and the functions of `do` that scalars and tensors both have, such as `do.exp`.
    """

    def __init__(self, name: str, function: Callable[..., Any], **rules: Any) -> None:
        self.function, self.kernel = function, ScalarOp(name, partial(function, scalar), **rules)

    def __call__(self, *operands: Any) -> Tensor:
        if is_recorded(*operands):
            return self.function(sys.modules[__package__], *operands)
        return elementwise(self.kernel, *operands)

    def sum(self, dims: Shape, *operands: Any) -> Tensor:
        """The sum of the results, with `keepdim`."""
        if not dims:
            return self(*operands)
        if is_recorded(*operands):
            return self(*operands).sum(dims, True)
        return primitives.reduce_results(scalar.add, self.kernel, operands, dims)

    @lru_cache(maxsize=1024)  # noqa: B019  # Formulas are never dropped.
    def giving(self, dtype: DType, within: DType | None = None) -> formula:
        """The same, but stored as `dtype`, and worked out `within` that or float32, whatever its operands' dtypes.

        So 16-bit operands need no wide copy, and a wide result needs no second kernel to round it.
        """
        function, conditions, wide = self.function, self.kernel.conditions, within or widened(dtype)

        def converted(do: Any, *operands: Any) -> Any:
            values = (x.to(wide) if hasattr(x, "to") else x for x in operands[conditions:])
            return function(do, *operands[:conditions], *values).to(dtype)

        return formula(self.kernel.name, converted, conditions=_ALL_OF_THEM)


@lru_cache(maxsize=1024)
def _pair(first: formula, second: formula) -> ScalarOp:
    return ScalarOp(
        second.kernel.name, lambda *x: scalar.make_complex(first.kernel(*x), second.kernel(*x)), conditions=_ALL_OF_THEM
    )


def two_sums(first: formula, second: formula, dtype: DType, dims: Shape, *operands: Any) -> tuple[Tensor, Tensor]:
    """Of two formulas of the same operands. On a GPU that is one pass: they travel as one complex number's parts."""
    first, second, device = (
        first.giving(dtype),
        second.giving(dtype),
        next(x.device for x in operands if isinstance(x, Array)),
    )
    if not (dims and dtype.is_floating_point and backends[device].is_launch_bound) or is_recorded(*operands):
        return first.sum(dims, *operands), second.sum(dims, *operands)
    both = primitives.reduce_results(scalar.add, _pair(first, second), operands, dims)
    shape, strides = both._layout.shape, tuple([2 * stride for stride in both._layout.strides])
    return wrap(both._storage, Layout(shape, strides, 0), dtype), wrap(both._storage, Layout(shape, strides, 1), dtype)


def scalar_op(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """Makes one kernel, on every backend, of a function that is written for single numbers.

    It may use operators, `.where`, and methods such as `.exp()` and `.maximum(y)`. If a gradient is needed it runs op
    by op, so for speed in training call it from the `forward` and `backward` of an `autograd.Function`.
    """
    name = function.__name__.replace("<lambda>", "scalar_op")
    kernel = ScalarOp(name, function)

    def run(*operands: Any) -> Tensor:
        return function(*operands) if is_recorded(*operands) else elementwise(kernel, *operands)

    run.__module__ = function.__module__  # It is the user's code, which te.compile never skips.
    return op(renamed(run, name, function.__doc__))
