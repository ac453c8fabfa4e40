"""Decides, on each call, whether there is a replay that means what the function would mean now."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

import numpy as np

from tinygrad_edu_kernels.locks import renewed_by_fork
from tinygrad_edu_kernels.table import in_force

from .._tensor import Tensor
from ..autograd.calls import Call, within
from ..autograd.modes import current_scope, grad_enabled, inspectors, observers, setting
from ..core import tf32
from ..core.array import Array
from ..core.capturing import capturing
from ..core.device import CPU
from ..core.site import user_site
from ..nn import Module
from ..ops import precision
from ..records import Graph, MemoryLayout
from ..records.text import counted
from . import backward, pictures, recorder
from .capture import Outcome, Trace, capture
from .ir import Kernel, Step
from .nesting import Same, flatten, with_tensors
from .passes import Options, run_passes
from .plan import plan
from .recorder import refuse
from .replay import Replay
from .simplify import drop_dead
from .watch import Watch, first_difference

MOST_KEPT = 8  # Replays, each with its arena; and as many traces that wait for a second.
PATIENCE = 4  # State that is made on first use settles within so many calls.
MOST_CAPTURES = 24  # In a row, before a warning that nothing is being replayed.


@dataclass(eq=False)
class _Entry:
    """A trace, filed under all that it may depend on."""

    arguments: Any
    watch: Watch
    trace: Trace
    disagreements: int = 0
    replay: Replay | None = None
    stages: dict[str, Step] | None = None
    known: Any = None  # Names and shapes, for the pictures.


class CompiledFunction:
    """Call it like the function. Once it has been captured, it can show what it runs."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._lock = renewed_by_fork()  # There is one arena for each replay.
        self._watch: Watch | None = None
        self._replays: list[_Entry] = []  # The one that was used last comes first.
        self._waiting: list[_Entry] = []
        self._backwards: dict[Any, CompiledFunction] = {}
        self._captures = self._unsettled = 0  # In a row.
        self._last: _Entry | None = None
        self._left: Any = None  # The Python values as the last capture left them.

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledFunction, (self._function, self._options)  # A copy is captured afresh.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if capturing.get() or observers.get() or inspectors.get():  # Something needs to see each op.
            return self._function(*args, **kwargs)
        call, tensors, others = (args, kwargs), list[Tensor](), list[Any]()
        form = flatten(call, tensors, others)
        kinds = [(x._layout.shape, x.dtype, x.device, x.requires_grad, x._node is None or x.is_leaf) for x in tensors]
        arguments = form, kinds, grad_enabled.get(), precision.in_force(), tf32.setting.precision, in_force[:]
        with self._lock:
            watch = self._watching([self._function, *others])
            entry = _find(self._replays, arguments, watch, tensors)
            if entry and entry.replay:
                self._captures, self._last = 0, entry
                trace, outcome = entry.trace, within(Call(self._name, user_site()), entry.replay, tensors)
            else:
                trace, outcome = self._capture(call, tensors, arguments, watch)
        for at, wanted in trace.requires_grad.items():
            tensors[at].requires_grad_(wanted)
        if trace.differentiable:
            outcome = self._attach(trace, outcome, call, tensors, watch)
        return with_tensors(trace.returned, iter(outcome.tensors))

    def _watching(self, roots: Sequence[Any]) -> Watch:
        if any(isinstance(root, np.ndarray) for root in roots):
            raise TypeError("A compiled function takes tensors, not NumPy arrays. Wrap them with te.from_numpy(...).")
        watch = self._watch
        if not (watch and list(map(id, watch.roots)) == list(map(id, roots)) and watch.unchanged()):
            self._watch = Watch(roots)
            for entry in self._replays:  # The same object is quicker to compare than an equal one.
                if entry.watch.values == self._watch.values:
                    self._watch.values = entry.watch.values
        assert self._watch
        return self._watch

    # Capturing.

    def _capture(self, call: Any, tensors: list[Tensor], arguments: Any, watch: Watch) -> tuple[Trace, Outcome]:
        earlier, random_states = _find(self._waiting, arguments, watch, tensors), watch.random_states()
        with setting(current_scope, None):
            trace, outcome = capture(self._function, call, tensors)
        for path, state in watch.random_states().items():
            if state != random_states[path]:
                remedy = "Every replay would get the same ones. Use te.rand and its kind, or pass them in as a tensor."
                refuse(f"draws random numbers from `{path}`", remedy, watch.site_of(path))
        entry = _Entry(arguments, watch, trace)
        if self._last and self._last.arguments != arguments:
            self._unsettled = 0  # It may fill a cache, such as a mask for each length.
        written = self._written(watch)
        if written is None:
            if earlier:
                self._waiting.remove(earlier)
            if earlier and _agrees(entry, earlier):
                self._compile(entry, call, tensors)
                self._replays = [entry, *self._replays[: MOST_KEPT - 1]]
            else:
                self._waiting = [entry, *self._waiting[: MOST_KEPT - 1]]
        self._captures += 1
        if self._captures == MOST_CAPTURES and self._last:
            changing = written or first_difference(self._last.watch, watch)
            warnings.warn(
                f"te.compile has run {self._name} op by op {MOST_CAPTURES} times in a row, because "
                f"{f'`{changing}` keeps' if changing else 'the shapes or numbers among its arguments keep'} changing. "
                "Pass what changes as a tensor of one shape.",
                stacklevel=3,
            )
        self._last = entry
        return trace, outcome

    def _written(self, before: Watch) -> str | None:
        """The path of a Python value that the call changed. A replay would leave it alone."""
        after = self._watching(before.roots)
        path = first_difference(before, after)
        # A call such as model.train() always leaves the same, and changes nothing unless the caller has undone it.
        self._unsettled = 0 if path is None or after.values == self._left else self._unsettled + 1
        self._left = after.values
        if path is not None and self._unsettled > PATIENCE:
            remedy = "A replay would not. Change it outside, or make it a tensor and change that in place."
            refuse(f"changes `{path}` in every call", remedy, before.site_of(path))
        return path

    def _compile(self, entry: _Entry, call: Any, tensors: Sequence[Tensor]) -> None:
        step = drop_dead(entry.trace.step)
        devices = {*(view.value.buffer.device for view in step.results), *(each.device for each in step.kernels)}
        if len(devices) > 1:
            refuse("computes on two devices", "Compile the work of each on its own.")
        home = next(iter(devices), CPU)
        stages = run_passes(entry.trace.step, self._options, home)
        entry.replay = Replay(entry.trace, stages["schedule"], plan(stages["schedule"], self._options.reuse), home)
        entry.stages, entry.known = stages, dict(entry.watch.names)
        for view, name in zip(entry.trace.inputs, self._names(call, tensors)):
            entry.known[view.value.buffer] = name, view.layout.shape

    def _names(self, call: Any, tensors: Sequence[Tensor]) -> list[str]:
        try:
            function = self._function.forward if isinstance(self._function, Module) else self._function
            named = {id(x): name for name, x in inspect.signature(function).bind(*call[0], **call[1]).arguments.items()}
        except (TypeError, ValueError):
            named = {}
        return [named.get(id(x), f"argument {at}") for at, x in enumerate(tensors)]

    # Backward from outside.

    def _attach(self, trace: Trace, outcome: Outcome, call: Any, tensors: list[Tensor], watch: Watch) -> Outcome:
        if trace.changed_inputs:
            refuse("changes an argument in place and returns what needs a gradient", "Work on a .clone() of it.")
        key = tuple(leaf if isinstance(leaf, int) else Same(leaf) for leaf in trace.leaves)
        if key not in self._backwards:
            self._backwards = dict(list(self._backwards.items())[1 - MOST_KEPT :])
            self._backwards[key] = CompiledFunction(backward.gradients_of(self._function, trace.leaves), self._options)
        gradients, form = self._backwards[key], with_tensors(call, iter([Array] * len(tensors)))
        after, autocast = self._watching(watch.roots), precision.in_force()

        def run_backward(arguments: Sequence[Tensor], dys: dict[int, Tensor], create_graph: bool) -> Any:
            if not after.unchanged() and (path := first_difference(after, Watch(after.roots))):
                raise RuntimeError(
                    f"`{path}` has changed since the compiled {self._name} ran, and backward has to run it again. "
                    "Call backward first, or compile the whole step."
                )
            run = gradients._function if create_graph else gradients
            with precision.restored(autocast):
                return run(with_tensors(form, iter(arguments)), dys, create_graph)

        others = [leaf for leaf in trace.leaves if not isinstance(leaf, int)]
        return outcome._replace(tensors=list(backward.Compiled.apply(trace, outcome, run_backward, *tensors, *others)))

    # Looking inside.

    @property
    def _name(self) -> str:
        return getattr(self._function, "__name__", type(self._function).__name__)

    def _shown(self) -> tuple[_Entry, Replay]:
        if not (self._replays and self._replays[0].replay):
            raise RuntimeError(
                f"{self._name} has not been compiled yet. That happens once two calls have run the same kernels: "
                "call it three times with arguments of the same shapes."
            )
        return self._replays[0], self._replays[0].replay

    def graph(self, after: str = "schedule") -> Graph:
        """The kernels after "capture", "simplify", "fuse", "recompute", "place" or, as they run, "schedule"."""
        entry, replay = self._shown()
        assert entry.stages
        if after not in entry.stages:
            raise ValueError(f"There is no pass {after!r}. In their order they are: {', '.join(entry.stages)}.")
        step, runs = entry.stages[after], after == "schedule"
        caption = counted(len(step.kernels), "kernel") + (" in each replay." if runs else f" after {after}.")
        graph = pictures.graph_of(step, entry.known, caption, functools.partial(_source, replay) if runs else None)
        return replace(graph, memory=self.layout()) if runs else graph

    def layout(self, title: str = "Planned") -> MemoryLayout:
        """Where each buffer lies in the arena, and when."""
        entry, replay = self._shown()
        return pictures.layout_of(replay, entry.known, title)

    def sources(self) -> list[str]:
        """The code that was generated, each kernel once."""
        _, replay = self._shown()
        return list(dict.fromkeys(filter(None, (_source(replay, kernel) for kernel in replay.step.kernels))))

    def __repr__(self) -> str:
        if not self._replays:
            return f"{self._name}, to be compiled once two calls agree"
        entry, replay = self._shown()
        captured = len(entry.trace.step.kernels)
        return f"{self._name}, compiled from {captured:,} kernels to {len(replay.step.kernels):,}. {self.layout()}"


def _source(replay: Replay, kernel: Kernel) -> str:
    generated = kernel.primitive == "fused" or (kernel.primitive == "matmul" and len(kernel.args) > 2)
    return (
        recorder.replaying_backend(kernel.device).source(kernel.primitive, *replay.arguments(kernel))
        if generated
        else ""
    )


def _find(entries: list[_Entry], arguments: Any, watch: Watch, tensors: Sequence[Tensor]) -> _Entry | None:
    for at, entry in enumerate(entries):
        same_state = entry.watch.values is watch.values or entry.watch.values == watch.values
        if entry.arguments == arguments and same_state and entry.trace.starts_like(tensors):
            entries.insert(0, entries.pop(at))
            return entry
    return None


def _agrees(new: _Entry, old: _Entry) -> bool:
    pairs = zip(new.trace.summary, old.trace.summary)
    difference = next(((ours[1] or theirs[1],) for ours, theirs in pairs if ours[0] != theirs[0]), None)
    new.disagreements = old.disagreements + 1
    if difference and new.disagreements >= PATIENCE - 1:
        refuse(
            "runs other kernels, or on other numbers or tensors, in every call",
            "Something that Python knows keeps changing, and a replay would freeze it. Pass it in as a tensor.",
            difference[0],
        )
    return difference is None
