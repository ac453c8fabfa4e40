"""The widget that carries a view's questions to the kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from .page import script, style_sheet


class LiveView(anywidget.AnyWidget):
    _esm = script("widget.js")
    _css = style_sheet()
    start = traitlets.Dict().tag(sync=True)  # Enough to draw while the kernel is still busy with later cells.

    def __init__(self, start: dict[str, Any], answer: Callable[..., Any], closed: Callable[[LiveView], None]) -> None:
        super().__init__(start=start)
        self._answer, self._closed, self._answering = answer, closed, False
        self.on_msg(self._receive)

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if message["question"] == "closed":
            self._closed(self)
            return
        self._answering = True
        try:
            answer = self._answer(message["question"], **message["arguments"])
        except (Exception, KeyboardInterrupt) as error:  # A user's own backward can raise anything.
            answer = {"error": " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])}
        finally:
            self._answering = False
        self.send({"ticket": message["ticket"], "answer": answer})

    def moved(self) -> None:
        """The stepper says so, whoever moved it."""
        if not self._answering:
            self.send({"moved": True})
