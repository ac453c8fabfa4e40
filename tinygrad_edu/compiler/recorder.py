"""Listens while a function runs, and writes down each kernel on its way to the backend."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from ..autograd.calls import Scope, current_call
from ..autograd.modes import calling_with, setting
from ..backends.loops import copying
from ..core import primitives
from ..core.array import Array, allocators, lasting
from ..core.capturing import capturing
from ..core.device import CPU, Device
from ..core.dispatch import Backend, load, names
from ..core.layout import Layout, expanded, spread_over
from ..core.listening import Listener
from ..core.site import Site, describe, user_site
from ..core.storage import Storage
from ..memory.origin import origin_of
from .ir import Buffer, Kernel, Value, View
from .loops import fewest_loops


class CaptureError(RuntimeError):
    """A function does something that a replay of its kernels would not repeat."""


def refuse(what: str, remedy: str, site: Site | None = None) -> NoReturn:
    where = describe(site or user_site())
    raise CaptureError(f"te.compile cannot capture a function that {what} ({where}). {remedy}")


def replaying_backend(device: Device) -> Backend:
    return load("simd" if device is CPU else names(device)[0])


class Recorder(Listener):
    refuse = staticmethod(refuse)
    replaying_backend = staticmethod(replaying_backend)

    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self.originals: dict[Storage, Storage] | None = {}  # Copies of state from before it was written, if wanted.
        self._now = WeakKeyDictionary[Storage, Value | None]()  # What each holds. None if it is new and unwritten.
        self._state: dict[Storage, Value] = {}  # The last value that really lay in each that outlives the call.
        self._first_writes: dict[Buffer, int] = {}
        self._constant: set[Value] = set()  # Computed from no input and no state.
        self._uploads: dict[tuple[Device, bytes], Value] = {}
        self._paths: dict[int, tuple[Scope, tuple[tuple[str, str], ...]]] = {}
        self._failed: Site | None = None  # A check has failed, and its error message may look at values.

    @contextmanager
    def recording(self) -> Iterator[None]:
        # Under another table of allocators, such as that of `lasting()`, what is allocated outlives the call.
        self._allocators: Any = ChainMap(allocators.get())  # type: ignore[arg-type]
        with self, setting(capturing, self), setting(allocators, self._allocators):  # type: ignore[misc]
            yield
        if self._failed:
            refuse("catches the error of a check on a tensor's values", "Let the error through.", self._failed)

    # From storages to values.

    def declare(self, x: Array, kind: str) -> View:
        """Makes a whole tensor an input or a number."""
        self._now[x._storage] = Value(Buffer(kind, x._storage.nbytes, x.device))
        return self.view(x)

    def has_seen(self, x: Array) -> bool:
        return x._storage in self._now

    def made(self, x: Array) -> bool:
        return x._storage in self._now and x._storage not in self._state

    def view(self, x: Array, layout: Layout | None = None) -> View:
        storage = x._storage
        if storage not in self._now:
            self._now[storage] = self._state[storage] = Value(Buffer("state", storage.nbytes, x.device, storage))
        value = self._now[storage] or Value(Buffer("temporary", storage.nbytes, x.device))
        return View(value, layout or x._layout, x.dtype)

    def add(self, primitive: str, out: Array, args: Sequence[Any], layout: Layout | None = None) -> None:
        """Writes down a kernel that is about to run. `args` have been turned into views."""
        storage, old = out._storage, self.view(out)
        if self.originals is not None and storage in self._state and storage not in self.originals:
            with setting(capturing, None):
                self.originals[storage] = primitives.duplicate(out)._storage
        if old.is_whole and primitive not in (
            "scatter",
            "call",
        ):  # Nothing of the old value is left, so the new one starts afresh.
            value, more = Value(Buffer("temporary", storage.nbytes, out.device)), {}
            self._first_writes[value.buffer] = len(self.kernels)
        else:
            value, more = Value(old.value.buffer), {"replaces": self._now[storage], "partial": True}
        if value.buffer.kind == "state":
            self._state[storage] = value
        self._now[storage] = value
        self._append(primitive, View(value, layout or out._layout, out.dtype), args, out._layout.shape, **more)
        if self._constant.issuperset(self.kernels[-1].reads):
            self._constant.add(value)

    def _append(self, primitive: str, out: View | None, args: Sequence[Any], shape: Any, **more: Any) -> None:
        call = current_call()
        origin, scope = origin_of(call), call.scope
        last = self.kernels[-1] if self.kernels else None
        stretch = last.stretch + (last.origin.phase != origin.phase) if last else 0
        self.kernels.append(Kernel(primitive, out, tuple(args), shape, origin, self._modules(scope), stretch, **more))

    def _modules(self, scope: Scope | None) -> tuple[tuple[str, str], ...]:
        if scope is None:
            return ()
        if id(scope) not in self._paths:
            outer, kind = self._modules(scope.parent), type(scope.module).__name__
            siblings = scope.parent.module.named_modules() if scope.parent else ()
            name = next((name for name, module in siblings if module is scope.module), kind)
            self._paths[id(scope)] = scope, (*outer, (f"{outer[-1][0]}.{name}" if len(outer) > 1 else name, kind))
        return self._paths[id(scope)][1]

    def add_loops(self, out: Array, loops: Layout, program: Any, op: Any, operands: Sequence[Any]) -> None:
        tensors = [x for x in operands if isinstance(x, Array)]
        layout, *layouts = fewest_loops([loops, *(expanded(x._layout, loops.shape) for x in tensors)])
        views = map(self.view, tensors, layouts)
        self.add("fused", out, (program, op, *[next(views) if isinstance(x, Array) else x for x in operands]), layout)

    def add_upload(self, out: Array) -> None:
        """It has just been written by the host. The constant is a copy, since the function may go on to change it."""
        whole = primitives.whole_storage(out)
        with setting(capturing, None), lasting():
            if (key := (out.device, primitives.to_host(whole).tobytes())) not in self._uploads:
                storage = primitives.duplicate(out)._storage
                self._uploads[key] = Value(Buffer("constant", storage.nbytes, out.device, storage))
        self._constant.add(self._uploads[key])
        self.add(
            "fused", out, (copying(out.dtype), None, View(self._uploads[key], whole._layout, out.dtype)), whole._layout
        )

    def constants(self) -> dict[Value, bytes]:
        return {value: data for (_, data), value in self._uploads.items()}

    def write_back(self) -> None:
        """The last value of each piece of state has to end up where that state lies."""
        for storage, there in self._state.items():
            if (last := self._now[storage]) and last is not there:
                at = self._first_writes[last.buffer]
                self.kernels[at] = replace(self.kernels[at], replaces=there)
                last.buffer.kind, last.buffer.storage = "state", storage

    # What it hears. That includes other threads, and what a backend does inside a kernel, which it lets pass.

    def on_allocation(self, storage: Storage) -> None:
        if capturing.get() is self and allocators.get() is self._allocators:
            self._now[storage] = None

    def on_kernel(self, kernel: partial[Any], backend: Backend, primitive: str, run: Callable[[], Any]) -> Any:
        if capturing.get() is not self:
            return run()
        out, *args = kernel.args
        if primitive == "map":
            plan, operands = args
            self.add_loops(out, out._layout, plan.program, None, operands)
        elif primitive == "reduce":
            x, op, dims = args
            shape = x._layout.shape
            combines = prod(shape) > prod(out._layout.shape)
            self.add_loops(
                out, Layout(shape, spread_over(shape, dims)), copying(x.dtype), op if combines else None, [x]
            )
        else:
            self.add(primitive, out, [self.view(x) if isinstance(x, Array) else x for x in args])
        return calling_with(capturing, None, run)

    def on_transfer(self, transfer: partial[Any], backend: Backend, primitive: str, run: Callable[[], Any]) -> Any:
        if capturing.get() is not self:
            return run()
        return getattr(self, f"_{primitive}")(partial(calling_with, capturing, None, run), *transfer.args)

    def _upload(self, run: Callable[[], None], out: Array, values: Any) -> None:
        run()
        self.add_upload(out)

    def _holds(self, run: Callable[[], bool], condition: Array, error: Exception) -> bool:
        self._append("require", None, (self.view(condition), error), ())
        if not (holds := run()):
            self._failed = user_site()
        return holds

    def _download(self, run: Callable[[], Any], x: Array) -> Any:
        if not (self._failed or 0 in x._layout.shape or self.view(x).value in self._constant):
            refuse(
                "reads a tensor's value in Python",
                "A replay runs only the kernels, so `if`, .item(), print, a boolean mask or a move to another device "
                "would keep what they found this time. Use te.where to choose, or return the tensor and look outside.",
            )
        return run().copy()

    def _native(self, run: Callable[[], Any], x: Array) -> NoReturn:
        refuse(
            "hands a tensor to another library, as .numpy(), linalg's factorisations and fft do",
            "A replay runs only our own kernels. Do that outside, and compile what comes before and after.",
        )
