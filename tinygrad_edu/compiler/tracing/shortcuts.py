"""The tape that `te.compile` uses. It skips the Python of built-in ops, rules and updates, and never the user's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from tinygrad_edu_kernels.table import in_force

from ..._tensor import Tensor
from ...autograd import leaves
from ...autograd.calls import Call
from ...autograd.modes import grad_enabled, inspectors, looking, observers
from ...autograd.node import Node, Operation
from ...autograd.saved import checked_saved
from ...core.device import CPU
from ...core.dispatch import backends, untapped
from ...core.site import user_site
from ...core.storage import tick
from ...core.tracing import tracing
from ...core.undoing import undoing
from ...ops import precision
from ...optim import Optimizer
from ..runtime.plans import Plans
from .describing import Arguments, Unrepeatable, describe, is_built_in
from .nesting import Same
from .rebuilding import settings_of
from .recipes import Lesson, state_of
from .tape import Tape

STRETCH = 32  # Nodes of backward that share a recipe. If a number in one of them changes, the others are learned again.

_is_built_in_rule = lru_cache(maxsize=1024)(is_built_in)


def modes() -> tuple[Any, ...]:
    """All besides its arguments that a built-in op depends on."""
    autocast = tuple(precision.in_force().items()) if precision.autocasting.get() else None
    return grad_enabled.get(), autocast, *in_force


def _nothing_is_plugged_in() -> bool:
    return all(is_built_in(each.function) and (each.when is None or is_built_in(each.when)) for each in in_force)


def _is_built_in_op(call: Call) -> bool:
    owner = getattr(call.function, "__self__", call.function)  # For `apply`, that is the Function.
    if isinstance(owner, Optimizer) or call.name == "as_strided":  # That counts from the start of the storage.
        return False
    return is_built_in(owner) and is_built_in(getattr(owner, "forward", owner))


class Tracer(Tape):
    def __init__(self, plans: Plans) -> None:
        super().__init__(plans)
        self._outside = _BackwardOutside(plans)
        self._backend = untapped(backends[CPU])  # Ops choose their kernels by what it can do.

    def call(self, call: Call, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        function: Any = call.function
        call.compiled = self._outside
        tensors: list[Tensor] = []
        try:
            described = describe((*args, kwargs) if kwargs else args, tensors)
        except Unrepeatable:
            described = None
        if described is None or observers.get():
            return function(*args, **kwargs)
        given = Arguments(tensors)
        key = (
            function,
            described,
            bool(kwargs),
            given.sharing,
            call.undoes is None,
            call.is_update,
            modes(),
            self._backend,
        )
        recipe = self.plans.recipes.get(key)
        if recipe and (storages := recipe.follow(self, given, (call,), (call.name, call.site))) is not None:
            return recipe.rebuild(tensors, storages, call)

        lesson, before = Lesson(self), state_of(tensors)
        result = function(*args, **kwargs)
        is_repeatable = _is_built_in_op(call) and state_of(tensors) == before and _nothing_is_plugged_in()
        if is_repeatable and (recipe := lesson.recipe(given, result, (call,), call)):
            self.plans.remember(key, recipe)
        return result

    # The optimizer.

    def update(self, optimizer: Optimizer, group: dict[str, Any]) -> None:
        if not (is_built_in(optimizer.update) and _nothing_is_plugged_in()):
            return super().update(optimizer, group)
        scheduled, call = optimizer._scheduled(group), Call(type(optimizer).__name__, user_site())
        options = {name: None if name in scheduled else group[name] for name in optimizer.defaults}

        def described(tensors: list[Tensor]) -> tuple[Any, ...] | None:
            parts = [(x, x._grad, optimizer.state.get(x)) for x in group["params"]]
            try:
                return describe([options, *parts], tensors)
            except Unrepeatable:
                return None

        before = described(tensors := list[Tensor]())
        given = Arguments(tensors)
        key = optimizer.update, Same(group), before, given.sharing, modes()
        recipe = self.plans.recipes.get(key)
        if recipe and recipe.follow(self, given, (call,), (call.name, call.site)) is not None:
            return None

        lesson = Lesson(self)
        optimizer._update(group, optimizer._as_tensors(group, self))
        # A first step makes state, which a recipe would not.
        is_settled = before and described(after := list[Tensor]()) == before and state_of(after) == state_of(tensors)
        if is_settled and (recipe := lesson.recipe(given, None, (call,))):
            self.plans.remember(key, recipe)
        return None

    # Backward.

    def backward(self, order: Sequence[Node], pending: dict[Node, Any], **options: Any) -> None:
        is_watched = observers.get() or inspectors.get() or looking.get() or undoing.get()
        is_usual = not (options["create_graph"] or is_watched) and options["depositing"] is None
        if is_usual and _nothing_is_plugged_in():
            options["turns"] = self._turns(order, pending, options["retain_graph"])
        super().backward(order, pending, **options)

    def _turns(self, order: Sequence[Node], pending: dict[Node, Any], retain_graph: bool) -> Iterator[Node]:
        """The nodes that backward still has to visit. For all others it follows a recipe."""
        for nodes, is_built_in_only in _stretches(order):
            if not is_built_in_only or tracing.tape is not self:
                yield from nodes
                continue
            with leaves.accumulating:
                stretch = _Stretch(nodes, pending)
                key = stretch.key, stretch.given.sharing, modes(), self._backend
                calls = [node.call for node in nodes]
                recipe = self.plans.recipes.get(key)
                if (
                    recipe
                    and (storages := recipe.follow(self, stretch.given, calls, ("backward", user_site()))) is not None
                ):
                    stretch.conclude(recipe.rebuild(stretch.given.tensors, storages, None), retain_graph)
                    continue
            lesson = Lesson(self)
            yield from nodes
            if stretch.key and (recipe := lesson.recipe(stretch.given, stretch.outcome(), calls)):
                self.plans.remember(key, recipe)


def _is_plain(node: Node) -> bool:
    if node.hooks or node.after:
        return False
    return (
        type(node) is not Operation
        or not (node.reload or node.lost_saved)
        and _is_built_in_rule(node.function.backward)
    )


def _stretches(order: Sequence[Node]) -> Iterator[tuple[list[Node], bool]]:
    """Cuts backward's order, but never before a leaf. With each part it says whether that is all built in."""
    nodes: list[Node] = []
    start, was_plain, is_plain, has_ending = 0, True, True, False  # `start` is that of the last op among the nodes.
    for node in [*order, None]:
        if node is None or node.sources:
            is_plain = is_plain and not (node is None and has_ending)  # Visiting the last node ends the pass.
            if start and (is_plain != was_plain or start >= STRETCH):
                yield nodes[:start], was_plain
                del nodes[:start]
            start, was_plain, is_plain = len(nodes), is_plain, True
        if node is not None:
            nodes.append(node)
            is_plain, has_ending = is_plain and _is_plain(node), has_ending or bool(node.after)
    yield nodes, was_plain


class _Stretch:
    """Some nodes that follow each other in backward, as one op: from gradients and saved tensors to other gradients."""

    def __init__(self, nodes: list[Node], pending: dict[Node, Any]) -> None:
        self._nodes, self._pending = nodes, pending
        self._owners = [owner for node in nodes if node.owner and (owner := node.owner()) is not None]
        places: dict[Any, int] = {node: at for at, node in enumerate(nodes)}
        tensors: list[Tensor] = []
        key: list[Any] = []
        saved: list[Any] = []
        try:
            for node in nodes:
                key += node.signature, bool(node.owner and node.owner() is not None), len(node.sources)
                for source in node.sources:
                    key.append(source and places.setdefault(source, len(places)))
                if type(node) is Operation:
                    saved += (values := checked_saved(node))
                    settings = node.settings or settings_of(node.ctx, tensors)
                    key += (
                        node.function,
                        node.function.backward,
                        settings,
                        len(values),
                        node.outputs and (*node.outputs,),
                    )
                else:
                    key.append(getattr(node, "index", None))
            self._beyond = list(places)[len(nodes) :]
            arrived = describe(map(pending.get, places), tensors)
            rest = describe(saved, tensors), describe([x._grad for x in self._owners], tensors)
            self.key: Any = *key, *[node.signature for node in self._beyond], arrived, *rest
        except (Unrepeatable, RuntimeError):  # If a saved tensor has changed, its visit will say so.
            self.key, tensors = None, []
        self.given = Arguments(tensors, only_memory=True)  # No rule asks which tensor is which.

    def outcome(self) -> tuple[list[Any], ...]:
        """All that visiting them has left."""
        nodes = self._nodes
        left = [node.gradient for node in nodes], [x._grad for x in self._owners]
        return (
            *left,
            list(map(self._pending.get, self._beyond)),
            [getattr(node, "rule", None) is not None for node in nodes],
        )

    def conclude(self, outcome: tuple[list[Any], ...], retain_graph: bool) -> None:
        """Leaves the same without visiting them."""
        remembered, grads, sent, have_run = outcome
        undone = self._nodes[0].call
        for node, gradient, has_run in zip(self._nodes, remembered, have_run):
            self._pending.pop(node, None)
            undone = node.call if node.sources else undone
            node.visited_at, node.visited_by, node.gradient = tick(), undone.id, gradient
            if has_run:
                node.rule = node.function.backward  # type: ignore[attr-defined]
            if not retain_graph:
                node.release()
        for owner, grad in zip(self._owners, grads):
            owner._grad = grad
        self._pending.update({node: grad for node, grad in zip(self._beyond, sent) if grad is not None})


class _BackwardOutside:
    """Takes a backward that is called after the compiled function has returned, as with `te.compile(model)`."""

    def __init__(self, plans: Plans) -> None:
        self._plans = plans

    def backward(self, order: Sequence[Node], pending: dict[Node, Any], **options: Any) -> None:
        tracer = Tracer(self._plans)
        tracer.loans_from = 0  # It reads what forward saved where that lies, in forward's arena.
        compiled = [bool(node.call.compiled) for node in order if node.sources]
        # What eager ops have saved has to be copied into the arena. That does not pay if they are most of the graph.
        if 2 * sum(compiled) < len(compiled) or observers.get() or inspectors.get():
            return Tape.backward(tracer, order, pending, **options)
        return tracer.run(tracer.backward, order, pending, **options)
