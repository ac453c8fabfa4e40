"""A view as frames for slides: as it stands, or one for each of its steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...records.draw import slide
from ...records.draw.graph_slide import SlideDrawing
from ...records.draw.outline import Outline
from ...records.graph import Graph
from .session import GraphSession, LiveSession, Session

MOST_FRAMES = 200
ALL_OPEN = 60  # In a graph of so few nodes, each call gets a box, unless the user has chosen what is open.


def _drawing(session: GraphSession, graph: Graph, state: Mapping[str, Any], coloured: bool) -> SlideDrawing:
    outline = Outline(graph)
    is_all_open = "opened" not in state and len(graph.nodes) <= ALL_OPEN
    return SlideDrawing(outline, set(outline.groups) if is_all_open else session._opened(outline, state), coloured)


def as_it_stands(session: Session, state: Mapping[str, Any]) -> str:
    if not isinstance(session, GraphSession):
        step = state.get("cursor") if session.record._steps() else None
        return slide.slides([session.record._frame(step)], notes_beside=True)[0]
    shown = session.static(state)
    notes = list(filter(None, [shown.outline.graph.caption]))
    picture = _drawing(session, shown.outline.graph, state, shown.coloured).fitted(slide.room_above([notes], False))
    return slide.slides([slide.Frame(picture, "", notes)])[0]


def of_steps(session: Session, state: Mapping[str, Any], chosen: Sequence[int] | None) -> dict[int, str]:
    """By their numbers, from 1."""
    is_a_record = not isinstance(session, GraphSession)
    count = len(session._plan) if isinstance(session, LiveSession) else session.record._steps() if is_a_record else 0
    if not count:
        raise ValueError("This view has no steps. A tiling has, and so has a loss whose backward has not yet run.")
    numbers = range(1, count + 1) if chosen is None else chosen
    if not 0 < len(numbers) <= MOST_FRAMES or not all(number in range(1, count + 1) for number in numbers):
        raise ValueError(f"The steps go from 1 to {count:,}. Choose up to {MOST_FRAMES}, as with steps=range(1, 11).")
    if not isinstance(session, LiveSession):
        return dict(zip(numbers, slide.slides(list(map(session.record._frame, numbers)), notes_beside=True)))

    own = session.stepper
    stepper = own if own and len(own._steps) >= max(numbers) else session._trial_for(max(numbers))
    if stepper is not own:
        stepper.seek(max(numbers))
    steps = [stepper._steps[number - 1] for number in numbers]
    notes = [step.rule.splitlines() for step in steps]
    room, frames = slide.room_above(notes, True), []
    for step, lines in zip(steps, notes):
        picture = _drawing(session, stepper._graph_after(step.number), state, False).fitted(room)
        frames.append(slide.Frame(picture, f"{step.number}. {step.source.partition(': ')[2] or step.op}", lines))
    return dict(zip(numbers, slide.slides(frames)))
