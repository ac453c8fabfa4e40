"""Gradients through views that are written to.

A view and its base share bytes, so a write to one changes both. The base gets one node for the write. Each view of it
notices that the base's node has changed, and rebuilds its own on next use.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core import primitives, scalar
from ..core.array import Array, restrided
from ..core.elementwise import elementwise
from ..core.layout import Layout, selected, span, tangled_dims
from ..core.site import describe, user_site
from ..core.storage import Storage, tick
from ..core.undoing import before_change
from .calls import Call, running, within
from .context import Context
from .function import BuiltIn
from .modes import calling_with, grad_enabled, observers
from .node import Leaf, Node, Operation
from .saved import watch_saved

if TYPE_CHECKING:
    from .._tensor import Tensor


class Relay(BuiltIn):
    """Lays x out in zeroed memory by one layout, adding where it overlaps, and reads that by another.

    It is the gradient of every view that picks elements, and its own gradient is the same with the layouts swapped.
    """

    @staticmethod
    def forward(ctx: Context, x: Tensor, write: Layout, read: Layout) -> Tensor:
        ctx.layouts = (read, write)
        first = min(write.offset, read.offset)
        write, read = write._replace(offset=write.offset - first), read._replace(offset=read.offset - first)
        memory = primitives.full((max(each.offset + span(each) for each in (write, read)),), 0, x.dtype, x.device)
        if x.numel():
            _add_into(restrided(memory, write), x)
        return restrided(memory, read)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return Relay.apply(dy, *ctx.layouts)


def _add_into(target: Tensor, x: Tensor) -> None:
    """target += x. A kernel must not write one place twice, so an overlapping target is taken a slice at a time."""
    tangled = tangled_dims(target._layout)
    if not tangled:
        elementwise(scalar.add, target, x, out=target)
        return
    dim = min(tangled, key=lambda dim: target._layout.shape[dim])
    for index in range(target._layout.shape[dim]):
        _add_into(*(restrided(each, selected(each._layout, dim, index)) for each in (target, x)))


class AsStrided(BuiltIn):
    """Any layout over the storage of x. Each element's gradient goes back to the place it was read from."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, layout: Layout) -> Tensor:
        ctx.layouts = (layout, x._layout)
        return restrided(x, layout)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        layout, source = ctx.layouts
        dx = Relay.apply(dy, layout, source)
        if tangled_dims(source):  # Elements of x that are one place share its gradient.
            dx = dx / Relay.apply(dy.new_ones(source.shape), source, source)
        return dx


class Overwrite(BuiltIn):
    """base[region] = value. The region's gradient goes to the value, and the rest to what the base was before."""

    repeatable = False  # The write has happened by the time it is recorded.

    @staticmethod
    def forward(ctx: Context, base: Tensor, value: Any, region: Layout, is_derived: bool) -> Tensor:
        ctx.layouts, ctx.is_derived = (base._layout, region), is_derived
        return restrided(base, base._layout)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        whole, region = ctx.layouts
        if region == whole:  # If the value was derived from the base, its gradient gets there by that way.
            return None if ctx.is_derived else dy.new_zeros(()).expand(whole.shape), dy
        needs_base, needs_value = ctx.needs_input_grad[:2]
        written = Relay.apply(dy.new_ones((), dtype=bool).expand(region.shape), region, whole)
        return (
            dy.masked_fill(written, 0) if needs_base else None,
            Relay.apply(dy, whole, region).clone() if needs_value else None,
        )


def become_view_of(view: Tensor, parent: Tensor, tracked: bool = True) -> Tensor:
    """An untracked view was made where autograd was not looking, so it cannot be rebuilt or written through."""
    base = parent._base
    view._base = base = parent if base is None else base
    view._base_node = base._node
    if parent._untracked or not (tracked and grad_enabled.get()):
        view._untracked = True
    return view


def current_node(x: Tensor) -> Node | None:
    """The node of `x`, rebuilt first if `x` is a view whose base has been written to."""
    if (base := x._base) is None or base._node is x._base_node or base._storage is not x._storage:
        return x._node
    if not x._untracked:
        call = running.call or Call(x._node.call.name if x._node else "view", user_site())
        rebuilt = calling_with(grad_enabled, True, within, call, AsStrided.apply, base, x._layout)
        _replace_node(x, rebuilt._node)
        x._base_node = base._node
    elif x._node is not None:
        raise RuntimeError(
            f"The result of {x._node.call} shares memory with its input, which was then changed in place, "
            "so its gradient is unknown. Return a .clone() from forward."
        )
    return x._node


def _replace_node(x: Tensor, node: Node | None) -> None:
    before_change(x)
    if x._node and node:
        before_change(x._node)
        node.owner, x._node.owner = x._node.owner, None  # `retain_grad` follows the tensor.
    x._node = node


def check_writable(op: str, target: Tensor) -> None:
    """Refuses a recorded write whose gradient would be wrong."""
    base = target if target._base is None else target._base
    if isinstance(base._node, Leaf):
        what = "a leaf" if base is target else "a view of a leaf"
        problem = f"{what} that needs a gradient. To update it, do so under `with te.no_grad():`"
    elif target._untracked:
        problem = "a view that was made under no_grad or by a Function. Take the view again here, or .clone() it"
    elif tangled_dims(base._layout):
        problem = "a tensor whose elements overlap in memory. Work on a .clone()"
    else:
        return
    raise RuntimeError(f"{op} ({describe(user_site())}) would change, in place, {problem}.")


def rebase(target: Tensor, value: Any, is_derived: bool = False) -> None:
    """Records that `target` now holds `value`, which may be derived from what it held before."""
    check_writable("An op", target)
    base = target if target._base is None else target._base
    _replace_node(base, Overwrite.apply(base, value, target._layout, is_derived)._node)
    current_node(target)


def is_recorded(*values: Any) -> bool:
    return grad_enabled.get() and any(getattr(x, "requires_grad", False) for x in values)


def write(op: str, target: Tensor, value: Any, is_derived: bool = False) -> Tensor:
    """target[...] = value: the one way in which a tensor changes where autograd has to know."""
    recorded = target.dtype.is_differentiable and is_recorded(target, value)
    if recorded:
        check_writable(op, target)
        node = (target if target._base is None else target._base)._node
        if node and isinstance(node.storage, Storage) and (old := node.value()) is not None:
            node.storage = primitives.duplicate(old)._storage  # A value that the graph keeps stays what it was.
        if is_recorded(value):
            current_node(value)
    elementwise(scalar.copy, value, out=target)
    target._storage.last_write = (op, user_site())
    if recorded:
        rebase(target, value, is_derived)
    return target


def write_result(op: str, target: Tensor, compute: Callable[[], Tensor]) -> Tensor:
    """target[...] = compute(), which reads the target. Backward then keeps no more memory than its rules need.

    The old values are copied only for a rule that has saved them, and a saved result is read from the target.
    """
    nodes: list[Operation] = []
    result = calling_with(observers, (*observers.get(), nodes.append), compute)
    for node in nodes:
        node.ctx.saved_tensors = tuple(
            x.clone() if isinstance(x, Array.result_class) and x._storage is target._storage else x
            for x in node.ctx.saved_tensors
        )
    write(op, target, result, is_derived=any(target._node in node.sources for node in nodes) and result.requires_grad)
    last = next((node for node in nodes if node is result._node), None)
    if last and last.saved_outputs and result.dtype is target.dtype and not last.reload:
        last.ctx.saved_tensors = (*last.ctx.saved_tensors[:-1], restrided(target, target._layout))
        last.saved_at = tick()
        watch_saved(last)
    return target
