"""Derivatives of a function at a point, as in `torch.autograd.functional`. Inputs are a tensor, or a tuple of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.array import Array
from ..core.missing import missing_from
from .linear import Derivative, shaped_like, tensors_of

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]
__getattr__ = missing_from(__name__)


def _at(func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> Derivative:
    found = Derivative(lambda xs: func(*xs) if isinstance(xs, tuple) else func(xs), inputs, create_graph)
    if strict and not found.is_connected():
        raise RuntimeError("An output does not depend on one of the inputs. With strict=False, that gives zeros.")
    return found


def _vector(v: Any, like: Any, what: str) -> Any:
    """Only for one number can it be left out."""
    if v is None and [x.numel() for x in tensors_of(like)] != [1]:
        raise RuntimeError(f"Give the vector v. It can be left out only if the function's {what} is one number.")
    return shaped_like(like, [x.new_ones(x.shape) for x in tensors_of(like)]) if v is None else v


def _gradient(func: Callable[..., Any], inputs: Any, strict: bool, values: list[Any]) -> Callable[..., Any]:
    """As a function. What `func` gives is appended to `values`."""

    def gradient(*xs: Any) -> Any:
        first = _at(func, xs if isinstance(inputs, tuple) else xs[0], True, strict)
        if not isinstance(y := first.outputs, Array.result_class) or y.numel() != 1:
            raise RuntimeError("A Hessian is that of a function which returns one tensor with one element.")
        values.append(y)
        return first.vjp(y.new_ones(y.shape))

    return gradient


def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and the product of `v` with its Jacobian."""
    found = _at(func, inputs, create_graph, strict)
    return found.outputs, found.vjp(_vector(v, found.outputs, "output"))


def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and the product of its Jacobian with `v`."""
    found = _at(func, inputs, create_graph, strict)
    return found.outputs, found.jvp(_vector(v, inputs, "input"))


def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and input, a tensor with the dimensions of the one and then of the other. It is always a loop."""
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f'The strategy is "reverse-mode" or "forward-mode", not {strategy!r}.')
    return _at(func, inputs, create_graph, strict).jacobian(forward=strategy == "forward-mode")


def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that gives one number: the Jacobian of its gradient."""
    return jacobian(_gradient(func, inputs, strict, []), inputs, create_graph, strict, strategy=outer_jacobian_strategy)


def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and the product of `v` with its Hessian, which is never built."""
    values: list[Any] = []
    _, product = vjp(_gradient(func, inputs, strict, values), inputs, v, create_graph, strict)
    return values[0] if create_graph else values[0].detach(), product


def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and the product of its Hessian with `v`. If that is symmetric, `vhp` is faster."""
    values: list[Any] = []
    _, product = jvp(_gradient(func, inputs, strict, values), inputs, v, create_graph, strict)
    return values[0] if create_graph else values[0].detach(), product
