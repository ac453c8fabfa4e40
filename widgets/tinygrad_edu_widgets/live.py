"""The workbench as a widget: it carries questions to the kernel, and has the selection and the cursor as traits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from .page import script


class Workbench(anywidget.AnyWidget):
    """`cursor` is the number of calls or steps that have been done. `selection` has the `kind`, `id` and `name` of what
    is selected. To select a node or a module, set it to `{"name": "hidden"}`.
    """

    _esm = script()
    cursor = traitlets.Int(0).tag(sync=True)
    selection = traitlets.Dict().tag(sync=True)
    _key = traitlets.Unicode().tag(sync=True)  # By which the outputs that show it find it.
    _scene = traitlets.Unicode().tag(sync=True)  # Only if it is shown as a widget itself.

    def __init__(self, key: str, cursor: int, answer: Callable[[str, dict[str, Any]], Any]) -> None:
        super().__init__(_key=key, cursor=cursor)
        self._answer = answer
        self.on_msg(self._receive)

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        answer = self._answer(message["question"], message["arguments"])
        if "ticket" in message:
            self.send({"ticket": message["ticket"], "answer": answer})
