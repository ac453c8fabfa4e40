"""Keeps requests out of the model: it must be in evaluation mode, change none of its tensors, and keep nothing."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterable
from typing import Any

from ..autograd.modes import current_scope
from ..compiler.ir import Kernel, Step, Value
from ..core.array import Array
from ..core.site import Site, describe, user_site
from ..inspection.undo import Undo
from ..nn import Module


class KeptRequest(RuntimeError):
    """The model may still hold some of it, where no check would find it again."""


def where(site: Site) -> str:
    """A model of our own layers alone has no line of the user's, only that which started the thread."""
    return "" if site[0].co_filename == threading.__file__ else f" ({describe(site)})"


def check_mode(modules: Iterable[Module]) -> None:
    for module in modules:
        if module.training:
            raise ValueError(
                f"Call model.eval() first: its {type(module).__name__} is in training mode, where dropout is on "
                "and running statistics would learn from the requests."
            )


def minds_its_mode(module: Module) -> bool:
    """Not one such as `nn.Softmax(1)`, which is often made on the spot, and so is left in training mode."""
    methods = [inspect.unwrap(each) for kind in type(module).__mro__[:-2] for each in vars(kind).values()]
    reads_it = any("training" in each.__code__.co_names for each in methods if inspect.isfunction(each))
    return reads_it or next(module.parameters(), None) is not None


class Guard(Undo):
    """Refuses a change to a tensor that is older than it. Attributes may change, so that a model can cache a mask."""

    def before_write(self, x: Array) -> None:
        if x._storage.made_at < self._started or x._storage.borrowed:
            self._refuse(x)

    def before_change(self, owner: object, *tables: dict[Any, Any]) -> None:
        if isinstance(owner, Array) and owner._storage.made_at < self._started:
            self._refuse(owner)
        super().before_change(owner, *tables)

    def changed(self) -> str | None:
        """The name of an attribute that has been set to something else."""
        tables = (pair for _, pairs in self._owners.values() for pair in pairs)
        return next((name for now, old in tables for name in now if now[name] is not old.get(name)), None)

    def _refuse(self, x: Array) -> None:
        what = "a tensor that outlives the call"
        if scope := current_scope.get():
            check_mode(filter(minds_its_mode, [scope.module]))
            for name, own in (*scope.module.named_parameters(), *scope.module.named_buffers()):
                what = f"`{name}` of its {type(scope.module).__name__}" if own._storage is x._storage else what
        raise RuntimeError(
            f"The model changes {what}{where(user_site())}. With such state, one request could change the answers "
            "to later ones. Call model.eval(), or let each request carry its own state."
        )


def kept_from(step: Step, inputs: Value) -> Kernel | None:
    """The kernel that made a tensor which was computed from the requests, and which the model still holds."""
    made_by = {}
    for kernel in step.kernels:
        if kernel.out and any(value is inputs or value in made_by for value in kernel.reads):
            made_by[kernel.out.value] = kernel
    return next((made_by[value] for value in step.kept if value in made_by), None)
