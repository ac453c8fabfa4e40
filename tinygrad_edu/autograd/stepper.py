"""Backward, one call at a time. It drives the same generator as `Tensor.backward`, and keeps what that yields."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, ref

from ..core.site import describe
from ..records.graph import Graph
from ..records.text import format_numbers
from . import engine
from .node import Leaf, Node, Operation
from .snapshot import Calls, numbers

if TYPE_CHECKING:
    from .._tensor import Tensor


@dataclass(frozen=True, eq=False)
class Flow:
    """A gradient on its way to one input."""

    node: int  # The input's id in the graph.
    name: str
    grad: Tensor
    total: Tensor  # All that the input has received so far.


@dataclass(frozen=True, eq=False)
class Step:
    """What backward did at one call."""

    number: int  # From 1.
    node: int  # Its id in the graph.
    op: str
    name: str | None
    module: str | None
    source: str
    rule: str  # The first line of the op's docstring, which states its derivative.
    grad: Tensor | None  # What had arrived, if anything.
    sent: tuple[Flow, ...]

    def __repr__(self) -> str:
        lines = [f"step {self.number}: {self.name + ' = ' if self.name else ''}{self.op}   [{self.source}]"]
        lines += [f"  rule      {self.rule}"] if self.rule else []
        lines.append(f"  received  {_short(self.grad)}")
        for flow in self.sent:
            total = "" if flow.total is flow.grad else f", which now has {_short(flow.total)}"
            lines.append(f"  sends     {_short(flow.grad)} to {flow.name}{total}")
        return "\n".join(lines)


def _short(x: Tensor | None) -> str:
    if x is None:
        return "nothing"
    values = numbers(x)
    return f"a gradient of shape {tuple(x.shape)}" if values is None else format_numbers(values).replace("\n", " ")


#: For each loss that has been stepped, how to take back what that added to each `.grad`.
_deposits: WeakKeyDictionary[Node, list[tuple[ref[Tensor], Tensor | None, ref[Tensor], int]]] = WeakKeyDictionary()


class BackwardStepper:
    """Runs `loss.backward()` step by step. In a notebook it draws the graph as of the current step.

    Each step is computed once. `back` only moves a cursor over the record, so hooks fire once, and at the end every
    `.grad` is what `backward()` would have left. The graph is kept, as with `retain_graph=True`. A new stepper on the
    same loss first takes back what the last one added, so running a cell again does not double the gradients.
    """

    def __init__(self, loss: Tensor, gradient: Tensor | None = None) -> None:
        pending = engine.seeds(loss, gradient)
        (root,) = pending
        order = engine.topological_order(pending)
        if any(node.released for node in order):
            raise RuntimeError(
                f"backward() has already run on this graph and freed it. Run the forward code again, up to "
                f"{describe(root.call.site)}"
            )
        for owner, before, after, version in reversed(_deposits.pop(root, [])):
            tensor, grad = owner(), after()
            if tensor is not None and grad is not None and tensor._grad is grad and grad._storage.version == version:
                tensor._grad = before
        self._deposits = _deposits[root] = []
        self._root, self._calls = root, Calls(root)
        self._seed = {self._calls.index[root]: pending[root]}
        self._plan = _by_call(order)
        self._visits = engine.walk(order, pending, retain_graph=True)
        self._steps: list[Step] = []
        self._cursor = 0
        self._breakpoints: list[Callable[[Step], object]] = []
        self._failure: BaseException | None = None

    def __len__(self) -> int:
        return len(self._plan)

    @property
    def done(self) -> bool:
        return self._cursor == len(self)

    @property
    def current(self) -> Step | None:
        """The step that was last taken; None at the start."""
        return self._steps[self._cursor - 1] if self._cursor else None

    def step(self) -> Step | None:
        """Takes the next step and returns it, or returns None at the end."""
        if self.done:
            return None
        if self._cursor == len(self._steps):
            if self._failure:
                raise RuntimeError("This step has failed. Mend the cause and make a new stepper.") from self._failure
            try:
                self._steps.append(self._compute(self._plan[self._cursor]))
            except BaseException as error:
                self._failure = error
                raise
        self._cursor += 1
        return self.current

    def back(self) -> Step | None:
        """Moves one step back, and returns the step that is then current."""
        self._cursor = max(self._cursor - 1, 0)
        return self.current

    def break_when(self, predicate: Callable[[Step], object]) -> None:
        """Makes `run` stop after each step for which `predicate(step)` is true."""
        self._breakpoints.append(predicate)

    def run(self) -> Step | None:
        """Steps to the next breakpoint, or else to the end, and returns the last step."""
        for step in self:
            if any(predicate(step) for predicate in self._breakpoints):
                break
        return self.current

    def __iter__(self) -> Iterator[Step]:
        return iter(self.step, None)

    def _compute(self, nodes: list[Node]) -> Step:
        visits = [self._visit(node) for node in nodes]
        calls = self._calls
        first = next((visit for visit in visits if visit.node.sources), visits[0])
        number = calls.index[first.node]
        flows = []
        for sent in (sent for visit in visits for sent in visit.sent if calls.index[sent.to] != number):
            target = calls.index[sent.to]
            flows.append(Flow(target, calls.names[target] or sent.to.call.name, sent.grad, sent.total))
        functions = [node.function for node in calls.groups[number] if isinstance(node, Operation)]
        rule = (functions[0].__doc__ or "").strip().partition("\n")[0] if len(functions) == 1 else ""
        call = first.node.call
        return Step(
            *(len(self._steps) + 1, number, call.name, calls.names[number], calls.modules[number]),
            *(describe(call.site), rule, first.grad, tuple(flows)),
        )

    def _visit(self, node: Node) -> engine.Visit:
        owner = node.owner() if node.owner else None
        if owner is None:
            return next(self._visits)
        before = None if owner._grad is None else owner._grad.detach().clone()
        visit = next(self._visits)
        if owner._grad is not None:
            self._deposits.append((ref(owner), before, ref(owner._grad), owner._grad._storage.version))
        return visit

    def graph(self) -> Graph:
        """The graph with the gradients that have arrived as of the current step."""
        grads: dict[int, Any] = dict(self._seed)
        turns: dict[int, int] = {}
        for step in self._steps[: self._cursor]:
            turns.setdefault(step.node, step.number)
            grads[step.node] = step.grad
            # In a wrong order a gradient can arrive after its node has had its turn, and is lost.
            grads.update({flow.node: flow.total for flow in step.sent if flow.node not in turns})
        return self._calls.record(grads, turns, self.current and self.current.node)

    def __repr__(self) -> str:
        return f"BackwardStepper after step {self._cursor} of {len(self)}"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"image/svg+xml": self.graph().to_svg(), "text/plain": repr(self)}


def _by_call(order: list[Node]) -> list[list[Node]]:
    """Cuts the order where the call changes. A leaf goes with the step that completes its gradient."""
    steps: list[list[Node]] = []
    call = None
    for node in order:
        if not steps or not (isinstance(node, Leaf) or node.call is call):
            steps.append([])
            call = node.call
        steps[-1].append(node)
    return steps
