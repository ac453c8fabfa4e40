"""Checks gradient rules against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_edu_kernels.table import replaceable

from ..core import dtypes
from ..core.array import Array
from ..core.primitives import from_host, to_host
from .derivatives import grad
from .modes import grad_enabled, setting

if TYPE_CHECKING:
    from .._tensor import Tensor


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


def _as_reals(tensors: Sequence[Tensor]) -> NDArray[np.float64]:
    """All elements in one vector, in which a complex number is two entries."""
    parts = [np.array(to_host(x), order="C").reshape(-1).view(x.dtype.to_real().numpy) for x in tensors]
    return np.concatenate(parts, dtype=np.float64)


def _like(reals: NDArray[np.float64], x: Tensor) -> Tensor:
    return from_host(reals.astype(x.dtype.to_real().numpy).view(x.dtype.numpy).reshape(x.shape), x.device)


def _outputs(function: Callable[..., Any], args: Sequence[Any]) -> list[Tensor]:
    result = function(*args)
    return [y for y in (result if isinstance(result, (tuple, list)) else [result]) if y.dtype.is_differentiable]


@replaceable
def central_differences(f: Callable[[NDArray[Any]], Any], x: NDArray[Any], step: float) -> list[Any]:
    """For each element of the vector x, the slope of f from a little below it to a little above."""
    return [(f(x + nudge) - f(x - nudge)) / (2 * step) for nudge in step * np.eye(x.size)]


def _by_differences(function: Callable[..., Any], args: Sequence[Any], position: int, eps: float) -> NDArray[Any]:
    x = args[position]

    def at(reals: NDArray[np.float64]) -> NDArray[np.float64]:
        # In place, because `function` may reach x by another way than its arguments, as it does a module's weights.
        x.detach().copy_(_like(reals, x))
        return _as_reals(_outputs(function, args))

    centre = _as_reals([x])
    try:
        return np.array(central_differences(at, centre, eps)).T
    finally:
        x.detach().copy_(_like(centre, x))


def _by_rules(outputs: Sequence[Tensor], x: Tensor) -> NDArray[Any]:
    rows = []
    for y in outputs:
        for unit in np.eye(_as_reals([y]).size):
            found = grad(y, x, _like(unit, y), retain_graph=True, materialize_grads=True) if y.requires_grad else None
            rows.append(_as_reals(found or [x.new_zeros(x.shape)]))
    return np.array(rows)


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compares the Jacobian of `func` from backward with the one from central differences. Use float64 inputs."""
    args = [inputs] if isinstance(inputs, Array) else list(inputs)
    positions = [at for at, x in enumerate(args) if getattr(x, "requires_grad", False)]
    if not positions:
        raise ValueError("gradcheck needs at least one input with requires_grad=True.")
    for position in positions:
        x: Any = args[position]
        with setting(grad_enabled, True):
            outputs = _outputs(func, args)
            coarsest = max((each.dtype.to_real() for each in (x, *outputs)), key=lambda dtype: dtypes.finfo(dtype).eps)
            if coarsest is not dtypes.float64 and dtypes.finfo(coarsest).eps / eps > max(atol, rtol):
                raise ValueError(
                    f"gradcheck cannot judge a function in {coarsest}: with a step of {eps}, rounding alone would "
                    "make a right rule look wrong. Make the inputs and any model float64, with .double()."
                )
            analytic = _by_rules(outputs, x)
            numeric = _by_differences(func, args, position, eps).reshape(analytic.shape)
        wrong = np.argwhere(~np.isclose(analytic, numeric, rtol, atol))
        if len(wrong) and not raise_exception:
            return False
        if len(wrong):
            row, column = wrong[0]
            raise GradcheckError(
                f"The derivative of output element {row} by element {column} of input {position} is "
                f"{analytic[row, column]:.6g} by backward, and {numeric[row, column]:.6g} by finite differences. "
                f"{len(wrong)} of {analytic.size} derivatives disagree."
                + ("" if coarsest is dtypes.float64 else f" In {coarsest} that may be rounding: try .double().")
            )
    return True


def gradgradcheck(func: Callable[..., Any], inputs: Any, **options: Any) -> bool:
    """`gradcheck` for the gradient of `func`, which checks its second derivatives."""
    args: list[Any] = [inputs] if isinstance(inputs, Array) else list(inputs)
    random = np.random.default_rng(0)
    seeds = [_like(random.normal(size=_as_reals([y]).size), y).requires_grad_() for y in _outputs(func, args)]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        xs = values[: len(args)]
        ys, dys = zip(*((y, dy) for y, dy in zip(_outputs(func, xs), values[len(args) :]) if y.requires_grad))
        wanted = [x for x in xs if getattr(x, "requires_grad", False)]
        return grad(ys, wanted, dys, create_graph=True, materialize_grads=True)

    return gradcheck(gradients, [*args, *seeds], **options)
