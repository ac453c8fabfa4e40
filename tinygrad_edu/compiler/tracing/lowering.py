"""Turns a piece of the tape, whose kernels write to storages, into a `Step`, in which each writes a new value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...autograd.calls import Scope
from ...autograd.modes import current_scope
from ...backends.loops import copying
from ...core import primitives
from ...core.array import lasting
from ...core.device import Device
from ...core.dtypes import EXACT, DType
from ...core.layout import Layout, Shape, expanded, packed, spread_over
from ...core.storage import Storage
from ...memory.origin import Origin
from ..ir import SMALL, Buffer, Kernel, Step, Value, View
from ..passes.loops import fewest_loops
from .forms import Action, Datum, Operand, Placed, filled_in
from .pieces import Piece


class Outside(NamedTuple):
    """Part of a tensor that is another in each call. It starts so many bytes after the base of the piece's handle."""

    handle: int
    start: int
    shape: Shape
    strides: Shape
    dtype: DType


class Lowering:
    """The results of its `step` are those for `changed`, and then those for `outputs`."""

    def __init__(self, piece: Piece, varying: Collection[int], checks: bool) -> None:
        self.numbers: dict[int, Buffer] = {}  # The small data that varies, by its position.
        self.uploads: list[tuple[int, View]] = []  # The large.
        self.inputs: list[tuple[Outside, View]] = []  # Copied into the arena first,
        self.changed: list[Outside] = []  # and back at the end.
        self.outputs: list[tuple[int, bool]] = []  # The position of each among the handles, and if backward made it.
        self.first: dict[Any, Value] = {}  # What each storage from outside held at the start,
        self.now: dict[Any, Value] = {}  # and what each handle holds by now.

        self._piece, self._varying = piece, varying
        self._kernels: list[Kernel] = []
        self._in_state: dict[Storage, Value] = {}  # The last value that really lay in each that outlives the call.
        self._first_writes: dict[Buffer, int] = {}
        self._last_writes: dict[Any, tuple[DType, str]] = {}
        self._shifts: dict[Any, int] = {}  # For an input, the first byte of its storage that the buffer covers.
        self._gathered: dict[Placed, View] = {}
        self._constants: dict[Any, Value] = {}
        self._paths = _Paths()
        self._calls = {call: at for at, call in enumerate(call for entry in piece.entries for call in entry.calls)}

        actions = [action for action in filled_in(piece.entries) if checks or action.primitive != "require"]
        written = self._declare_inputs(actions)
        for self._action in actions:
            self._lower(self._action.primitive, *self._action.args)
        self._write_back()
        results = [self.view(x) for x in written]
        for at, handle in enumerate(piece.handles):
            if handle in piece.outputs and handle in self._last_writes:
                dtype, phase = self._last_writes[handle]
                results.append(View(self.now[handle], packed((handle.size[0] // dtype.itemsize,)), dtype))
                self.outputs.append((at, phase == "backward"))
        self.step = Step(self._kernels, results)

    def named(self, names: Mapping[Any, tuple[str, Any]]) -> dict[Any, tuple[str, Any]]:
        """Those of `names` that it uses, by the buffers that stand for them."""
        buffers = [*self.first.items(), *((x.handle, view.value) for x, view in self._gathered.items())]
        return {value.buffer: names[storage] for storage, value in buffers if storage in names}

    # Inputs.

    def _declare_inputs(self, actions: Sequence[Action]) -> list[Placed]:
        """Returns the parts of them that are written."""
        piece = self._piece
        places = {each: at for at, each in enumerate(piece.handles) if len(piece.data) + at in self._varying}
        used: dict[Any, dict[Placed, bool]] = defaultdict(dict)
        for action in actions:
            for x in action.args:
                if type(x) is Placed and x.handle in places:
                    used[x.handle][x] = x is action.written or used[x.handle].get(x, False)

        def outside(x: Placed) -> Outside:
            start = x.layout.offset * x.dtype.itemsize - piece.bases[x.handle]
            return Outside(places[x.handle], start, *x.layout[:2], x.dtype)

        for storage, views in used.items():
            extents = [Operand(0, x.layout.offset * x.dtype.itemsize, *x.layout[:2], x.dtype).extent for x in views]
            first, end = min(first for first, _ in extents), max(end for _, end in extents)
            distinct = {x: _without_repeats(x) for x in views}
            apart = sum(prod(x.layout.shape) * x.dtype.itemsize for x in distinct.values())
            if 2 * apart < end - first and not any(views.values()):  # A few columns of a large matrix, say.
                for x, part in distinct.items():
                    buffer = Buffer("input", prod(part.layout.shape) * x.dtype.itemsize, storage.device)
                    self.inputs.append((outside(part), view := View(Value(buffer), packed(part.layout.shape), x.dtype)))
                    self._gathered[x] = view._replace(layout=expanded(view.layout, x.layout.shape))
                continue
            narrowest, *_, widest = sorted([x.dtype for x in views] * 2, key=lambda dtype: dtype.itemsize)
            self._shifts[storage] = first - first % widest.itemsize
            self.now[storage] = self.first[storage] = Value(
                Buffer("input", end - self._shifts[storage], storage.device)
            )
            size = narrowest.itemsize
            stretch = Placed(storage, Layout(((end - first) // size,), (1,), first // size), narrowest)
            self.inputs.append((outside(stretch), self.view(stretch)))
        written = [_without_repeats(x) for views in used.values() for x, is_written in views.items() if is_written]
        self.changed = list(map(outside, written))
        return written

    def _datum(self, x: Datum, shape: Shape, dtype: DType, device: Device) -> View:
        if x.position is not None and x.position in self._varying:
            view = View(
                Value(Buffer("number" if len(x.raw) <= SMALL else "input", len(x.raw), device)), packed(shape), dtype
            )
            if len(x.raw) <= SMALL:
                self.numbers[x.position] = view.value.buffer
            else:
                self.uploads.append((x.position, view))
            return view
        if (key := (device, x.raw)) not in self._constants:
            with lasting():
                storage = primitives.from_host(np.frombuffer(x.raw, dtype.numpy), device)._storage
            self._constants[key] = Value(Buffer("constant", len(x.raw), device, storage))
        return View(self._constants[key], packed(shape), dtype)

    # From handles to values.

    def view(self, x: Placed) -> View:
        handle, layout = x.handle, x.layout
        if x in self._gathered:
            return self._gathered[x]
        if handle not in self.now and isinstance(handle, Storage):
            buffer = Buffer("state", handle.nbytes, handle.device, handle.loan.place if handle.loan else handle)
            self.now[handle] = self.first[handle] = self._in_state[handle] = Value(buffer)
        elif handle not in self.now:  # It is read, though nothing has written it, as after `te.empty`.
            self.now[handle] = Value(Buffer("input", *handle.size))  # type: ignore[union-attr]
        if shift := self._shifts.get(handle):
            layout = layout._replace(offset=layout.offset - shift // x.dtype.itemsize)
        return View(self.now[handle], layout, x.dtype)

    def _add(self, primitive: str, out: Placed, args: Sequence[Any], loops: Layout | None = None) -> None:
        """`args` have been turned into views. `loops` is the layout by which it writes, if not that of `out`."""
        handle, more = out.handle, dict[str, Any]()
        is_new = handle not in self.now and not isinstance(handle, Storage)
        old = self.view(out)
        buffer = old.value.buffer
        if old.is_whole and primitive not in ("scatter", "call"):  # Nothing of the old value is left.
            value = Value(Buffer("temporary", buffer.nbytes, buffer.device))
            self._first_writes[value.buffer] = len(self._kernels)
        elif is_new:
            value, more = Value(Buffer("temporary", buffer.nbytes, buffer.device)), {"partial": True}
        else:
            value, more = Value(buffer), {"replaces": old.value, "partial": True}
        if value.buffer.kind == "state":
            self._in_state[handle] = value  # type: ignore[index]
        self.now[handle], self._last_writes[handle] = value, (out.dtype, self._action.phase)
        layout = loops._replace(offset=old.layout.offset) if loops else old.layout
        self._append(primitive, View(value, layout, out.dtype), args, out.layout.shape, **more)

    def _append(self, primitive: str, out: View | None, args: Sequence[Any], shape: Shape, **more: Any) -> None:
        call, phase = self._action.cause, self._action.phase
        last = self._kernels[-1] if self._kernels else None
        stretch = last.stretch + (last.origin.phase != phase) if last else 0
        origin, modules = Origin(self._calls[call], phase, call.name, call.site), self._paths.of(call.scope)
        self._kernels.append(Kernel(primitive, out, tuple(args), shape, origin, modules, stretch, **more))

    def _add_loops(self, out: Placed, loops: Layout, program: Any, op: Any, operands: Sequence[Any]) -> None:
        views = [x for x in operands if isinstance(x, View)]
        loops, *layouts = fewest_loops([loops, *(expanded(x.layout, loops.shape) for x in views)])
        fewer = (view._replace(layout=layout) for view, layout in zip(views, layouts))
        self._add("fused", out, (program, op, *[next(fewer) if isinstance(x, View) else x for x in operands]), loops)

    def _lower(self, primitive: str, out: Placed, *given: Any) -> None:
        device = out.handle.device if isinstance(out.handle, Storage) else out.handle.size[1]

        def argument(x: Any) -> Any:
            if type(x) is Datum and x.kind is bytes:
                return self._datum(x, out.layout.shape, out.dtype, device)
            if type(x) is Datum:
                return self._datum(x, (), EXACT[x.kind], device) if x.position in self._varying else x.number
            return self.view(x) if type(x) is Placed else x

        args = list(map(argument, given))
        if primitive == "map":
            self._add_loops(out, out.layout, args[0].program, None, args[1:])
        elif primitive == "upload":
            self._add_loops(out, out.layout, copying(out.dtype), None, args)
        elif primitive == "reduce":
            x, op, dims = args
            shape = x.layout.shape
            combines = prod(shape) > prod(out.layout.shape)
            self._add_loops(
                out, Layout(shape, spread_over(shape, dims)), copying(x.dtype), op if combines else None, [x]
            )
        elif primitive == "require":
            kind, message = args[0]
            self._append(primitive, None, (self.view(out), kind(*message)), ())
        else:
            self._add(primitive, out, args)

    def _write_back(self) -> None:
        """The last value of each piece of state has to end up where that state lies."""
        for storage, there in self._in_state.items():
            if (last := self.now[storage]) is not there:
                at = self._first_writes[last.buffer]
                self._kernels[at] = replace(self._kernels[at], replaces=there)
                last.buffer.kind, last.buffer.storage = "state", there.buffer.storage


def _without_repeats(x: Placed) -> Placed:
    shape, strides, offset = x.layout
    return x._replace(
        layout=Layout(tuple(size if stride else 1 for size, stride in zip(shape, strides)), strides, offset)
    )


class _Paths:
    """For a call, the path and the class of each module that was running inside the compiled function."""

    def __init__(self) -> None:
        self._outside = current_scope.get()
        self._names: dict[int, dict[int, str]] = {}

    def of(self, scope: Scope | None) -> tuple[tuple[str, str], ...]:
        if scope is None or scope is self._outside:
            return ()
        outer, kind = self.of(scope.parent), type(scope.module).__name__
        name = self._within(scope.parent.module).get(id(scope.module), kind) if scope.parent and outer else kind
        return (*outer, (f"{outer[-1][0]}.{name}" if len(outer) > 1 else name, kind))

    def _within(self, module: Any) -> dict[int, str]:
        if id(module) not in self._names:
            self._names[id(module)] = {id(each): name for name, each in module.named_modules()}
        return self._names[id(module)]
