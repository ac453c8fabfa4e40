"""Answers an explorer's questions about one graph, as plain data. The widget itself knows nothing of the engine."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ...autograd.recall import Recall
from ...records.draw import graphviz
from ...records.draw.graph_picture import MOST_BOXES, Drawing, title_of
from ...records.draw.outline import Outline
from ...records.graph import Graph
from ...records.text import printable
from ...records.values import short_gradient
from ..backward import reasons
from ..backward.check import check_call
from ..backward.stepper import BackwardStepper
from . import details
from .calls import Calls, hook_among
from .details import Data
from .snapshot import left_by_backward, record

MOST_LISTED = 20  # Parameters that are without a gradient.


class Hooked(RuntimeError):
    pass


class Session:
    """The subject is a live graph, a stepper over one, or only its record."""

    #: What the widget may ask. Each is a method.
    QUESTIONS = ("view", "item", "step", "state", "seek", "run", "breakpoint", "gradients", "check", "check_all", "why")

    def __init__(self, subject: Calls | BackwardStepper | Graph) -> None:
        self.stepper = subject if isinstance(subject, BackwardStepper) else None
        self.calls: Calls | None = None
        if isinstance(subject, BackwardStepper):
            self.calls, graph = subject._calls, subject.graph()
        elif isinstance(subject, Calls):
            self.calls, graph = subject, record(subject, left_by_backward(subject))
        else:
            graph = subject
        self.outline = Outline(graph)
        self.opened = self.outline.first_opened()
        self._trial: BackwardStepper | None = None
        self.checked: dict[int, Data] = {}

    def start(self) -> Data:
        outline, stepper = self.outline, self.stepper
        items = range(len(outline.nodes) + len(outline.groups))
        texts: dict[str, int] = {}  # Each once, since a long loop repeats a few.

        def numbered(text: str | None) -> int:
            return texts.setdefault(printable(text or "", 200), len(texts))

        results = [outline.result(item) for item in items]
        kinds = [outline.groups[item].kind if item in outline.groups else results[item].kind for item in items]
        start = {
            "summary": repr(outline.graph),
            "caption": outline.graph.caption,
            "parent": [outline.parent.get(item, -1) for item in items],
            "result": [(node.parts[-1] if node.parts else node).id for node in results],
            "kind": list(map(numbered, kinds)),
            "title": [numbered(title_of(outline, item)) for item in items],
            "about": [numbered(f"{node.module or ''} {node.source or ''}") for node in results],
            "root": len(outline.graph.nodes) - 1,
            "opened": sorted(self.opened),
            "view": "graph",
            "picture": self.view(self.opened),
            "isRecord": self.calls is None,
            "isCompiled": outline.graph.compiled,
            "memory": outline.graph.memory and outline.graph.memory.for_widget(),
            "kept": {}
            if stepper
            else {n.id: short_gradient(n.grad, n.grad_size) for n in outline.nodes if n.grad_size is not None},
            **self._parameters(),
        }
        if stepper and self.calls:
            start["plan"] = [self.calls.call_id[nodes[0]] for nodes in stepper._plan]
            start["places"], start["state"] = stepper._places(), self.state(0)
        return {**start, "texts": list(texts), "seed": details.gradient_line(stepper._seed) if stepper else ""}

    def _parameters(self) -> Data:
        """Those that the graph does not reach are named unasked, if they seem to belong to it."""
        calls, missing = self.calls, list[Data]()
        alive = {name: x for name, get in calls.parameters.items() if (x := get()) is not None} if calls else {}
        for name, x in alive.items() if calls else ():
            assert calls
            suspect = name in calls.of_models or (x._node and x._node.cuts)
            if x._node not in calls.users and suspect and len(missing) < MOST_LISTED:
                reason = reasons.explain(calls, x, name)
                missing += [{"name": name, "message": reason.message}] * (
                    name in calls.of_models or reason.kind != "unused"
                )
        return {"parameters": list(alive), "missing": missing}

    # The picture.

    def view(self, opened: Collection[int], focus: int | None = None) -> Data:
        """`focus` matters only to a saved page, which may have to settle for a similar picture."""
        drawing = Drawing(self.outline, set(opened), live=True)
        if drawing.too_large:
            return {"error": f"That would be more than {MOST_BOXES} boxes. Fold something first."}
        if not (placed := graphviz.lay_out([drawing.to_dot()])):
            return {"error": f"There was no layout within {graphviz.TIME_LIMIT:g} seconds. Fold something first."}
        self.opened = set(opened)
        return {"svg": drawing.drawn(placed[0])}

    def static(self, coloured: bool) -> Drawing:
        """As it stands: with the same groups open, and at the same step."""
        stepper, why_not = self.stepper, ""
        if coloured and not stepper:
            try:
                stepper = self._finished_trial()
            except RuntimeError as error:
                why_not = f"Edges cannot be coloured. {error}" if isinstance(error, Hooked) else ""
        graph = stepper.graph() if stepper else self.outline.graph
        graph = replace(graph, caption=why_not) if why_not else graph
        if stepper and stepper is not self.stepper:
            graph = replace(graph, current=None, nodes=tuple(replace(node, turn=None) for node in graph.nodes))
        return Drawing(Outline(graph), self.opened, coloured=coloured and bool(graph.flows))

    def item(self, id: int) -> Data:
        return details.of_item(self.outline, id, self.calls, Recall())

    # Backward.

    def _stepper(self) -> BackwardStepper:
        return self.stepper or self._finished_trial()

    def _finished_trial(self) -> BackwardStepper:
        if self.calls is None:
            raise RuntimeError("This is only a record. For gradients and checks, explore the loss itself.")
        if self._trial is None:
            if hooked := hook_among(self.calls.users):
                name = self.calls.label(self.calls.call_id[hooked])
                raise Hooked(f"A hook at {name} may change the gradients. To run it, explore te.BackwardStepper(loss).")
            trial = BackwardStepper._trial(self.calls)
            trial.run()
            self._trial = trial
        return self._trial

    def gradients(self) -> Data:
        """Of a backward that changes nothing."""
        trial = self._finished_trial()
        note = "Gradients are from a trial backward, which leaves every .grad alone."
        if trial._seed.numel() != 1:
            note += " They are of the sum of the result."
        return {
            "steps": list(map(details.brief, trial._steps)),
            "seed": details.gradient_line(trial._seed),
            "note": note,
        }

    def state(self, known: int) -> Data:
        """`known` is how many steps the widget already has."""
        stepper = self._stepper()
        return {
            "position": stepper._cursor,
            "from": known,
            "steps": list(map(details.brief, stepper._steps[known:])),
            "breakpoints": list(map(str, stepper._breakpoints)),
            "stoppedBy": stepper._stopped_by and str(stepper._stopped_by),
            "culprit": stepper._culprit,
        }

    def step(self, number: int) -> Data:
        return details.of_step(self._stepper()._steps[number - 1])

    def seek(self, position: int, known: int) -> Data:
        self._stepper().seek(position)
        return self.state(known)

    def run(self, known: int) -> Data:
        self._stepper().run()
        return self.state(known)

    def breakpoint(self, kind: str, name: str, known: int) -> Data:
        """Adds one or, with the kind "remove", removes the one that is written as `name`."""
        stepper = self._stepper()
        if kind == "remove":
            stepper._breakpoints[:] = [each for each in stepper._breakpoints if str(each) != name]
        elif kind == "nan":
            stepper.break_on_nan()
        else:
            stepper.break_at(**{kind: name})
        return self.state(known)

    # Finding faults.

    def check(self, id: int) -> Data:
        assert self.calls
        self.checked[id] = vars(check_call(self.calls, id))
        return self.checked[id]

    def suspects(self) -> list[int]:
        """Every op whose rule is not the engine's own, once for each line that calls it."""
        assert self.calls
        suspects = {
            (node.op, node.source): node.id
            for node in self.outline.graph.nodes
            if node.user_rule or not all(each.function.builtin for each in self.calls.operations(node.id))
        }
        return list(suspects.values())

    def check_all(self) -> Data:
        return {"checks": [{"id": item, **self.check(item)} for item in self.suspects()]}

    def why(self, name: str) -> Data:
        parameter = self.calls.parameters[name]() if self.calls else None
        return {
            "message": reasons.explain(self.calls, parameter, name).message if parameter is not None else "It is gone."
        }
