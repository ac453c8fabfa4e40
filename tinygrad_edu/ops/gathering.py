"""Reading and writing along one dimension, at positions that a tensor names. Each is the other's gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..autograd.function import BuiltIn, Context
from ..core import dtypes, primitives, scalar
from ..core.array import Array, restrided
from ..core.elementwise import elementwise
from ..core.expr import ScalarOp
from ..core.layout import Shape, axis, broadcast
from .calling import op, refuse
from .conversion import check_same_dtype
from .views import atleast_1d

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "gather", "index_add", "index_copy", "index_fill", "index_select", "scatter", "scatter_add", "scatter_reduce",
    "take", "take_along_dim",
]  # fmt: skip


def _trimmed(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """The part of `x` that `index` covers in the other dimensions."""
    shape = (*index._layout.shape[:dim], x._layout.shape[dim], *index._layout.shape[dim + 1 :])
    return restrided(x, x._layout._replace(shape=shape))


class Gather(BuiltIn):
    """y[i] = x[index[i]], so dx[index[i]] += dy[i]."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, dim: int, index: Tensor, trusted: bool = False) -> Tensor:
        ctx.save_for_backward(index)
        ctx.dim, ctx.shape = dim, x._layout.shape
        return primitives.gather(_trimmed(x, dim, index), dim, index, trusted)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        (index,) = ctx.saved_tensors
        return Scatter.apply(dy.new_zeros(()).expand(ctx.shape), dy, ctx.dim, index, scalar.add, True)


class Scatter(BuiltIn):
    """y is x with src[i] put at, or added to, y[index[i]]. So dsrc[i] = dy[index[i]]."""

    @staticmethod
    def forward(
        ctx: Context, x: Tensor, src: Tensor, dim: int, index: Tensor, op: ScalarOp | None, trusted: bool = False
    ) -> Tensor:
        wide = dtypes.widened(x.dtype)  # Many small terms must not be rounded away one by one.
        y = primitives.pack(x, wide)
        primitives.scatter(_trimmed(y, dim, index), dim, index, src.to(wide), op, trusted)
        y = y.to(x.dtype)
        ctx.save_for_backward(index, *((x, src, y) if op in (scalar.maximum, scalar.minimum) else ()))
        ctx.dim, ctx.op = dim, op
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor]:
        (index, *contest), dim = ctx.saved_tensors, ctx.dim
        if ctx.op is scalar.mul:
            raise NotImplementedError("Scattering by multiplication has no gradient here. Add logarithms instead.")
        if contest:  # For a maximum or minimum, the winners share dy.
            x, src, y = contest
            x_won, src_won = x == y, src == gather(y, dim, index)
            share = dy / scatter_add(x_won.long(), dim, index, src_won.long())
            return share.where(x_won, 0), gather(share, dim, index).where(src_won, 0)
        return dy if ctx.op else scatter(dy, dim, index, 0), gather(dy, dim, index)


def picked_by(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather`, for an index that the engine has made or checked. A check would wait for a GPU to catch up."""
    return Gather.apply(x, axis(dim, x.ndim), index, True) if x.ndim else x.gather(dim, index)


def selected_by(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`index_select`, likewise."""
    return picked_by(x, dim, _spread("index_select", x, dim, index))


def as_index(op: str, index: Tensor) -> Tensor:
    if not isinstance(index, Array) or (index.dtype not in (dtypes.int64, dtypes.int32) and index.numel()):
        found = getattr(index, "dtype", type(index).__name__)
        raise RuntimeError(f"{op}: indices must be a tensor of int64 or int32, not {found}. Convert with .long().")
    return index if index.dtype is dtypes.int64 else index.to(dtypes.int64)


def _check_covers(op: str, shape: Shape, dim: int | None, index: Tensor) -> None:
    wanted = index._layout.shape
    if len(wanted) != len(shape) or any(n > size for d, (n, size) in enumerate(zip(wanted, shape)) if d != dim):
        raise RuntimeError(
            f"{op}: an index of shape {wanted} does not fit shape {shape}. It needs as many dimensions, and "
            f"may not be larger{'' if dim is None else f' except in dimension {dim}'}."
        )


def _prepared(op: str, x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, int, Tensor]:
    dim, index = axis(dim, x.ndim), as_index(op, index)
    x, index = atleast_1d(x, index if index.numel() else index.reshape((0,) * max(x.ndim, 1)))
    _check_covers(op, x._layout.shape, dim, index)
    return x, dim, index


@op
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """Picks an element along `dim` for each one of `index`. For dim 1, y[i, j] = input[i, index[i, j]]."""
    refuse("gather", sparse_grad=sparse_grad)
    y = Gather.apply(*_prepared("gather", input, dim, index))
    return y if y.shape == index.shape else y.reshape(index.shape)


def _scatter(name: str, input: Tensor, dim: int, index: Tensor, src: Any, op: ScalarOp | None) -> Tensor:
    x, dim, index = _prepared(name, input, dim, index)
    if not isinstance(src, Array.result_class):
        src = x.new_full((), src)
    check_same_dtype(name, src, x)
    if not src.ndim or not index.numel():
        src = (src.sum().to(x.dtype) if src.ndim else src).expand(index.shape)
    _check_covers(name, src._layout.shape, None, index)
    y = Scatter.apply(x, src if src.shape == index.shape else src[tuple(map(slice, index.shape))], dim, index, op)
    return y if input.ndim else y.reshape(())


@op
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Tensor:
    """A copy of `input` in which, for dim 1, y[i, index[i, j]] = src[i, j]. Of repeated indices the last wins."""
    ops = {None: None, "add": scalar.add, "multiply": scalar.mul}
    if reduce not in ops:
        raise ValueError(f'scatter: reduce must be "add" or "multiply", not {reduce!r}.')
    return _scatter("scatter", input, dim, index, value if src is None else src, ops[reduce])


@op
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Returns a copy with `src` added at the places in `index`. For dim 1, y[i, index[i, j]] += src[i, j]."""
    return _scatter("scatter_add", input, dim, index, src, scalar.add)


@op
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `scatter_add`, but what meets at one place is combined by "sum", "prod", "mean", "amax" or "amin".

    With `include_self=False`, the old value at such a place takes no part.
    """
    lowest, highest = dtypes.extremes(input.dtype)
    ops = {"sum": (scalar.add, 0), "mean": (scalar.add, 0), "prod": (scalar.mul, 1)}
    ops |= {"amax": (scalar.maximum, lowest), "amin": (scalar.minimum, highest)}  # type: ignore[dict-item]
    if reduce not in ops:
        raise ValueError(f"scatter_reduce: reduce must be one of {', '.join(ops)}, not {reduce!r}.")
    op, neutral = ops[reduce]
    y = _scatter("scatter_reduce", input if include_self else scatter(input, dim, index, neutral), dim, index, src, op)
    if reduce != "mean":
        return y
    counts = scatter(input.new_full(input.shape, int(include_self)), dim, index, 1, reduce="add").clamp(min=1)
    return y / counts if y.dtype.is_differentiable else y // counts


def _spread(op: str, x: Tensor, dim: int, index: Tensor) -> Tensor:
    """A vector of positions along `dim`, repeated over the other dimensions of `x`."""
    dim, index = axis(dim, x.ndim), as_index(op, index)
    if index.ndim > 1:
        raise IndexError(f"{op} takes a vector of indices, not shape {tuple(index.shape)}.")
    shape = (*x.shape[:dim], index.numel(), *x.shape[dim + 1 :])
    return index.reshape(index.numel(), *[1] * (len(shape) - dim - 1)).expand(shape)


def _spread_for(op: str, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    spread = _spread(op, x, dim, index)
    if atleast_1d(source).shape != spread.shape:
        raise RuntimeError(f"{op}: the source must have shape {tuple(spread.shape)}, not {tuple(source.shape)}.")
    return spread


_FROM_THE_FRONT = ScalarOp("from_the_front", lambda at, size: scalar.where((at < 0) & (at >= -size), at + size, at))


def from_the_front(index: Tensor, size: int) -> Tensor:
    """Counts negative indices from the end. One that is too far back stays as it is, for the error."""
    return elementwise(_FROM_THE_FRONT, index, size)


@op
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Copies the slices along `dim` that `index` lists, in that order. For dim 0, y[i] = input[index[i]]."""
    y = gather(input, dim, _spread("index_select", input, dim, index))
    return y if input.ndim else y.reshape(())


@op
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    """Returns a copy in which slice i of `source`, times `alpha`, is added to slice index[i] along `dim`."""
    spread = _spread_for("index_add", input, dim, index, source)
    return _scatter("index_add", input, dim, spread, source if alpha == 1 else source * alpha, scalar.add)


@op
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Returns a copy in which slice i of `source` replaces slice index[i] along `dim`."""
    return _scatter("index_copy", input, dim, _spread_for("index_copy", input, dim, index, source), source, None)


@op
def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """Returns a copy in which the slices along `dim` that `index` lists are filled with `value`."""
    dim, size = axis(dim, input.ndim), atleast_1d(input).size(dim)
    chosen = input.new_zeros(size, dtype=dtypes.bool_)
    index = _spread("index_fill", chosen, 0, from_the_front(as_index("index_fill", index), size))
    primitives.check_range(index, 0, size, f"index_fill: index {{}} is out of range for size {size} (dimension {dim}).")
    primitives.scatter(chosen, 0, index, chosen.new_ones(()).expand(index.shape), None, trusted=True)
    return input.masked_fill(chosen.view([size, *[1] * (input.ndim - dim - 1)][: input.ndim]), value)


@op
def take(input: Tensor, index: Tensor) -> Tensor:
    """Picks elements by their places in the flattened input. The result has the shape of `index`."""
    return gather(input.flatten(), 0, from_the_front(as_index("take", index).flatten(), input.numel())).reshape(
        index.shape
    )


@op
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather` that broadcasts in the other dimensions."""
    if dim is None:
        return take(input, indices.flatten())
    dim, indices = axis(dim, input.ndim), as_index("take_along_dim", indices)
    if indices.ndim != input.ndim:
        raise RuntimeError(f"take_along_dim: indices need {input.ndim} dimensions, like the input, not {indices.ndim}.")
    shape = list(broadcast("take_along_dim", [(*x.shape[:dim], 1, *x.shape[dim + 1 :]) for x in (input, indices)]))
    shape[dim] = -1
    return gather(input.expand(shape), dim, from_the_front(indices, input.shape[dim]).expand(shape))
