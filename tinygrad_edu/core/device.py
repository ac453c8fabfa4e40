"""Where a tensor's bytes live."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar


class Device:
    """`te.device("cpu")` or `te.device("cuda")`. There is one object for each, so they compare by identity."""

    type: str
    index: int | None
    _known: ClassVar[dict[str, Device]] = {}

    def __new__(cls, type: str | Device, index: int | None = None) -> Device:
        if isinstance(type, Device):
            return type
        name, _, number = str(type).partition(":")
        if name not in cls._known:
            raise RuntimeError(f"Unknown device {type!r}. Choose from: {', '.join(cls._known)}.")
        if number not in ("", "0") or index not in (None, 0):
            raise NotImplementedError(
                f"Only {name}:0 can be used. To pick another GPU, set CUDA_VISIBLE_DEVICES before starting."
            )
        return cls._known[name]

    @classmethod
    def declare(cls, name: str) -> Device:
        if name not in cls._known:
            device = cls._known[name] = object.__new__(cls)
            device.type, device.index = name, None if name == "cpu" else 0
        return cls._known[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.type,)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"


CPU = Device.declare("cpu")


def same_device(op: str, devices: Iterable[Device]) -> Device:
    """The one device of an op's tensors. Nothing is ever copied between devices unasked."""
    first, *others = devices
    for other in others:
        if other is not first:
            source, target = (first, other) if first is CPU else (other, first)
            raise RuntimeError(
                f"{op}: one tensor is on {first} and another on {other}. "
                f'Move the one on {source} with .to("{target.type}").'
            )
    return first
