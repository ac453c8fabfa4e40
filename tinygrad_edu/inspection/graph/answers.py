"""A session's answers, worked out beforehand for a page that has no kernel to ask.

Nobody has asked these questions yet. So none of the user's own code is run to answer them: no `Function` and no hook.
"""

from __future__ import annotations

from collections import deque

from ...autograd.recall import Recall
from ...records.draw import graphviz
from ...records.draw.graph_picture import Drawing
from ..backward.stepper import BackwardStepper
from . import details
from .calls import Calls, hook_among, own_code_among
from .details import Data
from .session import Session

# What a page holds at most. It says so when asked for more.
MOST_VIEWS, MOST_ITEMS, MOST_STEPS, MOST_CHECKS, MOST_REASONS = 300, 3000, 1000, 30, 30
_NOT_RUN = "Saving this page did not run your own code for {}. To run it, use {}."


def all_answers(session: Session, with_gradients: bool) -> Data:
    calls, outline, recall = session.calls, session.outline, Recall()
    items = _from_the_outside_in(session)[:MOST_ITEMS]
    answers: Data = {
        "start": session.start(),
        "views": _views(session, items),
        "item": {item: details.of_item(outline, item, calls, recall) for item in items},
    }
    if calls is None:
        return answers
    ops = [item for item in items if item < calls.count and calls.operations(item)][:MOST_CHECKS]
    answers["check"] = {item: _check(session, calls, item) for item in dict.fromkeys(ops + session.suspects())}
    answers["check_all"] = {"checks": [{"id": item, **answers["check"][item]} for item in session.suspects()]}
    own_code = own_code_among(calls.users)
    answers["why"] = {
        name: {"message": _NOT_RUN.format(own_code.name(), "te.why_no_grad")} if own_code else session.why(name)
        for name in answers["start"]["parameters"][:MOST_REASONS]
    }
    if session.stepper:
        answers |= _steps(session.stepper)
    elif own_code and not (with_gradients or session._trial):
        answers["gradients"] = {"error": _NOT_RUN.format(own_code.name(), "te.explore(loss, gradients=True)")}
    else:
        try:
            answers["gradients"] = session.gradients()
            answers["step"] = list(map(details.of_step, session._finished_trial()._steps[:MOST_STEPS]))
        except RuntimeError as error:  # There is a hook, or backward has freed the graph.
            answers["gradients"] = {"error": str(error)}
    return answers


def _check(session: Session, calls: Calls, item: int) -> Data:
    if item in session.checked:
        return session.checked[item]
    if own_code := next((each for each in calls.operations(item) if not each.function.builtin), None):
        return {"ok": None, "message": _NOT_RUN.format(own_code.name(), "this button in the live widget")}
    return session.check(item)


def _from_the_outside_in(session: Session) -> list[int]:
    found, waiting = list[int](), deque(session.outline.top)
    while waiting and len(found) < MOST_ITEMS:
        found.append(waiting.popleft())
        waiting += session.outline.members(found[-1])
    return found


def _views(session: Session, items: list[int]) -> list[Data]:
    """The picture as it stands, and with each one group opened or folded. All combinations would be too many."""
    outline, now = session.outline, frozenset(session.opened)
    states = [now]
    for item in [item for item in items if outline.members(item)][:MOST_VIEWS]:
        folded = frozenset(each for each in now if item not in (each, *outline.ancestors(each)))
        states.append(folded if item in now else now | {item, *outline.ancestors(item)})
    budget = max(1, 10 * MOST_VIEWS * 1000 // len(outline.nodes))  # Each drawing walks the whole graph.
    drawings = [(state, Drawing(outline, state, live=True)) for state in states[:budget]]
    drawings = [(state, drawing) for state, drawing in drawings if not drawing.too_large]
    placed = graphviz.lay_out([drawing.to_dot() for _, drawing in drawings])
    return [{"opened": sorted(state), "svg": drawing.drawn(each)} for (state, drawing), each in zip(drawings, placed)]


def _steps(stepper: BackwardStepper) -> Data:
    """Steps that have not been taken come from a trial, so that saving a page adds to no `.grad`."""
    note, breakpoints = "", stepper._breakpoints
    if len(stepper._steps) < min(len(stepper), MOST_STEPS):
        plan = enumerate(stepper._plan[:MOST_STEPS])
        end = next((at for at, nodes in plan if hook_among(nodes) or own_code_among(nodes)), MOST_STEPS)
        if end < MOST_STEPS:
            note = "The steps end before one that runs your own code or hook. To have all, save after stepper.run()."
        if end > len(stepper._steps):
            stepper = BackwardStepper._trial(stepper._calls, stepper._seed)
            try:
                stepper.seek(end)
            except Exception as error:  # The steps before it are still worth having.
                note = f"Step {len(stepper._steps) + 1} raises {type(error).__name__}: {error}"
    steps = stepper._steps[:MOST_STEPS]
    stops = {str(each): [step.number for step in steps if each.stops(step)] for each in breakpoints}
    return {
        "steps": list(map(details.brief, steps)),
        "step": list(map(details.of_step, steps)),
        "stops": stops | {"the first NaN or infinity": [step.number for step in steps if step.anomaly]},
        "culprit": stepper._culprit,
        "note": note,
    }
