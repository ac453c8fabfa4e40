"""A function's derivative at one point: the linear map J, its Jacobian. Backward alone gives all that it can do.

Backward computes u -> u J. That is linear in u, so differentiating it with respect to u gives v -> J v, which is
forward mode. No op needs a second rule for that: its gradient rule only has to be made of ops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..core.array import Array
from .derivatives import grad
from .engine import topological_order
from .modes import enable_grad, is_grad_enabled
from .node import Leaf, Node, Operation

if TYPE_CHECKING:
    from .._tensor import Tensor


def tensors_of(tree: Any) -> list[Any]:
    """A tree is a tensor, or a tuple, list or dict of trees."""
    if isinstance(tree, (tuple, list, dict)):
        return [x for branch in (tree.values() if isinstance(tree, dict) else tree) for x in tensors_of(branch)]
    return [tree]


def shaped_like(tree: Any, leaves: Sequence[Any] | Iterator[Any]) -> Any:
    leaves = iter(leaves)
    if isinstance(tree, dict):
        return {key: shaped_like(branch, leaves) for key, branch in tree.items()}
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([shaped_like(branch, leaves) for branch in tree])
    return next(leaves)


def _matching(tree: Any, like: Any, what: str) -> list[Tensor]:
    """Its tensors, in the order of those of `like`, whose shapes they must have."""
    if isinstance(like, dict) and isinstance(tree, dict) and like.keys() == tree.keys():
        return [x for key in like for x in _matching(tree[key], like[key], what)]
    if isinstance(like, (tuple, list)) and isinstance(tree, (tuple, list)) and len(like) == len(tree):
        return [x for pair in zip(tree, like) for x in _matching(*pair, what)]
    if isinstance(like, Array.result_class) and isinstance(tree, Array.result_class) and like.shape == tree.shape:
        return [tree]
    given, wanted = ([tuple(getattr(x, "shape", ())) for x in tensors_of(each)] for each in (tree, like))
    raise RuntimeError(f"The vector must be like the function's {what}, with shapes {wanted}. It has {given}.")


def _basis(x: Tensor) -> Iterator[Tensor]:
    for at in range(x.numel()):
        one = x.new_zeros(x.numel())
        one[at] = 1
        yield one.view(x.shape)


def _stacked(rows: Sequence[Tensor], lead: Tensor, like: Tensor) -> Tensor:
    matrix = like.new_zeros((len(rows), *like.shape))
    for at, row in enumerate(rows):
        matrix[at] = row
    return matrix.view((*lead.shape, *like.shape))


class Derivative:
    """Calls `function(inputs)`, where `inputs` is a tree. So is what it returns, or with `has_aux` the first of two.

    With `create_graph=None`, results have a graph just if something outside needs one, as an enclosing transform does.
    """

    def __init__(
        self, function: Callable[[Any], Any], inputs: Any, create_graph: bool | None = None, has_aux: bool = False
    ) -> None:
        given = tensors_of(inputs)
        if not all(isinstance(x, Array) and x.dtype.is_differentiable for x in given):
            kinds = ", ".join(str(getattr(x, "dtype", type(x).__name__)) for x in given)
            raise TypeError(f"Only tensors of floats can be differentiated, and the inputs are: {kinds}.")
        may_keep = is_grad_enabled() if create_graph is None else create_graph
        with enable_grad():
            self.xs = [x.clone() if may_keep and x.requires_grad else x.detach().requires_grad_() for x in given]
            result = function(shaped_like(inputs, self.xs))
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError("With has_aux=True, the function must return a pair: its result, and then the rest.")
        outputs, aux = result if has_aux else (result, ())
        self.inputs, self.ys = inputs, tensors_of(outputs)
        if not all(isinstance(y, Array) for y in self.ys):
            raise TypeError(f"The function must return tensors, and has returned {type(outputs).__name__}.")
        self._nodes = self._behind([*self.ys, *tensors_of(aux)])
        self.keeps_graph = may_keep and (create_graph or self._reaches_outside())
        self.outputs, self.aux = (shaped_like(tree, map(self._given_out, tensors_of(tree))) for tree in (outputs, aux))
        self._transposed: tuple[list[Tensor], list[Any]] | None = None

    @staticmethod
    def _behind(tensors: Sequence[Any]) -> list[Node]:
        return topological_order(
            {node for x in tensors if isinstance(x, Array.result_class) and (node := x._current_node())}
        )

    def _reaches_outside(self) -> bool:
        own = {x._node for x in self.xs}
        return any(isinstance(node, Leaf) and node not in own for node in self._nodes)

    def _given_out(self, x: Any) -> Any:
        return x.detach() if isinstance(x, Array.result_class) and not self.keeps_graph else x

    def _backward(
        self, ys: Sequence[Any], xs: Sequence[Tensor], dys: Sequence[Tensor], create_graph: bool
    ) -> list[Any]:
        """None for an x that no y depends on."""
        pairs = [(y, dy) for y, dy in zip(ys, dys) if y is not None and y.requires_grad]
        outputs, seeds = [y for y, _ in pairs], [dy for _, dy in pairs]
        wanted = [x for x in xs if x.requires_grad] if pairs else []
        with enable_grad():
            found = wanted and grad(outputs, wanted, seeds, True, create_graph, allow_unused=True)
        by_id = dict(zip(map(id, wanted), found))
        return [by_id.get(id(x)) for x in xs]

    def _filled(self, found: Sequence[Any], like: Sequence[Tensor]) -> list[Tensor]:
        return [x.new_zeros(x.shape) if dx is None else dx.clone() for dx, x in zip(found, like)]

    def is_connected(self) -> bool:
        """Whether every output depends on every input."""
        return all(x._node in self._behind([y]) for y in self.ys for x in self.xs)

    def vjp(self, vector: Any) -> Any:
        """The vector-Jacobian product, in the form of the inputs."""
        dys = _matching(vector, self.outputs, "outputs")
        keeps = self.keeps_graph or (is_grad_enabled() and any(dy.requires_grad for dy in dys))
        return shaped_like(self.inputs, self._filled(self._backward(self.ys, self.xs, dys, keeps), self.xs))

    def jvp(self, vector: Any) -> Any:
        """The Jacobian-vector product, in the form of the outputs."""
        dxs = _matching(vector, self.inputs, "inputs")
        if self._transposed is None:  # Any u would do. These differ from each other, so that the check below can tell.
            us = [y.new_ones(y.numel()).cumsum(0).view(y.shape) for y in self.ys]
            us = [u.cos().requires_grad_() if y.requires_grad else u for u, y in zip(us, self.ys)]
            self._transposed = us, self._backward(self.ys, self.xs, us, True)
        us, pulled = self._transposed
        keeps = self.keeps_graph or (is_grad_enabled() and any(dx.requires_grad for dx in dxs))
        dys = self._filled(self._backward(pulled, us, dxs, keeps), self.ys)
        if own := [node for node in self._nodes if isinstance(node, Operation) and not node.function.builtin]:
            _check_transposed(own, [*zip(us, dys), *((-g, dx) for g, dx in zip(pulled, dxs) if g is not None)])
        return shaped_like(self.outputs, dys)

    def jacobian(self, forward: bool = False) -> Any:
        """For each output, a tree like the inputs. It takes a pass for each row or, `forward`, for each column."""
        if any(x.dtype.is_complex for x in (*self.xs, *self.ys)):
            raise RuntimeError("A Jacobian is for real tensors. Use te.view_as_real on complex ones.")
        blocks = zip(*map(self._columns, self.xs)) if forward else map(self._rows, self.ys)
        return shaped_like(self.outputs, [shaped_like(self.inputs, each) for each in blocks])

    def _rows(self, y: Tensor) -> tuple[Tensor, ...]:
        rows = [self._filled(self._backward([y], self.xs, [one], self.keeps_graph), self.xs) for one in _basis(y)]
        return tuple(_stacked([row[at] for row in rows], y, x) for at, x in enumerate(self.xs))

    def _columns(self, x: Tensor) -> list[Tensor]:
        vectors = ([one if each is x else each.new_zeros(each.shape) for each in self.xs] for one in _basis(x))
        columns = [tensors_of(self.jvp(shaped_like(self.inputs, each))) for each in vectors]
        blocks = (_stacked([column[at] for column in columns], x, y) for at, y in enumerate(self.ys))
        return [block.permute([*range(x.ndim, block.ndim), *range(x.ndim)]) for block in blocks]


def _check_transposed(own: Sequence[Operation], pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
    """u (J v) has to equal (u J) v. It does not if a user's rule has left the graph, as by way of NumPy."""
    terms = [(a.detach().conj() * b.detach()).real.double() for a, b in pairs]
    share = 0.05 if any(a.dtype.is_narrow for a, _ in pairs) else 1e-4
    if abs(sum(x.sum().item() for x in terms)) > share * sum(x.abs().sum().item() for x in terms):
        names = " or ".join(dict.fromkeys(node.name() for node in own))
        raise RuntimeError(
            f"Forward mode differentiates each gradient rule, and that of {names} cannot be. Write its backward with "
            "the engine's ops, or use reverse mode: vjp or jacrev."
        )
