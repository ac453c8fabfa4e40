"""Compares the gradient rule of one call with finite differences, on copies of the inputs that it had."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...autograd import derivatives
from ...autograd.inplace import AsStrided
from ...autograd.modes import grad_enabled, setting
from ...autograd.node import Node, Operation
from ...autograd.recall import Recall
from ...core import dtypes
from ...core.array import Array, restrided
from ...core.layout import span
from ...core.primitives import duplicate, from_host, to_host, whole_storage
from ..graph.calls import Calls
from ..undo import undone

if TYPE_CHECKING:
    from ..._tensor import Tensor

SAMPLES = 16  # Elements of each input. Each costs two runs of the op.

#: By the coarsest dtype that the op works in: the step, and by what share two derivatives may differ.
_PRECISION = {8: (1e-6, 1e-4), 4: (1e-2, 3e-2)}


@dataclass(frozen=True)
class Check:
    """True if the rule agrees. `ok` is None if it could not be checked."""

    ok: bool | None
    message: str

    def __bool__(self) -> bool:
        return bool(self.ok)

    def __repr__(self) -> str:
        return self.message


class _Unchecked(Exception):
    pass


def check_call(calls: Calls, number: int, recall: Recall | None = None) -> Check:
    """A composed call is right if each of its ops is."""
    operations, recall = calls.operations(number), recall or Recall()
    if not operations:
        return Check(None, f"{calls.label(number)} is no op, so it has no rule to check.")
    where, compared, made_up, skipped = f"{calls.op(number)} ({calls.line(operations[0])})", 0, False, []
    for operation in operations:
        args = recall.arguments(operation)
        made_up |= any(isinstance(x, Node) for x in args)
        try:
            for position, count, fault in _check_op(operation, args):
                if fault:
                    source = calls.label(calls.call_id[operation.sources[position]])  # type: ignore[index]
                    rule = f"{operation.function.__name__}.backward"
                    return Check(False, f"Wrong gradient in {where}. For its input {source}, {rule} {fault}")
                compared += count
        except _Unchecked as reason:
            skipped.append(str(reason))
    if not compared:
        return Check(None, f"Could not check {where}: {skipped[0] if skipped else 'it is not smooth at its inputs'}.")
    if made_up:  # A rule that is wrong on them is wrong, but one that is right on them may not be on its own inputs.
        why = "its inputs have been freed or changed since forward. It is right on random numbers in their place"
        return Check(None, f"Could not check {where} where it ran: {why}. Run forward again to check it there.")
    notes = [f"One of its ops was left out: {reason}." for reason in skipped[:1]]
    return Check(True, " ".join([f"{where} agrees with finite differences in {compared} derivatives.", *notes]))


def _check_op(operation: Operation, args: list[Any]) -> list[tuple[int, int, str]]:
    """For each input that needs a gradient: its position, how many derivatives were compared, and what is wrong."""
    if not operation.function.repeatable:
        raise _Unchecked("it records a write in place, which cannot be run again")
    random = np.random.default_rng(0)
    args = [_stand_in(x, random) if isinstance(x, Node) else x for x in args]
    positions = [position for position, source in enumerate(operation.sources) if source]
    try:
        return [(position, *_compare(operation, [*map(_widened, args)], position, random)) for position in positions]
    except Exception:  # The op may work in float32 only, say with a tensor that it keeps to itself.
        try:
            return [(position, *_compare(operation, args, position, random)) for position in positions]
        except Exception as error:
            return [(positions[0], 0, f"raised {type(error).__name__}: {error}")]


def _stand_in(node: Node, random: np.random.Generator) -> Tensor:
    dtype, device = node.signature[2:]
    if not dtype.is_differentiable:
        raise _Unchecked("an input has been freed")
    values = random.normal(0, 2, node.layout.offset + span(node.layout))
    return restrided(from_host(values.astype(dtype.numpy), device), node.layout)


def _widened(x: Any) -> Any:
    if not isinstance(x, Array) or not x.dtype.is_differentiable:
        return x
    return restrided(whole_storage(x).to(dtypes.complex128 if x.dtype.is_complex else dtypes.float64), x._layout)


def _reals(x: Tensor) -> NDArray[Any]:
    """A complex number is two of them."""
    return np.array(to_host(x), order="C").reshape(-1).view(x.dtype.to_real().numpy)


def _compare(operation: Operation, args: list[Any], position: int, random: np.random.Generator) -> tuple[int, str]:
    """The input is a layout over a storage, and it is the storage that gets nudged. So any view can be checked."""
    x = args[position]
    centre = _reals(whole_storage(x))

    def run(reals: NDArray[Any]) -> tuple[Tensor, list[Tensor]]:
        with undone(), setting(grad_enabled, True):  # Each run finds the same state and random numbers.
            storage = from_host(reals.view(x.dtype.numpy), x.device).requires_grad_()
            given = [duplicate(each) if isinstance(each, Array) else each for each in args]
            given[position] = AsStrided.apply(storage.clone(), x._layout)
            result = operation.function.apply(*given)
        results = result if isinstance(result, tuple) else [result]
        return storage, [y for y in results if getattr(y, "requires_grad", False)]

    # Weighing the results at random makes one number of them, whose gradient is one run of the rule.
    storage, results = run(centre)
    weights = [random.uniform(0.5, 1.5, _reals(y).size).astype(y.dtype.to_real().numpy) for y in results]
    seeds = [from_host(w.view(y.dtype.numpy).reshape(y.shape), y.device) for w, y in zip(weights, results)]
    with undone():
        by_rule = _reals(derivatives.grad(results, storage, seeds, materialize_grads=True)[0])
    unmoved = [_reals(y) for y in results]

    def change(reals: NDArray[Any]) -> float:
        moved = zip(weights, map(_reals, run(reals)[1]), unmoved)
        return sum(float(w @ np.where(after == before, 0, after - before)) for w, after, before in moved)

    precision = _PRECISION[min(y.dtype.to_real().itemsize for y in (x, *results))]
    with np.errstate(all="ignore"):
        return _verdict(change, centre, by_rule, _sampled_places(x, by_rule, random), *precision)


def _sampled_places(x: Tensor, by_rule: NDArray[Any], random: np.random.Generator) -> dict[int, list[int]]:
    """Places in the storage, with their indices. Some have the largest gradients, as most may have none."""
    width, (shape, strides, offset) = 1 + x.dtype.is_complex, x._layout
    places = (offset + np.tensordot(strides, np.indices(shape), 1)).astype(int).ravel() * width
    largest = np.argsort(-np.abs(by_rule[places]))[: SAMPLES // 4]
    chosen = dict.fromkeys([*largest, *random.permutation(len(places))[:SAMPLES]])
    return {
        places[at] + half: list(map(int, np.unravel_index(at, shape)))
        for at in list(chosen)[:SAMPLES]
        for half in range(width)
    }


def _verdict(
    change: Callable[[NDArray[Any]], float],
    centre: NDArray[Any],
    by_rule: NDArray[Any],
    places: dict[int, list[int]],
    step: float,
    tolerance: float,
) -> tuple[int, str]:
    compared, wrong = 0, list[tuple[list[int], Any, Any]]()
    for place, index in places.items():
        size = max(1, abs(centre[place]))
        nudges = step * size, step * size / 30, step * max(abs(centre[place]), 1e-3)
        for nudge in nudges:  # A sharp bend needs a shorter step.
            slopes = []
            for sign in (1, -1):
                moved = centre.copy()
                moved[place] += sign * nudge
                slopes.append(change(moved) / (moved[place] - centre[place]))
            slope, found = np.mean(slopes), by_rule[place]
            bend, scale = abs(slopes[0] - slopes[1]), max(abs(slope), 1e-2)
            # At a kink, a jump or a pole, no rule is wrong.
            if bend <= 100 * tolerance**1.5 * scale + 10 * step * scale:
                compared += 1
                wrong += [] if abs(found - slope) <= tolerance * scale + bend else [(index, found, slope)]
                break
    if not wrong:
        return compared, ""
    (index, found, slope), ratios = wrong[0], np.array([found / slope for _, found, slope in wrong])
    fault = f"gives {found:.4g}{f' at {index}' * bool(index)}, where finite differences give {slope:.4g}."
    if compared > 1:
        fault += f" {len(wrong)} of {compared} derivatives disagree"
    steady = len(wrong) > 1 and np.isfinite(ratios[0]) and np.allclose(ratios, ratios[0], rtol=10 * tolerance)
    if steady:
        fault += f", each by a factor of {ratios[0]:.4g}"
    return compared, f"{fault}." if compared > 1 else fault
