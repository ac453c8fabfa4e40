"""The widget that carries a view's questions to the kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from IPython import get_ipython

from tinygrad_edu.inspection.graph.session import Hooked

from .page import script, style_sheet


class LiveView(anywidget.AnyWidget):
    _esm = script("widget.js")
    _css = style_sheet()
    start = traitlets.Dict().tag(sync=True)  # Enough to draw while the kernel is still busy with later cells.

    def __init__(self, start: dict[str, Any], answer: Callable[..., Any], closed: Callable[[LiveView], None]) -> None:
        super().__init__(start=start)
        self._answer, self._closed, self._answering = answer, closed, False
        self.on_msg(self._receive)
        self._shell: Any = get_ipython()
        self._cell = self._shell and self._shell.kernel.get_parent().get("metadata", {}).get("cellId")
        if self._cell:
            self._shell.events.register("pre_run_cell", self._before_a_cell)

    def _before_a_cell(self, about: Any) -> None:
        """A front end that could not draw this view never says that it has gone."""
        if about.cell_id == self._cell:
            self._closed(self)

    def close(self) -> None:
        if self._cell and self.comm is not None:
            self._shell.events.unregister("pre_run_cell", self._before_a_cell)
        super().close()

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if message["question"] == "closed":
            self._closed(self)
            return
        self._answering = True
        try:
            answer = self._answer(message["question"], **message["arguments"])
        except Hooked as reason:
            answer = {"error": str(reason)}
        except (Exception, KeyboardInterrupt) as error:  # A user's own backward can raise anything.
            answer = {"error": " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])}
        finally:
            self._answering = False
        self.send({"ticket": message["ticket"], "answer": answer})

    def moved(self) -> None:
        """The stepper says so, whoever moved it."""
        if not self._answering:
            self.send({"moved": True})
