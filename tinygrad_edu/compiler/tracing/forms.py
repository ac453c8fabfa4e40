"""What the tape holds. An entry is a form, which is a few kernels with blanks, and what fills those blanks.

A form has blanks for storages and for data, which is Python's numbers and arrays. Equal forms are one object, so two
tapes can be compared without looking at a single kernel.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from ...autograd.calls import Call
from ...core.device import Device
from ...core.dtypes import DType
from ...core.layout import Layout, Shape
from ...core.storage import Storage
from .pending import Promise

_FORMATS = {bool: "?", int: "q", float: "d", complex: "dd"}
_CHEAP = 2**20  # Elements.


class Operand(NamedTuple):
    """The blank for a tensor. It begins `start` bytes after the offset that comes with its storage."""

    blank: int
    start: int
    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def extent(self) -> tuple[int, int]:
        """Its first byte, and the one after its last."""
        reaches = [(size - 1) * stride * self.dtype.itemsize for size, stride in zip(self.shape, self.strides)]
        below = sum(reach for reach in reaches if reach < 0)
        return self.start + below, self.start + sum(reaches) - below + self.dtype.itemsize


class Datum(NamedTuple):
    """A Python number, or with `kind` bytes an array. In a form it is a blank, and has no `raw` bytes yet."""

    kind: type
    position: int | None  # Among the data. None for one that is part of the form.
    raw: bytes = b""

    @property
    def number(self) -> Any:
        return self.kind(*struct.unpack(_FORMATS[self.kind], self.raw))


def raw_bytes(number: Any) -> bytes:
    """Unlike numbers, they tell 0.0 from -0.0, and are equal for two NaNs."""
    parts = (number.real, number.imag) if type(number) is complex else (number,)
    return struct.pack(_FORMATS[type(number)], *parts)


class Action(NamedTuple):
    """The call `backend.<primitive>(*args)`. It writes its first argument, unless it is a "require"."""

    primitive: str
    args: tuple[Any, ...]
    cause: Any  # The call that it serves. In a form, the position of that among the entry's.
    phase: str

    @property
    def written(self) -> Any:
        return None if self.primitive == "require" else self.args[0]


class Form:
    """Blanks from `blanks` on are for temporaries, which nothing outside the form ever sees."""

    def __init__(self, blanks: int, temporaries: tuple[tuple[int, Device], ...], actions: tuple[Action, ...]) -> None:
        self.blanks, self.temporaries, self.actions = blanks, temporaries, actions
        written = (action.written.blank for action in actions if action.written)
        self.writes = tuple({blank for blank in written if blank < blanks})
        self.has_checks = any(action.primitive == "require" for action in actions)

    @cached_property
    def operands(self) -> list[Operand]:
        return [x for action in self.actions for x in action.args if type(x) is Operand]

    @cached_property
    def extents(self) -> dict[int, tuple[int, int]]:
        """The bytes that it touches, for each blank that it uses."""
        found: dict[int, tuple[int, int]] = {}
        for x in self.operands:
            if x.blank < self.blanks:
                (first, end), (lowest, highest) = x.extent, found.get(x.blank, x.extent)
                found[x.blank] = min(first, lowest), max(end, highest)
        return found

    @cached_property
    def can_run_ahead(self) -> bool:
        """It is cheap enough to run twice, and has no floats, so it gives the same bits on any backend."""
        is_plain = not any(x.dtype.is_differentiable or prod(x.shape) > _CHEAP for x in self.operands)
        return is_plain and not any(action.primitive == "call" for action in self.actions)

    @cached_property
    def checks(self) -> Form:
        """Only its checks, and the kernels that lead up to them."""
        needed, kept = set[int](), []
        for action in reversed(self.actions):
            if action.written is None or action.written.blank in needed:
                kept.append(action)
                needed.update(x.blank for x in action.args if type(x) is Operand)
        return Form(self.blanks, self.temporaries, tuple(reversed(kept)))


class Temporary:
    def __init__(self, size: tuple[int, Device]) -> None:
        self.size = size


Handle = Storage | Promise | Temporary
#: Python that has to run again whenever an entry is repeated, and the position of the datum that it gives, if any.
Source = tuple[int | None, Callable[[], Any]]


class Placed(NamedTuple):
    """An operand whose blank has been filled."""

    handle: Handle
    layout: Layout
    dtype: DType


class Entry(NamedTuple):
    form: Form
    handles: Sequence[Handle]
    offsets: Sequence[int]  # In bytes, one for each handle.
    data: Sequence[bytes]
    calls: Sequence[Call]
    sources: Sequence[Source] = ()
    original: Entry | None = None  # If this one reads copies of memory that NumPy shares, the one that reads that.


def filled_in(entries: Sequence[Entry]) -> Iterator[Action]:
    """Their actions, with no blanks left."""
    earlier_data = 0
    for form, given, given_offsets, data, calls, *_ in entries:
        handles = [*given, *map(Temporary, form.temporaries)]
        offsets = [*given_offsets, *[0] * len(form.temporaries)]
        for primitive, blanks, cause, phase in form.actions:
            args = list(blanks)
            for at, x in enumerate(blanks):
                if type(x) is Operand:
                    offset = (offsets[x.blank] + x.start) // x.dtype.itemsize
                    args[at] = Placed(handles[x.blank], Layout(x.shape, x.strides, offset), x.dtype)
                elif type(x) is Datum and x.position is not None:
                    args[at] = Datum(x.kind, earlier_data + x.position, data[x.position])
            yield Action(primitive, tuple(args), calls[cause], phase)
        earlier_data += len(data)
