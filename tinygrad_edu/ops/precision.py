"""Which ops may run in 16 bits, and which need float32. An op that is in no list here pays nothing for any of it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tinygrad_edu_kernels.table import Entry

from ..autograd.calls import Call
from ..autograd.modes import calling_with, setting, visiting
from ..core.array import Array
from ..core.device import Device
from ..core.dtypes import DType, float32, float64

#: Under autocast, these round their operands to 16 bits. They are products, which tensor cores speed up, and whose
#: accumulators are kept in float32 all the same.
NARROWED = {
    "addbmm", "addmm", "addmv", "baddbmm", "bilinear", "bmm", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "einsum", "linear", "matmul", "mm", "mv", "scaled_dot_product_attention",
    "tensordot",
}  # fmt: skip

#: These add up many terms, or take small differences of large ones. So they work in float32 from start to end, and
#: round only their result. Under autocast they do not even do that.
WIDENED = {
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cdist", "cosine_embedding_loss", "cosine_similarity",
    "cross_entropy", "dist", "group_norm", "hinge_embedding_loss", "huber_loss", "instance_norm", "kl_div", "l1_loss",
    "layer_norm", "log_softmax", "logsumexp", "margin_ranking_loss", "mean", "mse_loss", "nanmean", "nll_loss", "norm",
    "normalize", "pairwise_distance", "poisson_nll_loss", "rms_norm", "smooth_l1_loss", "soft_margin_loss", "softmax",
    "softmin", "std", "std_mean", "triplet_margin_loss", "var", "var_mean", "vector_norm",
}  # fmt: skip

#: Like those, but the result is narrow again under autocast too.
WIDENED_INSIDE = {"adaptive_avg_pool1d", "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm"}

#: They widen inside by themselves, and under autocast they hand the wide result back.
ACCUMULATING = {"cumprod", "cumsum", "prod", "sum"}

#: Of the ops that widen, these read their first argument as it is, and store their result as `stored_as` says.
_READ_NARROW = {
    "batch_norm",
    "cross_entropy",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "log_softmax",
    "rms_norm",
    "softmax",
}

_WITH_STATE = {"batch_norm", "instance_norm"}  # Their running statistics are changed in place, so cannot be copies.
Targets = dict[Device, DType]


class Autocast(NamedTuple):
    targets: Targets
    during: Call | None  # It holds only for the pass in which it was entered: a gradient has its forward's dtypes.


autocasting: ContextVar[Autocast | None] = ContextVar("autocasting", default=None)


def in_force() -> Targets:
    state = autocasting.get()
    return state.targets if state and state.during is visiting.get() else {}


def restored(targets: Targets) -> AbstractContextManager[None]:
    """For running a forward pass again, during backward."""
    return setting(autocasting, Autocast(targets, visiting.get()) if targets else None)


def stored_as(op: str, x: Array) -> DType:
    """The dtype of the result of an op that widens x."""
    return float32 if x.dtype.is_narrow and x.device in in_force() and op not in WIDENED_INSIDE else x.dtype


def _is_narrow(x: Any) -> bool:
    return isinstance(x, Array) and x.dtype.is_narrow


def _call(function: Callable[..., Any], change: Callable[[Any], Any], args: Any, kwargs: Any) -> Any:
    """The op's own parts are not cast again."""
    return calling_with(
        autocasting, None, function, *map(change, args), **{key: change(x) for key, x in kwargs.items()}
    )


def _narrowing(entry: Entry) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not autocasting.get():
            return entry.run(*args, **kwargs)
        targets = in_force()

        def narrowed(x: Any) -> Any:  # Made afresh each time: one that was kept from `no_grad` would cut the graph.
            if type(x) in (list, tuple):
                return type(x)(map(narrowed, x))
            if isinstance(x, Array.result_class) and x.dtype.is_floating_point and x.dtype is not float64:
                return x.to(targets.get(x.device, x.dtype))
            return x

        return _call(entry.run, narrowed, args, kwargs)

    return call


def _widening(entry: Entry) -> Callable[..., Any]:
    name, first_name = entry.name, entry.own.__code__.co_varnames[0]

    def call(*args: Any, **kwargs: Any) -> Any:
        function = entry.run
        x: Any = args[0] if args else kwargs.get(first_name)
        if not _is_narrow(x) and not (len(args) > 1 and _is_narrow(args[1]) and autocasting.get()):
            return function(*args, **kwargs)
        stays_wide = x.device in in_force() and name not in WIDENED_INSIDE
        if name in ACCUMULATING and not stays_wide:
            return function(*args, **kwargs)
        state = (*args[1:3], kwargs.get("running_mean"), kwargs.get("running_var")) if name in _WITH_STATE else ()

        def widened(each: Any) -> Any:
            is_kept = any(each is kept for kept in state) or (each is x and name in _READ_NARROW)
            return each.to(float32) if _is_narrow(each) and not is_kept else each

        def rounded(y: Any) -> Any:
            return y.to(kwargs.get("dtype") or x.dtype) if y.dtype is float32 else y

        if name in _READ_NARROW:  # It has to see whether autocast is on.
            result = function(*map(widened, args), **{key: widened(each) for key, each in kwargs.items()})
        else:
            result = _call(function, widened, args, kwargs)
        if stays_wide or any(each is float32 for each in args):  # That is a `dtype`, given by position.
            return result
        return tuple(map(rounded, result)) if isinstance(result, tuple) else rounded(result)

    return call


def with_precision(entry: Entry) -> Callable[..., Any] | None:
    """What to run in place of an op that is in one of the lists. It also casts for an override of that op."""
    if entry.name in NARROWED:
        return functools.wraps(entry.own)(_narrowing(entry))
    if entry.name in WIDENED | WIDENED_INSIDE | ACCUMULATING:
        return functools.wraps(entry.own)(_widening(entry))
    return None
