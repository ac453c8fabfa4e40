"""What public ops have in common: one entry in the graph, `out=`, and a form that works in place."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..autograd.cuts import follow
from ..autograd.inplace import is_recorded, write_result
from ..autograd.modes import current_call, grad_enabled, pause
from ..autograd.node import Call, noted
from ..core import scalar
from ..core.array import Array, allocate, wrap
from ..core.elementwise import Operand, check_output, elementwise, shares_memory
from ..core.layout import Shape
from ..core.site import user_site
from .precision import autocasting, with_precision

if TYPE_CHECKING:
    from .._tensor import Tensor

R = TypeVar("R")

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
#: As in PyTorch, the `out=` of these must have just the result's dtype, and may not be one of the inputs.
_STRICT_ABOUT_OUT = {"aminmax", "complex", "gather", "index_select", "multinomial", "polar", "take"}


def composite(function: Callable[..., R]) -> Callable[..., R]:
    """Marks a public op. However many nodes it records, the graph shows one call, under its name.

    The op also gains `out=`, and NumPy's spellings `axis=` and `keepdims=`.
    """
    name, code = function.__name__, function.__code__
    extras = {"out", *_NUMPY_KEYWORDS} - set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    usual, casting = with_precision(function)

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not extras.isdisjoint(kwargs):
            kwargs = {_NUMPY_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
            out = kwargs.pop("out", None)
            return op(*args, **kwargs) if out is None else deliver(name, op(*args, **kwargs), out, *args)
        is_outermost = current_call.get() is None and (grad_enabled.get() or pause.get())
        try:  # The mode changes inside it, so that Ctrl-C cannot leave it on.
            if is_outermost:
                given = (*args, *kwargs.values()) if kwargs else args
                current_call.set(call := Call(name, user_site(2), noted(given)))
                call.composition = function
            result = (casting if casting and autocasting.get() else usual)(*args, **kwargs)
            if is_outermost and getattr(result, "_node", None) is None:
                follow(name, given, args[:1] if result is None else result, pause.get())
            return result
        except AttributeError as error:
            if not isinstance(error.obj, Array) and any(error.obj is x for x in (*args, *kwargs.values())):
                kind = type(error.obj).__name__
                raise TypeError(f"{name} needs a tensor, not {kind}. Convert it with te.tensor(...).") from None
            raise
        finally:
            if is_outermost:
                current_call.set(None)

    return op


def renamed(function: Callable[..., R], name: str, doc: str | None = None) -> Callable[..., R]:
    """Names a function that a factory has made, for tracebacks, errors and `help`."""
    function.__name__ = function.__qualname__ = name
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__doc__ = doc or function.__doc__
    return function


def refuse(op: str, **unsupported: object) -> None:
    """For arguments of PyTorch's that are not honoured here. Pass each as true if the user gave it."""
    for argument, given in unsupported.items():
        if given:
            raise NotImplementedError(f"{op}: PyTorch's argument `{argument}` is not supported. Leave it out.")


def prepare_out(op: str, out: Tensor, shape: Callable[[], Shape], *inputs: Any) -> None:
    """Checks `out=`. As in PyTorch, an empty vector is given the result's shape."""
    if not isinstance(out, Array):
        raise TypeError(f"{op}: out= must be a tensor, not {type(out).__name__}.")
    if is_recorded(out, *inputs):
        raise RuntimeError(f"{op}: out= cannot be differentiated. Use the result instead, or work under no_grad.")
    if out._layout.shape == (0,):
        room = allocate(shape(), out.dtype, out.device)
        wrap(room._storage, room._layout, out.dtype, into=out)


def _check_fits(op: str, result: Tensor, target: Tensor) -> None:
    check_output(scalar.ScalarOp(op, scalar.copy), Operand(*target._signature), result._layout.shape, result.dtype)


def deliver(op: str, result: Any, out: Any, *inputs: Any) -> Any:
    """Copies a finished result, or each of several, into `out=`."""
    if isinstance(result, tuple):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{op} has {len(result)} results, so out= must be a tuple of {len(result)} tensors.")
        return getattr(result, "_make", tuple)(deliver(op, *pair, *inputs) for pair in zip(result, out))
    prepare_out(op, out, lambda: result._layout.shape, result)
    _check_fits(op, result, out)
    if op in _STRICT_ABOUT_OUT and (
        out.dtype is not result.dtype or any(isinstance(x, Array) and shares_memory(out, x) for x in inputs)
    ):
        raise RuntimeError(f"{op}: out= must be a tensor of {result.dtype} that shares no memory with an input.")
    return elementwise(scalar.copy, result, out=out)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Makes `add_` from `add`."""
    name = f"{function.__name__}_"

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not is_recorded(input, *args, *kwargs.values()):
            return function(input, *args, **kwargs, out=input)

        def compute() -> Tensor:
            _check_fits(name, result := function(input, *args, **kwargs), input)
            return result

        return write_result(name, input, compute)

    return composite(renamed(method, name, f"`{function.__name__}`, in place."))
