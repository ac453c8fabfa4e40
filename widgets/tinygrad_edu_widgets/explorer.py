"""What `te.explore` returns: it shows itself in the best way that its surroundings allow."""

from __future__ import annotations

import html
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tinygrad_edu.inspection.graph.answers import all_answers
from tinygrad_edu.inspection.graph.session import Session
from tinygrad_edu.inspection.tilings import tiling
from tinygrad_edu.records import Graph
from tinygrad_edu.records.draw import svg
from tinygrad_edu.records.record import Record
from tinygrad_edu.serialization.files import write_report

from .page import page

Bundle = dict[str, Any]  # By MIME type.

_CLOSED = "This view is closed, and has let go of its tensors. Call te.explore again."


class Explorer:
    """A live widget in a notebook, a self-contained page where widgets cannot run, and else a picture or text."""

    def __init__(self, subject: Any, reopen: Callable[[], Any], gradients: bool, live: bool) -> None:
        self._reopen, self._gradients, self._live = reopen, gradients, live
        self._views: list[Any] = []
        self._shown: Session | Record | None = None
        self._show(subject)

    def _show(self, subject: Any) -> None:
        as_it_is = subject is None or (isinstance(subject, Record) and not isinstance(subject, Graph))
        self._shown = subject if as_it_is else Session(subject)

    def _open(self) -> Session | Record:
        if self._shown is None:
            self._show(self._reopen())
        if self._shown is None:
            raise RuntimeError(_CLOSED)
        return self._shown

    def close(self) -> None:
        """Lets go of every tensor. That also happens when the output is cleared, or the cell is run again."""
        while self._views:
            self._views.pop().close()
        self._shown = None

    # Files.

    def to_svg(self) -> str:
        """The picture as it stands: with the same groups open, and at the same step."""
        shown = self._open()
        return (shown if isinstance(shown, Record) else shown.static(self._gradients)).to_svg()

    def to_dot(self) -> str:
        shown = self._open()
        return (shown if isinstance(shown, Record) else shown.static(False)).to_dot()

    def to_html(self) -> str:
        """One page that needs no kernel and no network."""
        shown = self._open()
        answers = {"start": self._start(shown)} if isinstance(shown, Record) else all_answers(shown, self._gradients)
        answers["start"]["coloured"] = self._gradients
        return page(answers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an .html, .svg or .dot file."""
        path, formats = Path(path), {".html": self.to_html, ".svg": self.to_svg, ".dot": self.to_dot}
        if path.suffix.lower() not in formats:
            raise ValueError(f"The name {path.name!r} must end in one of {', '.join(formats)}, to choose the format.")
        write_report(path, formats[path.suffix.lower()]())

    # The notebook.

    def _start(self, shown: Session | Record) -> dict[str, Any]:
        return shown.for_widget() if isinstance(shown, Record) else {**shown.start(), "coloured": self._gradients}

    def _answer(self, question: str, **arguments: Any) -> Any:
        if question == "html":
            return {"html": self.to_html()}
        if question == "coloured":
            self._gradients = arguments["on"]
            return {}
        if question == "tiling":  # A slider has moved.
            return tiling(**arguments)._pane()
        if question not in Session.QUESTIONS:
            raise ValueError(f"There is no question {question!r}.")
        return getattr(self._open(), question)(**arguments)

    def _closed(self, view: Any) -> None:
        if view not in self._views:
            return
        self._views.remove(view)
        view.close()
        if not self._views:
            self.close()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Bundle | tuple[Bundle, Bundle]:
        try:
            shown = self._open()
        except RuntimeError as error:
            return {"text/plain": str(error), "image/svg+xml": svg.card([str(error)])}
        if not _in_notebook():
            return {"text/plain": repr(self)}
        bundle = {"text/plain": repr(self), "image/svg+xml": self.to_svg()}
        if not (self._live and importlib.util.find_spec("anywidget")):
            frame = '<iframe sandbox="allow-scripts" title="tinygrad-edu" style="width: 100%; height: 620px; border: 0"'
            return {**bundle, "text/html": f'{frame} srcdoc="{html.escape(self.to_html())}"></iframe>'}
        from .live import LiveView

        self._views.append(view := LiveView(self._start(shown), self._answer, self._closed))
        if isinstance(shown, Session) and shown.stepper is not None:
            shown.stepper._watchers.add(view)
        widget, metadata = view._repr_mimebundle_() or ({}, {})  # Colab draws it only if the metadata says how.
        return {**widget, **bundle}, metadata

    def __repr__(self) -> str:
        if not isinstance(shown := self._shown, Session):
            return _CLOSED if shown is None else repr(shown)
        steps = [] if shown.stepper is None else [shown.stepper, *filter(None, [shown.stepper.current])]
        return "\n".join(map(repr, [shown.outline.graph, *steps]))


def _in_notebook() -> bool:
    from IPython import get_ipython  # Only IPython asks for a bundle.

    return hasattr(get_ipython(), "kernel")
