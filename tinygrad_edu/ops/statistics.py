"""Means, spreads, quantiles and counts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..autograd.inplace import is_recorded
from ..core import dtypes, primitives, scalar
from ..core.array import restrided
from ..core.dispatch import backends
from ..core.dtypes import DType
from ..core.layout import Shape
from .calling import op
from .complex_numbers import complex
from .conversion import check_floating, check_not_negative, floating
from .creation import as_tensor, zeros
from .gathering import Scatter, picked_by
from .pointwise import formula, two_sums
from .reductions import Dims, ValuesAndIndices, as_reduced, count_of, reduced_dims, with_dims_last
from .sorting import searchsorted

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "bincount", "corrcoef", "cov", "histc", "mean", "median", "mode", "nanmean", "quantile", "std", "std_mean",
    "var", "var_mean",
]  # fmt: skip


@op
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Averages the elements along `dim`, or all of them. Integers must be converted to floats first."""
    x, dims = input if dtype is None else input.to(dtype), reduced_dims(input, dim)
    check_floating("mean", x)
    return x.sum(dims, keepdim) / count_of(x, dims)


@op
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Averages the elements along `dim`, or all of them, and leaves out those that are NaN."""
    check_floating("nanmean", input.to(dtype))
    return input.nansum(dim, keepdim, dtype=dtype) / (~input.isnan()).sum(dim, keepdim)


_APART = formula("apart", lambda do, x, first: x - first)
_SQUARED = formula("squared", lambda do, x, centre: (x - centre) * (x - centre))
_MEAN = formula("mean", lambda do, first, total, count: first + total / count)
_VARIANCE = formula(
    "variance", lambda do, total, squares, count, freedom: do.maximum(squares - total * total / count, 0) / freedom
)


def is_measured_in_one_pass(x: Tensor, dims: Shape) -> bool:
    is_plain = dtypes.widened(x.dtype) is dtypes.float32 and dims and x.numel() and not is_recorded(x)
    return bool(is_plain) and backends[x.device].is_launch_bound


def mean_and_variance(x: Tensor, dims: Shape, correction: float = 0, with_mean: bool = True) -> tuple[Any, Tensor]:
    """With `keepdim`, in float32 at least. mean(x**2) - mean(x)**2 would cancel when the mean is large.

    So the mean is taken out first, in a pass of its own. A GPU spares that pass: it takes out the first element, and
    adds up in float64, which has digits to spare for what then still cancels.
    """
    count, wide = count_of(x, dims), dtypes.widened(x.dtype)
    freedom = max(count - correction, 0)
    if not is_measured_in_one_pass(x, dims):
        centre = x.sum(dims, True, dtype=wide) / count
        return centre, _SQUARED.giving(wide).sum(dims, x, centre) / freedom
    first = restrided(x, x._layout._replace(shape=primitives.reduced_shape(x._layout.shape, dims, True)))
    total, squares = two_sums(_APART, _SQUARED, dtypes.float64, dims, x, first)
    variance = _VARIANCE.giving(wide, dtypes.float64)(total, squares, count, freedom)
    return _MEAN.giving(wide, dtypes.float64)(first, total, count) if with_mean else None, variance


def _var_and_mean(
    with_mean: bool,
    x: Tensor,
    dim: Any = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: Any = None,
) -> tuple[Tensor, Any]:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 0 if unbiased is False else 1
    check_floating("var", x)
    dims, shape = reduced_dims(x, dim), x._layout.shape
    if x.dtype.is_complex:
        (real, of_real), (imag, of_imag) = (mean_and_variance(part, dims, correction) for part in (x.real, x.imag))
        centre, variance = complex(real, imag), of_real + of_imag
    else:
        centre, variance = mean_and_variance(x, dims, correction, with_mean)
    return as_reduced(variance, shape, dims, keepdim), as_reduced(centre, shape, dims, keepdim) if with_mean else None


_ROOT = formula("root", lambda do, v: do.where(v == 0, 0, do.sqrt(do.where(v == 0, 1, v))))


@op
def var(
    input: Tensor, dim: Any = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: Any = None
) -> Tensor:
    """Computes the variance: the sum of squared distances from the mean, divided by n - 1, or by n - correction."""
    return _var_and_mean(False, input, dim, unbiased, keepdim, correction=correction)[0]


@op
def std(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The square root of `var`, with its arguments. Where that is 0, so is the gradient."""
    return _ROOT(_var_and_mean(False, input, *args, **kwargs)[0])


@op
def var_mean(input: Tensor, dim: Any = None, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """Returns the variance and the mean, as a pair. It takes the arguments of `var`."""
    return _var_and_mean(True, input, dim, *args, **kwargs)


@op
def std_mean(input: Tensor, dim: Any = None, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """Returns the standard deviation and the mean, as a pair. It takes the arguments of `std`."""
    variance, centre = _var_and_mean(True, input, dim, *args, **kwargs)
    return _ROOT(variance), centre


def _picked(x: Tensor, rows: Tensor, indices: Tensor, dim: Dims, keepdim: bool) -> ValuesAndIndices:
    results = picked_by(rows, -1, indices), indices
    return ValuesAndIndices(*(as_reduced(each, x._layout.shape, reduced_dims(x, dim), keepdim) for each in results))


@op
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle elements. With `dim`, values and indices."""
    if dim is None and not input.numel():
        return input.sum() * math.nan
    rows = with_dims_last(input, reduced_dims(input, dim))
    middle = rows.argsort(-1).narrow(-1, (rows.shape[-1] - 1) // 2, 1)
    has_nan, first_nan = rows.isnan().max(-1, True)
    found = _picked(input, rows, first_nan.where(has_nan, middle), dim, keepdim)
    if dim is not None:
        return found
    ties = (input == found.values) | input.isnan()  # They share the gradient.
    return input.where(ties, 0).sum() / ties.sum() if input.requires_grad else found.values


@op
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The smallest of the most frequent values, and where it last occurs."""
    rows = with_dims_last(input, reduced_dims(input, dim))
    ordered, order = rows.detach().sort(-1)
    ends = searchsorted(ordered, ordered, right=True)
    last = ends.gather(-1, (ends - searchsorted(ordered, ordered)).argmax(-1, True)) - 1
    return _picked(input, rows, order.gather(-1, last), dim, keepdim)


@op
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """Finds the value below which the fraction q of the elements lie, along `dim` or of all, so 0.5 gives the median.

    Between two elements, it interpolates as `interpolation` says.
    """
    check_floating("quantile", input)
    levels, dims = as_tensor(q, input.dtype, input.device), reduced_dims(input, dim)
    if not input.numel() or levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise RuntimeError("quantile needs a tensor with elements, and a number or a vector q between 0 and 1.")
    rows = with_dims_last(input, dims).sort(-1).values
    last = rows.shape[-1] - 1
    ranks = (levels.flatten() * last).expand(*rows.shape[:-1], -1).masked_fill(rows[..., -1:].isnan(), last)
    below, above = ranks.detach().floor(), ranks.detach().ceil()
    weights = {
        "linear": ranks - below,
        "midpoint": 0.5,
        "lower": 0,
        "higher": 1,
        "nearest": ranks.detach().round() - below,
    }
    if interpolation not in weights:
        raise ValueError(f"quantile: interpolation must be one of {', '.join(weights)}, not {interpolation!r}.")
    y = rows.gather(-1, below.long()).lerp(rows.gather(-1, above.long()), weights[interpolation])
    shape = as_reduced(y[..., 0], input._layout.shape, dims, keepdim).shape
    return y.movedim(-1, 0).reshape(*levels.shape, *shape) if levels.ndim else y.reshape(shape)


@op
def cov(input: Tensor, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    """Estimates the matrix of covariances between variables. Each row is a variable, and each column an observation."""
    if input.ndim > 2:
        raise RuntimeError(f"cov takes a vector or a matrix, not shape {tuple(input.shape)}.")
    rows = floating(input if input.ndim == 2 else input.reshape(1, input.numel()))
    for name, given, kind in (("fweights", fweights, dtypes.Kind.INTEGER), ("aweights", aweights, dtypes.Kind.FLOAT)):
        if given is not None:
            error = RuntimeError(f"cov: {name} needs {rows.shape[1]} {kind.name.lower()}s, none below 0, as a vector.")
            primitives.require(given.dtype.kind is kind and given.ndim <= 1 and given.numel() == rows.shape[1], error)
            primitives.require(given >= 0, error)
    x = rows.to(dtypes.promote_types(rows.dtype, dtypes.float64))  # The weights' gradient is a small difference.
    importance = 1 if aweights is None else aweights
    weights = x.real.new_ones(x.shape[1]) * importance * (1 if fweights is None else fweights)
    centred = x - (x * weights).sum(1, True) / weights.sum()
    freedom = weights.sum() - correction * ((weights * importance).sum() / weights.sum() if x.shape[1] else 1)
    return (centred * weights @ centred.mH / freedom.clamp(min=0)).squeeze().to(rows.dtype)


@op
def corrcoef(input: Tensor) -> Tensor:
    """Computes the correlation, from -1 to 1, of each pair of rows: their covariance over both standard deviations."""
    c = cov(input)
    if not c.ndim:
        return c / c
    spread = c.diagonal().sqrt()
    return (c / spread[:, None] / spread).clamp(-1, 1)


@op
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Counts how often each of 0, 1, 2, ... occurs in a vector of integers, or adds up the `weights` of each."""
    if input.ndim != 1 or input.dtype.kind is not dtypes.Kind.INTEGER or (len(input) and int(input.amin()) < 0):
        raise RuntimeError("bincount needs a vector of integers, none below 0.")
    check_not_negative("bincount", minlength=minlength)
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount needs a weight for each of {len(input)} numbers, not {tuple(weights.shape)}.")
    weights = weights if weights is None or weights.dtype is dtypes.float32 else weights.to(dtypes.float64)
    return _counted(input.long(), weights, max(int(input.amax()) + 1 if len(input) else 0, minlength))


def _counted(bins: Tensor, weights: Tensor | None, size: int) -> Tensor:
    values = bins.new_ones(()).expand(bins.shape) if weights is None else weights
    return Scatter.apply(zeros(size, dtype=values.dtype, device=bins.device), values, 0, bins, scalar.add, True)


_BIN = formula(
    "bin",
    lambda do, x, low, high, width, bins: do.where(
        (x >= low) & (x <= high), do.minimum((x - low) * bins / width, bins - 1), bins
    ),
    floating=True,
)


@op
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Counts the elements in each of `bins` equal intervals from `min` to `max`, which by default span the data."""
    if bins < 1:
        raise RuntimeError(f"histc needs at least one bin, not {bins}.")
    x = input.detach().flatten()
    if min == max and len(x):
        min, max = x.min().item(), x.max().item()
    if min == max:
        min, max = min - 1, max + 1
    if not -math.inf < min < max < math.inf:
        raise RuntimeError(f"histc needs a finite range, not {min} to {max}. Pass min and max.")
    places = _BIN.giving(dtypes.int64, dtypes.widened(floating(x[:0]).dtype))(x, min, max, max - min, bins)
    return _counted(places, None, bins + 1)[:bins].to(input.dtype)  # One more takes what lies outside.
