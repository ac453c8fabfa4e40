"""Runs a function once, for real, and returns a `Trace`: its kernels, and all else that a replay has to repeat."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from .._tensor import Tensor
from ..autograd.engine import Visit, topological_order
from ..autograd.modes import inspectors, setting
from ..autograd.node import Leaf, Node
from ..core import primitives
from ..core.array import Array, lasting, repoint, widest_float
from ..core.capturing import capturing
from ..core.device import Device
from ..core.elementwise import shares_memory
from ..core.generator import Generator, key_words
from ..core.layout import is_contiguous
from ..core.site import Site
from ..core.storage import Storage, tick
from .ir import Step, Value, View, spelled
from .nesting import Same, flatten, with_tensors
from .recorder import Recorder, refuse
from .simplify import drop_dead

Owner = int | Tensor  # One of the tensors among the arguments, by its position, or one that outlives the call.


class Gradient(NamedTuple):
    """What the function does with one tensor's `.grad`."""

    owner: Owner
    before: View | None
    fate: str  # "dropped", "untouched", "changed" in place, or "new".
    result: int | None  # Where it is among the step's results, in the last two cases.


class Stream(NamedTuple):
    """The random numbers that the function draws from one generator."""

    generator: Generator
    key: View
    blocks: int


@dataclass
class Trace:
    step: Step
    inputs: list[View]
    returned: Any  # With `Array` in the place of each tensor. Those are the step's first results.
    count: int  # Of those.
    changed_inputs: dict[int, int]  # For each argument that is written in place, where it is among the results.
    requires_grad: dict[int, bool]  # For each argument on which the function sets that.
    gradients: list[Gradient]
    host: list[tuple[View | None, Callable[[], Any]]]  # In order: numbers to be read, and effects to be repeated.
    streams: list[Stream]
    differentiable: tuple[int, ...]  # The returned tensors that the caller can run backward from,
    leaves: tuple[Owner, ...]  # and what that would reach.
    summary: list[tuple[Any, Site | None]] = field(default_factory=list)  # Equal for traces that would replay alike.

    @cached_property
    def written(self) -> set[Storage]:
        """The state that it changes."""
        buffers = (kernel.out.value.buffer for kernel in self.step.kernels if kernel.out)
        return {buffer.storage for buffer in buffers if buffer.storage}

    @cached_property
    def state(self) -> set[Storage]:
        buffers = (value.buffer for kernel in self.step.kernels for value in kernel.reads)
        return self.written | {buffer.storage for buffer in buffers if buffer.storage and buffer.kind == "state"}

    @cached_property
    def gradient_owners(self) -> set[int | Same]:
        return {each.owner if isinstance(each.owner, int) else Same(each.owner) for each in self.gradients}

    def starts_like(self, tensors: Sequence[Tensor]) -> bool:
        """Backward adds to a gradient that is there, and makes one that is not."""
        return all((owned(each.owner, tensors)._grad is None) == (each.before is None) for each in self.gradients)


class Outcome(NamedTuple):
    """Of one call. The last two say what it started from, if backward will need that."""

    tensors: list[Tensor]
    originals: dict[Storage, Storage]
    offsets: dict[Generator, int]


def owned(owner: Owner, tensors: Sequence[Tensor]) -> Tensor:
    return tensors[owner] if isinstance(owner, int) else owner


class _Number(Tensor):
    """Stands for an optimizer's option that is in use, so `if momentum:` need not read it."""

    def __bool__(self) -> bool:
        return True


class _Capture(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self.started = tick()
        self.host: list[tuple[View | None, Callable[[], Any]]] = []
        self.keys: dict[Generator, tuple[Tensor, int]] = {}  # With the offset at which each started.
        self.gradients: dict[int, tuple[ref[Tensor], Tensor | None, View | None]] = {}
        self._in_effect = False

    def _from_host(self, values: Any, device: Device) -> Tensor:
        with setting(capturing, None):
            return primitives.from_host(values, device)

    def number(self, read: Callable[[], float], device: Device) -> Tensor:
        x = self._from_host(np.array(read(), widest_float(device).numpy), device)
        self.host.append((self.declare(x, "number"), read))
        self.originals = None
        return repoint(object.__new__(_Number), x)

    def effect(self, action: Callable[[], Any]) -> None:
        outer, self._in_effect = self._in_effect, True
        self.host += [] if outer else [(None, action)]
        try:
            action()
        finally:
            self._in_effect = outer

    def call(self, changed: Tensor, action: Callable[..., Any], *args: Any) -> None:
        self.add("call", changed, [action, *(Same(x) if isinstance(x, Tensor) else x for x in args)])
        with setting(capturing, None):
            action(*args)

    def random_key(self, generator: Generator, device: Device, offset: int) -> tuple[Tensor, int]:
        if generator not in self.keys:
            self.keys[generator] = self._from_host(key_words(generator._position.seed, offset), device), offset
            self.declare(self.keys[generator][0], "number")
        key, start = self.keys[generator]
        if key.device is not device or offset < start:
            refuse("draws random numbers on two devices, or rewinds a generator", "Do that outside.")
        return key, offset - start

    def gradient_of(self, tensor: Tensor) -> None:
        if id(tensor) in self.gradients and self.gradients[id(tensor)][0]() is tensor:
            return
        if tensor._grad is not None and tensor._grad._on_loan:  # In an arena, equal gradients may share their bytes.
            with lasting(), setting(capturing, None):
                tensor._grad = primitives.pack(tensor._grad)
        if (grad := tensor._grad) is not None and (
            self.has_seen(grad) or not is_contiguous(grad._layout) or grad.nbytes != grad._storage.nbytes
        ):
            refuse("meets a .grad that shares its memory with another tensor", "Set that .grad to a .clone() first.")
        self.gradients[id(tensor)] = ref(tensor), grad, None if grad is None else self.declare(grad, "input")

    def inspect(self, visit: Callable[[], Visit], node: Node, first: bool) -> Visit:
        self.check_inside(node)
        return visit()

    def check_inside(self, node: Node) -> None:
        if node.time < self.started and not isinstance(node, Leaf):
            refuse("uses a tensor whose graph was recorded outside it", "Pass that as an argument.", node.call.site)


def capture(function: Callable[..., Any], call: Any, tensors: Sequence[Tensor]) -> tuple[Trace, Outcome]:
    """`call` is the arguments and the keywords, and `tensors` are those in it.

    The function gets copies of them. Otherwise an argument that it also reaches in another way could not be told apart.
    """
    recorder = _Capture()
    copies = [primitives.pack(x).requires_grad_(x.requires_grad) for x in tensors]
    inputs = [recorder.declare(x, "input") for x in copies]
    for copy, x in zip(copies, tensors):
        copy._grad = x.grad if x.is_leaf else None
    args, kwargs = with_tensors(call, iter(copies))
    given = _form_of((args, kwargs))
    results: list[View] = []

    def result(x: Tensor) -> int:
        results.append(recorder.view(primitives.pack(x)))
        return len(results) - 1

    with recorder.recording(), setting(inspectors, (recorder.inspect,)):
        returned = function(*args, **kwargs)
        if _form_of((args, kwargs)) != given:
            refuse(
                "changes a list, dict or dataclass among its arguments, or a tensor's shape or strides",
                "It gets copies of its arguments. Make a new one, and return it if the caller needs it.",
                _start_of(function),
            )
        outputs: list[Tensor] = []
        form = flatten(returned, outputs, others := list[Any]())
        if others:
            raise TypeError(
                f"A compiled function returns tensors and numbers, or tuples, lists, dicts and dataclasses of them, "
                f"and this one returned a {type(others[0]).__name__}."
            )
        packed = [primitives.pack(y) for y in outputs]
        results += map(recorder.view, packed)
        changed = {at: result(x) for at, x in enumerate(copies) if recorder.view(x).value is not inputs[at].value}
        places = {id(copy): at for at, copy in enumerate(copies)}
        gradients = _gradients(recorder, places, result)
    recorder.write_back()

    trains = recorder.host or any(each.fate != "untouched" for each in gradients)
    differentiable = () if trains else tuple(at for at, y in enumerate(outputs) if y.requires_grad)
    trace = Trace(
        step=Step(recorder.kernels, results),
        inputs=inputs,
        returned=with_tensors(returned, iter([Array] * len(outputs))),
        count=len(outputs),
        changed_inputs=changed,
        requires_grad={
            at: copy.requires_grad
            for at, (copy, x) in enumerate(zip(copies, tensors))
            if copy.is_leaf and x.is_leaf and copy.requires_grad != x.requires_grad
        },
        gradients=gradients,
        host=recorder.host,
        streams=[
            Stream(each, recorder.view(key), each._position.offset - at) for each, (key, at) in recorder.keys.items()
        ],
        differentiable=differentiable,
        leaves=_leaves(recorder, [outputs[at] for at in differentiable], places),
    )
    trace.summary = _summary(trace, form, recorder.constants())
    _hand_back(trace, tensors, copies)
    return trace, Outcome(packed, recorder.originals or {}, {each: at for each, (_, at) in recorder.keys.items()})


def _form_of(call: Any) -> Any:
    """Equal as long as nothing but the numbers in its tensors has changed."""
    form = flatten(call, tensors := list[Tensor](), [])
    return form, [(Same(x), x._layout, x.dtype) for x in tensors]


def _start_of(function: Any) -> Site | None:
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    return code and (code, 0)


def _gradients(recorder: _Capture, places: dict[int, int], result: Callable[[Tensor], int]) -> list[Gradient]:
    found = []
    for get, old, before in recorder.gradients.values():
        tensor = get()
        if tensor is None or (id(tensor) not in places and recorder.made(tensor)):
            continue
        gradient, new = partial(Gradient, places.get(id(tensor), tensor), before), tensor._grad
        if new is None:
            found.append(gradient("untouched" if old is None else "dropped", None))
        elif before and new is old and recorder.view(new).value is before.value:
            found.append(gradient("untouched", None))
        else:
            found.append(gradient("changed" if new is old else "new", result(new)))
    return found


def _leaves(recorder: _Capture, outputs: list[Tensor], places: dict[int, int]) -> tuple[Owner, ...]:
    found: list[Owner] = []
    for node in topological_order({y._current_node() for y in outputs}):  # type: ignore[misc]
        recorder.check_inside(node)
        tensor = node.owner() if isinstance(node, Leaf) and node.owner else None
        if tensor is not None and (id(tensor) in places or node.time < recorder.started):
            found.append(places.get(id(tensor), tensor))
    return tuple(found)


def _hand_back(trace: Trace, tensors: Sequence[Tensor], copies: Sequence[Tensor]) -> None:
    """What happened to the copies has to happen to the arguments."""
    check_sharing(trace, tensors)
    for at in trace.changed_inputs:
        tensors[at].detach().copy_(copies[at].detach())
    for each in trace.gradients:
        if isinstance(each.owner, int) and each.fate != "untouched":
            if not tensors[each.owner].is_leaf or sum(x is tensors[each.owner] for x in tensors) > 1:
                refuse(
                    "runs backward to an argument that is an op's result, or was passed twice",
                    "Pass a .detach() of it, or return the loss and call backward outside.",
                )
            tensors[each.owner]._grad = copies[each.owner]._grad


def check_sharing(trace: Trace, tensors: Sequence[Tensor]) -> None:
    """A write must be seen by all that share the bytes, and arguments are copied."""
    for at, x in enumerate(tensors):
        aliased = at in trace.changed_inputs and (
            x._storage in trace.state or sum(shares_memory(x, other) for other in tensors) > 1
        )
        if aliased or x._storage in trace.written:
            refuse(
                "changes, in place, memory that it reaches both as an argument and in another way",
                "Pass a .clone(), or reach it in one way only.",
            )
        if at in trace.gradient_owners and Same(x) in trace.gradient_owners:
            refuse(
                "uses the .grad of a tensor that it reaches both as an argument and in another way",
                "Do not pass parameters as arguments: pass their module, or let the function find them.",
            )


def _summary(trace: Trace, form: Any, constants: dict[Value, bytes]) -> list[tuple[Any, Site | None]]:
    numbers: dict[Value, int] = {}

    def name(x: Any) -> Any:
        if isinstance(x, View):
            return name(x.value), *x[1:]
        if isinstance(x, Value):
            lies = constants.get(x) or x.buffer.storage or x.buffer.kind
            return numbers.setdefault(x, len(numbers)), lies, x.buffer.nbytes
        return Same(x) if isinstance(x, Tensor) else spelled(x)

    given = [*trace.inputs, *(view for view, _ in trace.host), *(each.before for each in trace.gradients)]
    start = [name(x) for x in (*given, *(part for each in trace.streams for part in each))]
    kernels = [
        ([kernel.primitive, *map(name, (kernel.out, kernel.replaces, *kernel.args))], kernel.origin.site)
        for kernel in drop_dead(trace.step).kernels
    ]
    fates = [part for each in trace.gradients for part in (each.owner, each.fate)]
    end = [form, *map(name, (*trace.step.results, *fates, *trace.leaves)), trace.differentiable, trace.requires_grad]
    return [*kernels, (start, None), (end, None)]
