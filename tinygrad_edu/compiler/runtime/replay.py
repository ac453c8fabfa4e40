"""The last pass: turns a planned step into calls on fixed addresses, and repeats them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, compress, groupby
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core.array import DEFAULT_ALLOCATORS, allocators, wrap
from ...core.device import Device
from ...core.dispatch import Backend, backends, untapped
from ...core.dtypes import int32
from ...core.layout import Layout
from ...core.listening import listeners
from ...core.loans import Loan, copy_into, copy_of, move_out, whole
from ...core.site import describe
from ...core.storage import Storage
from ...memory import Pool
from ...memory.origin import Origin
from ...records.profile import Served
from .. import target
from ..ir import Buffer, Kernel, Step, View
from ..passes.plan import Place
from ..tracing.lowering import Lowering, Outside
from ..tracing.nesting import Same
from ..tracing.pending import Promise
from ..tracing.pieces import Piece
from .interpreter import CheckFailed

NUMBER_BYTES = 16  # Each number starts at a multiple of this.


class _Numbers:
    """The small data that varies, for one device. It all goes there in one copy."""

    def __init__(self, device: Device, buffers: dict[int, Buffer]) -> None:
        self._sizes = {at: -(-buffer.nbytes // NUMBER_BYTES) * NUMBER_BYTES for at, buffer in buffers.items()}
        *starts, nbytes = accumulate(self._sizes.values(), initial=0)
        self._backend, self._uploaded = target.replaying_backend(device), b""
        room = self._backend.reserve(nbytes)
        self._all = whole(_carve(device, room, 0, nbytes), int32)
        self.storages = {x: _carve(device, room, start, x.nbytes) for x, start in zip(buffers.values(), starts)}

    def upload(self, data: Sequence[bytes]) -> None:
        if (joined := b"".join([data[at].ljust(size) for at, size in self._sizes.items()])) != self._uploaded:
            self._backend.upload(self._all, np.frombuffer(joined, np.int32).copy())
            self._uploaded = joined


class Replay:
    names: dict[Any, tuple[str, Any]]  # For the pictures: a name and a shape, by buffer.

    def __init__(
        self,
        lowered: Lowering,
        stages: dict[str, Step],
        places: dict[Buffer, Place],
        key: Any,
        particulars: list[Any],
        varying: set[int],
    ) -> None:
        self.stages, self.step, self.places = stages, stages["schedule"], places
        self.key, self.varying = key, varying
        self.particulars = [None if at in varying else each for at, each in enumerate(particulars)]
        self._is_fixed = [each is not None for each in self.particulars]
        self._fixed = list(compress(particulars, self._is_fixed))

        self.nbytes = max((place.offset + buffer.nbytes for buffer, place in places.items()), default=0)
        self.arenas: dict[Device, Any] = {}
        self._storages: dict[Buffer, Storage] = {}
        for device in dict.fromkeys(buffer.device for buffer in places):
            self._lay_out(device, {buffer: at.offset for buffer, at in places.items() if buffer.device is device})
        self._numbers = [
            _Numbers(device, {at: x for at, x in lowered.numbers.items() if x.device is device})
            for device in dict.fromkeys(x.device for x in lowered.numbers.values())
        ]
        for numbers in self._numbers:
            self._storages |= numbers.storages

        self._uploads = [(at, self.tensor(view)) for at, view in lowered.uploads if view.value.buffer in places]
        self._inputs = [(where, self.tensor(view)) for where, view in lowered.inputs if view.value.buffer in places]
        results = iter(self.step.results)
        self._changed = [(where, self.tensor(next(results))) for where in lowered.changed]
        self._outputs = []
        taken = set()
        for (at, is_gradient), view in zip(lowered.outputs, results):
            buffer, x = view.value.buffer, self.tensor(view)
            can_lend = buffer.kind == "temporary" and buffer not in taken  # Equal results may share their bytes.
            self._outputs.append((at, x, Loan(x._storage, x.dtype) if can_lend else None, is_gradient))
            taken.add(buffer)
        self._lent: list[Promise] = []
        self._lent_to = 0  # A thread.
        self._causes: list[tuple[partial[None], list[Origin]]] = []
        self._segments = list(self._prepare(self.step.kernels))

    def fits(self, particulars: Sequence[Any]) -> bool:
        return list(compress(particulars, self._is_fixed)) == self._fixed

    # Preparing.

    def _lay_out(self, device: Device, offsets: dict[Buffer, int]) -> None:
        first, end = min(offsets.values()), max(offset + buffer.nbytes for buffer, offset in offsets.items())
        source: Any = DEFAULT_ALLOCATORS.get(device)
        if isinstance(source, Pool):
            source.empty_cache()  # It still has the blocks of the first run, which the arena replaces.
        else:
            source = target.replaying_backend(device)
        self.arenas[device] = memory = source.reserve(end - first)
        self._storages |= {x: _carve(device, memory, offset - first, x.nbytes) for x, offset in offsets.items()}

    def tensor(self, view: View) -> Tensor:
        buffer = view.value.buffer
        return wrap(buffer.storage or self._storages[buffer], view.layout, view.dtype)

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
                    self._causes.append((call, list(dict.fromkeys(part.origin for part in kernel.parts or [kernel]))))
                    yield call
                    progress.update()

            for (need_python, device), group in groupby(kernels, lambda kernel: (kernel.needs_python, kernel.device)):
                backend = target.replaying_backend(device)
                yield from map(self._in_python, group) if need_python else [backend.prepare(calls(backend, group))]  # noqa: B031

    def _in_python(self, kernel: Kernel) -> Callable[[], None]:
        out, *args = [x.thing if isinstance(x, Same) else x for x in self.arguments(kernel)]
        if kernel.primitive == "own_kernel":  # By way of the table, so that a listener hears of it.
            return lambda: backends[out.device].own_kernel(out, *args)
        if kernel.primitive == "transfer":
            return partial(_transfer, out, *args)
        return partial(_check, *args) if kernel.primitive == "require" else partial(args[0], *args[2:])

    # Running.

    def is_free(self) -> bool:
        """Not if another thread has tensors in the arena, since it could be reading them."""
        lent = (each() for each in self._lent)
        return self._lent_to == threading.get_ident() or not any(storage and storage.loan for storage in lent)

    def __call__(self, piece: Piece) -> None:
        for promise in self._lent:
            if storage := promise():
                move_out(storage)
        for where, slot in self._inputs:
            copy_into(slot, _found(where, piece))
        for at, slot in self._uploads:
            values = np.frombuffer(piece.data[at], slot.dtype.numpy).reshape(slot._layout.shape)
            untapped(backends[slot.device]).upload(slot, values)
        for numbers in self._numbers:
            numbers.upload(piece.data)
        if len(listeners) > 1:
            self._say_what_each_kernel_serves(piece)
        for run in self._segments:
            run()
        for where, result in self._changed:
            copy_into(_found(where, piece), result)
        self._hand_over(piece)

    def _hand_over(self, piece: Piece) -> None:
        """What backward reads or has made is large and short-lived, so it stays where it is. The rest is copied."""
        self._lent, self._lent_to, chosen = [], threading.get_ident(), allocators.get()
        for at, result, loan, is_gradient in self._outputs:
            storage = piece.outputs[promise := piece.handles[at]]
            if loan and (is_gradient or storage.is_saved) and not storage.is_returned:
                storage.fulfil(loan.place)
                storage.loan, storage.may_expire = loan, True
                self._lent.append(promise)
            else:
                storage.fulfil(copy_of(result, chosen.get(result.device)))

    def _say_what_each_kernel_serves(self, piece: Piece) -> None:
        calls = [call for entry in piece.entries for call in entry.calls]
        for kernel, origins in self._causes:
            now = [(calls[origin.call], origin) for origin in origins]
            served = (Served((call.undoes or call).id, origin.label, describe(call.site)) for call, origin in now)
            vars(kernel)["serves"] = tuple(dict.fromkeys(served))


def _found(where: Outside, piece: Piece) -> Tensor:
    storage = piece.handles[where.handle]
    offset = (piece.bases[storage] + where.start) // where.dtype.itemsize
    return wrap(storage, Layout(where.shape, where.strides, offset), where.dtype)


def _carve(device: Device, memory: Any, offset: int, nbytes: int) -> Storage:
    return Storage(target.replaying_backend(device).carve(memory, offset, nbytes)[0], nbytes, device)


def _check(condition: Tensor, error: Exception) -> None:
    if not backends[condition.device].holds(condition, error):
        raise CheckFailed(type(error)(*error.args))


def _transfer(out: Tensor, x: Tensor) -> None:
    backends[out.device].upload(out, backends[x.device].download(x))
