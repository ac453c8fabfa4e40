"""Runs one case on one backend, and says how far it is from the reference."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import autograd, ops
from ..._tensor import Tensor
from ...autograd.modes import aside, no_grad
from ...compiler import compile
from ...core import dtypes, tf32
from ...core.device import CPU, Device
from ...core.dispatch import Backend, use_backend
from ...core.dtypes import DType
from .cases import EXTREMES, Case

#: As a share of the largest right value. At extremes, it is a share of each value, or of 1 if that is more.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "complex64": 1e-5, "TF32": 2e-3, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCES |= {"float8_e4m3fn": 1e-3, "float8_e5m2": 1e-3}  # Their products, which are float32. Integers are exact.
STEP, DIFFERENCE_TOLERANCE = 1e-6, 1e-6  # What central differences in float64 add.

Values = NDArray[Any]


class Finding(NamedTuple):
    check: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


@contextmanager
def _changed(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def running_on(backend: Backend, case: Case | None = None) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(use_backend(backend.name if backend.device is CPU else "numpy"))
        stack.enter_context(_changed(tf32.setting, "precision", "high" if case and case.tf32 else "highest"))
        if hasattr(backend, "smallest"):  # Otherwise small work would be handed to NumPy.
            stack.enter_context(_changed(backend, "smallest", 0))
        if case and case.rung:
            stack.enter_context(_changed(backend, "rung", case.rung))
        yield


def _exact(values: Values) -> Values:
    """In the reference's dtype. Integers keep theirs, since wrapping around is part of the right answer."""
    dtype = dtypes.from_numpy(values.dtype)
    return values.astype(np.complex128 if dtype.is_complex else np.float64 if dtype.is_floating_point else values.dtype)


def _rounded(values: Values, dtype: DType) -> Values:
    with use_backend("numpy"):
        return ops.tensor(values).to(dtype).numpy()


def _inputs(case: Case, dtype: DType, random: np.random.Generator) -> list[Values]:
    def draw(shape: tuple[int, ...]) -> Values:
        if case.extreme:
            return np.resize(np.array(EXTREMES), shape)
        if not dtype.is_differentiable:
            return random.integers(-9 * (dtype.numpy.kind == "i"), 10, shape)
        return random.standard_normal(shape) + (1j * random.standard_normal(shape) if dtype.is_complex else 0)

    return [_rounded(np.asarray(draw(shape)), dtype) for shape in case.shapes]


def _placed(values: Values, device: Device, layout: str) -> Tensor:
    """With "gaps" it starts at an odd address, and the elements between its own are NaN where they can be."""
    if layout == "packed" or not values.ndim:
        return ops.tensor(values, device=device)
    if layout == "transposed":
        return ops.tensor(values.T.copy(), device=device).permute(*range(values.ndim)[::-1])
    spaced = np.full(
        (*values.shape[:-1], 2 * values.shape[-1] + 1), 1 if values.dtype.kind in "biu" else np.nan, values.dtype
    )
    spaced[..., 1::2] = values
    return ops.tensor(spaced, device=device)[..., 1::2]


def _evaluator(case: Case, with_gradients: bool) -> Callable[..., list[Tensor]]:
    def evaluate(dy: Tensor, *inputs: Tensor) -> list[Tensor]:
        leaves = [x.detach().requires_grad_(with_gradients) for x in inputs]
        y = case.function(*leaves)
        return [y.detach(), *(autograd.grad(y, leaves, dy) if with_gradients else ())]

    return evaluate


def _run(function: Callable[..., Any], *inputs: Tensor) -> list[Values]:
    with aside():
        ops.manual_seed(0)
        results = function(*inputs)
    return [x.numpy(force=True).copy() for x in ([results] if isinstance(results, Tensor) else results)]


def _error(found: Values, right: Values, each_alone: bool) -> float:
    """NaN and infinity have to be in the same places."""
    if found.shape != right.shape:
        return np.inf
    dtype = dtypes.from_numpy(found.dtype)
    if not dtype.is_differentiable:
        return float(np.mean(found != right)) if found.size else 0.0
    found, overflowed = _exact(found), _exact(_rounded(right, dtype))
    finite = np.isfinite(overflowed)
    if not np.array_equal(found[~finite], overflowed[~finite], equal_nan=True) or not np.isfinite(found[finite]).all():
        return np.inf
    sizes = np.abs(right[finite])
    scale = np.maximum(sizes, 1) if each_alone else sizes.max(initial=0) or 1
    return float((np.abs(found[finite] - right[finite]) / scale).max(initial=0))


def _against_differences(
    case: Case, values: Sequence[Values], dy: Values, gradients: Sequence[Values], random: Any
) -> float:
    """Along one random direction. Errors in single elements add up at random, as the true terms do."""
    directions = [random.standard_normal(x.shape) for x in values]
    with use_backend("numpy"), no_grad():
        above, below = (
            _run(case.function, *(ops.tensor(np.asarray(_exact(x) + step * d)) for x, d in zip(values, directions)))[0]
            for step in (STEP, -STEP)
        )
    terms = np.concatenate([(_exact(gradient) * d).ravel() for gradient, d in zip(gradients, directions)])
    return float(abs(terms.sum() - ((above - below) * _exact(dy)).sum() / (2 * STEP)) / (np.linalg.norm(terms) or 1))


def check(case: Case, backend: Backend, dtype: DType) -> Iterator[Finding]:
    random = np.random.default_rng(zlib.crc32(case.name.encode()))
    values, tolerance = _inputs(case, dtype, random), TOLERANCES.get("TF32" if case.tf32 else dtype.name, 0.0)
    evaluate = _evaluator(case, with_gradients := case.gradients and dtype.is_floating_point)
    with use_backend("numpy"):
        exact = [ops.tensor(_exact(x)) for x in values]
        dy = _rounded(np.asarray(random.standard_normal(_run(case.function, *exact)[0].shape)), dtype)
        right = _run(evaluate, ops.tensor(_exact(dy)), *exact)
    for layout in ("packed", "transposed", "with gaps")[: 1 if case.extreme or case.compiled else 3]:
        with running_on(backend, case):
            function, inputs = (
                compile(evaluate) if case.compiled else evaluate,
                [_placed(x, backend.device, layout) for x in (dy, *values)],
            )
            *_, found, again = [_run(function, *inputs) for _ in range(4 if case.compiled else 2)]
        errors = [_error(*pair, case.extreme) for pair in zip(found, right, strict=True)]
        yield Finding(f"values, {layout}", errors[0], tolerance)
        yield Finding(
            f"the same bits twice, {layout}", any(a.tobytes() != b.tobytes() for a, b in zip(found, again)), 0
        )
        if with_gradients:
            yield Finding(f"gradients, {layout}", max(errors[1:]), tolerance)
        if with_gradients and layout == "packed" and not (case.has_kinks and dtype.is_narrow):
            error = _against_differences(case, values, dy, found[1:], random)
            yield Finding("finite differences", error, tolerance + DIFFERENCE_TOLERANCE)
