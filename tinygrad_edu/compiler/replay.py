"""The last pass: turns a planned step into calls on fixed addresses, and repeats them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import dtypes, primitives, scalar
from ..core.array import DEFAULT_ALLOCATORS, allocate, allocators, wrap
from ..core.device import Device
from ..core.dispatch import Backend, backends
from ..core.elementwise import elementwise
from ..core.generator import key_words
from ..core.layout import is_contiguous, packed
from ..core.site import user_site
from ..core.storage import Expired, Storage, tick
from ..memory import Pool
from . import recorder
from .capture import Outcome, Trace, check_sharing, owned
from .ir import Buffer, Kernel, Step, View
from .nesting import Same
from .plan import Place

NUMBER_BYTES = 16  # Room for a float, or for the key of a random stream.


class Replay:
    def __init__(self, trace: Trace, step: Step, places: dict[Buffer, Place], device: Device) -> None:
        self.trace, self.step, self.places, self.device = trace, step, places, device
        self.backend = recorder.replaying_backend(device)
        self.nbytes = max((place.offset + buffer.nbytes for buffer, place in places.items()), default=0)
        self.arenas: dict[Device, Any] = {}
        self._storages: dict[Buffer, Storage] = {}
        for where in dict.fromkeys(buffer.device for buffer in places):
            self._lay_out(where, {buffer: at.offset for buffer, at in places.items() if buffer.device is where})

        numbers = [*(view for view, _ in trace.host if view), *(stream.key for stream in trace.streams)]
        self._words = np.zeros((len(numbers), 2), np.int64)
        self._uploaded = b""
        room = self.backend.reserve(self._words.nbytes)
        self._numbers = wrap(_carve(device, room, 0, self._words.nbytes), packed(self._words.shape), dtypes.int64)
        for at, view in enumerate(numbers):
            self._storages[view.value.buffer] = _carve(device, room, at * NUMBER_BYTES, NUMBER_BYTES)
        # Effects that come after the last number is read wait until the kernels have run, and have not raised.
        split = max((at + 1 for at, (view, _) in enumerate(trace.host) if view), default=0)
        self._before, self._after = trace.host[:split], trace.host[split:]

        self._inputs = [self._if_read(view) for view in trace.inputs]
        self._old_gradients = [each.before and self._if_read(each.before) for each in trace.gradients]
        self._results = list(map(self.tensor, step.results))
        for each in trace.gradients:
            if each.fate == "new" and each.result is not None and not isinstance(each.owner, int):
                self._results[each.result]._on_loan = True
        buffers = {value.buffer for kernel in step.kernels for value in kernel.reads}
        self._outside = [*trace.state, *(buffer.storage for buffer in buffers if buffer.kind == "constant")]
        self._pool = Pool(device)
        self._segments = list(self._prepare(step.kernels))

    def _lay_out(self, device: Device, offsets: dict[Buffer, int]) -> None:
        first, end = min(offsets.values()), max(offset + buffer.nbytes for buffer, offset in offsets.items())
        source: Any = DEFAULT_ALLOCATORS.get(device)
        if isinstance(source, Pool):
            source.empty_cache()  # It still has the blocks of the captures, which the arena replaces.
        else:
            source = recorder.replaying_backend(device)
        self.arenas[device] = memory = source.reserve(end - first)
        self._storages |= {x: _carve(device, memory, offset - first, x.nbytes) for x, offset in offsets.items()}

    def tensor(self, view: View) -> Tensor:
        buffer = view.value.buffer
        return wrap(buffer.storage or self._storages[buffer], view.layout, view.dtype)

    def _if_read(self, view: View) -> Tensor | None:
        return self.tensor(view) if view.value.buffer in self.places else None

    def arguments(self, kernel: Kernel) -> list[Any]:
        return [self.tensor(x) if isinstance(x, View) else x for x in (kernel.out, *kernel.args)]

    def _prepare(self, kernels: Sequence[Kernel]) -> Iterator[Callable[[], None]]:
        """The kernels between two that need Python become one call."""
        from tqdm import tqdm

        with tqdm(desc="Compiling", total=len(kernels), unit=" kernels", delay=2, leave=False) as progress:

            def calls(backend: Backend, group: Iterator[Kernel]) -> Iterator[Callable[[], None]]:
                for kernel in group:
                    call = partial(getattr(backend, kernel.primitive), *self.arguments(kernel))
                    vars(call)["name"] = kernel.name  # For the profiler.
                    yield call
                    progress.update()

            for (need_python, device), group in groupby(kernels, lambda kernel: (kernel.needs_python, kernel.device)):
                backend = recorder.replaying_backend(device)
                yield from map(self._in_python, group) if need_python else [backend.prepare(calls(backend, group))]  # noqa: B031

    def _in_python(self, kernel: Kernel) -> Callable[[], None]:
        out, *args = [x.thing if isinstance(x, Same) else x for x in self.arguments(kernel)]
        if kernel.primitive == "transfer":
            return partial(_transfer, out, *args)
        return partial(_check, *args) if kernel.primitive == "require" else partial(args[0], *args[1:])

    def _copy_out(self, x: Tensor) -> Tensor:
        """The caller may keep it, so it leaves the arena. A result that is dropped lends its block to a later one."""
        if self.device in allocators.get():
            return self._copy(allocate(x._layout.shape, x.dtype, x.device), x)
        return self._copy(wrap(self._pool.allocate(x.nbytes), x._layout, x.dtype), x)

    def _copy(self, out: Tensor, x: Any) -> Tensor:
        """On a GPU, Python can take longer to start three kernels than the whole step takes to run."""
        is_plain = out._signature == x._signature and is_contiguous(x._layout) and 0 not in x._layout.shape
        if is_plain and out._storage is not x._storage and self.backend.copy_bytes(out, x):
            return out
        return elementwise(scalar.copy, x, out=out)

    def __call__(self, tensors: Sequence[Tensor]) -> Outcome:
        trace = self.trace
        if Expired in map(type, self._outside):
            raise RuntimeError(next(each.reason for each in self._outside if isinstance(each, Expired)))
        check_sharing(trace, tensors)
        originals = {}
        if trace.differentiable:
            originals = {each: primitives.duplicate(bytes_of(each))._storage for each in trace.written}
        offsets = {stream.generator: stream.generator._position.offset for stream in trace.streams}
        self._copy_in(tensors)
        for run in self._segments:
            run()
        now, write = tick(), ("a compiled function", user_site())
        for storage in trace.written:
            storage.version, storage.last_write = now, write
        self._hand_back(tensors)
        return Outcome([self._copy_out(x) for x in self._results[: trace.count]], originals, offsets)

    def _copy_in(self, tensors: Sequence[Tensor]) -> None:
        gradients = [
            (slot, owned(each.owner, tensors).grad)
            for slot, each in zip(self._old_gradients, self.trace.gradients)
            if slot is not None
        ]
        for each in self.trace.gradients:
            if each.fate in ("new", "dropped"):  # It may be on loan from the arena that is about to be overwritten.
                owned(each.owner, tensors)._grad = None
        for slot, x in (*zip(self._inputs, tensors), *gradients):
            if slot is not None:
                self._copy(slot, x)
        row = 0
        for view, action in self._before:
            if view:
                self._words.view(view.dtype.numpy)[row, 0], row = action(), row + 1
            else:
                action()
        for at, (generator, _, blocks) in enumerate(self.trace.streams, start=row):
            self._words[at] = key_words(generator._position.seed, generator._advance(blocks))
        if (content := self._words.tobytes()) != self._uploaded:
            self.backend.upload(self._numbers, self._words)
            self._uploaded = content

    def _hand_back(self, tensors: Sequence[Tensor]) -> None:
        for at, result in self.trace.changed_inputs.items():
            elementwise(scalar.copy, self._results[result], out=tensors[at])
        for each in self.trace.gradients:
            if each.result is not None:
                owner, grad = owned(each.owner, tensors), self._results[each.result]
                if each.fate == "changed":
                    elementwise(scalar.copy, grad, out=owner.grad)
                else:
                    owner._grad = grad if grad._on_loan else self._copy_out(grad)
        for _, action in self._after:
            action()


def _carve(device: Device, memory: Any, offset: int, nbytes: int) -> Storage:
    return Storage(recorder.replaying_backend(device).carve(memory, offset, nbytes)[0], nbytes, device)


def _check(condition: Tensor, error: Exception) -> None:
    if not backends[condition.device].holds(condition, error):
        raise type(error)(*error.args)


def _transfer(out: Tensor, x: Tensor) -> None:
    backends[out.device].upload(out, backends[x.device].download(x))


def bytes_of(storage: Storage) -> Tensor:
    return wrap(storage, packed((storage.nbytes,)), dtypes.uint8)
