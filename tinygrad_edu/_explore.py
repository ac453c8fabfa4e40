"""`te.explore`: decides what there is to look at, and hands it to the widgets."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import ref

from ._tensor import Tensor
from .autograd.derivatives import node_of
from .autograd.modes import enable_grad, observers, setting
from .autograd.node import Node
from .autograd.recall import keep_value
from .compiler.compiled import CompiledFunction
from .compiler.entry import CompiledModule
from .inspection.backward.stepper import BackwardStepper
from .inspection.graph.calls import Calls
from .inspection.names import user_variables
from .inspection.run import Run
from .inspection.strides import strides
from .inspection.undo import undone
from .memory import Arena, Pool
from .nn import Module
from .records.memory import MemoryLayout, MemoryLayouts
from .records.record import Record

if TYPE_CHECKING:
    from tinygrad_edu_widgets import Explorer


def explore(thing: Any, /, *inputs: Any, gradients: bool = False, live: bool = True) -> Explorer:
    """An interactive view of a tensor's graph, a run, a `BackwardStepper`, a record, or a model called on `inputs`.

    A compiled function shows its kernels over its memory, and several memory layouts stand side by side.
    A tensor that has no graph shows its strides. `gradients=True` starts with edges coloured by gradient size.
    `live=False` shows the self-contained page, for notebooks whose widgets do not work.
    """
    from tinygrad_edu_widgets import Explorer

    weak = [_weakly(x) for x in (thing, *inputs)]

    def reopen() -> Any:
        """After its view was closed, an explorer can be shown again if the user still has what it showed."""
        again = [get() for get in weak]
        gone = any(x is None and isinstance(get, ref) for x, get in zip(again, weak))
        return None if gone else _subject(again[0], again[1:], vars(sys.modules["__main__"]))

    return Explorer(_subject(thing, list(inputs), user_variables()), reopen, gradients, live)


def _weakly(x: Any) -> Callable[[], Any]:
    if x is None or isinstance(x, (bool, int, float, str, Record)):
        return lambda: x
    try:
        return ref(x)
    except TypeError:  # A tuple, which may hold tensors. This reference is dead at once.
        return ref(set())


def _subject(thing: Any, inputs: list[Any], variables: dict[str, Any]) -> Calls | BackwardStepper | Record:
    if isinstance(thing, (CompiledFunction, CompiledModule)) and not inputs:
        return (thing._compiled if isinstance(thing, CompiledModule) else thing).graph()
    if inputs and all(isinstance(each, MemoryLayout) for each in (thing, *inputs)):
        return MemoryLayouts((thing, *inputs))
    if isinstance(thing, (Arena, Pool)):
        thing = thing.layout()
    if isinstance(thing, Run):
        thing = Calls(root, variables) if thing.calls and (root := thing.root()) else thing.graph()
    if callable(thing):
        return Calls(_forward(thing, inputs), variables)
    if inputs:
        raise TypeError(f"te.explore takes inputs only after a model, and {type(thing).__name__} cannot be called.")
    if isinstance(thing, Tensor):
        node = thing._current_node()
        if node is None and thing._cuts and thing.numel() == 1:
            node_of(thing, "The tensor")  # This is a loss, and the error says what cut it off.
        return Calls(node, variables) if node and node.sources else strides(thing)
    if isinstance(thing, (BackwardStepper, Calls, Record)):
        return thing
    raise TypeError(
        "te.explore takes a tensor, a model and its inputs, a run, a BackwardStepper, a compiled function, "
        f"an allocator or a record, not {type(thing).__name__}."
    )


def _forward(model: Callable[..., Any], inputs: list[Any]) -> Node:
    """Keeps every value. Whatever the call changes, such as running means or its input, is put back."""
    if isinstance(model, Module) and not inputs:
        raise TypeError("A graph is the record of a forward pass, so give an input too: te.explore(model, x).")
    recorded: list[Node] = []
    with undone() as changes, enable_grad(), setting(observers, (keep_value, recorded.append)):
        output = model(*inputs)
        while isinstance(output, (tuple, list, dict)) and output:  # The first of several results is the main one.
            output = next(iter(output.values() if isinstance(output, dict) else output))
        if not isinstance(output, Tensor):
            raise TypeError(f"The model returned {type(output).__name__}, and only a tensor has a graph.")
        root = node_of(output, "The model's output")
        changes.leave_to(recorded)
    return root
