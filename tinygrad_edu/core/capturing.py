"""How the few things that live in Python, and change from step to step, tell a capture about themselves."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .device import Device
    from .dispatch import Backend


class Capture(Protocol):
    def number(self, read: Callable[[], float], device: Device) -> Tensor:
        """A tensor that gets `read()` before each replay."""

    def effect(self, action: Callable[[], Any]) -> None:
        """Runs `action`, which must not touch a tensor, now and with each replay."""

    def call(self, changed: Tensor, action: Callable[..., Any], *args: Any) -> None:
        """Runs `action(*args)`, which works in place on a lasting tensor, now and at this point of each replay."""

    def gradient_of(self, tensor: Any) -> None:
        """The tensor's `.grad` is about to be read or set."""

    def random_key(self, generator: Any, device: Device, offset: int) -> tuple[Tensor, int]:
        """The key and offset for the primitive that draw from `offset` now, and from further on in each replay."""

    def replaying_backend(self, device: Device) -> Backend:
        """The one whose abilities count, since it will run the kernels."""

    def refuse(self, what: str, remedy: str) -> NoReturn: ...


capturing: ContextVar[Capture | None] = ContextVar("capturing", default=None)
