"""The gate that an answer has to pass before it is timed. The two sides are arrays of one library, such as NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

CHECKED_RUNS = 5  # By the last, whatever compiles is replaying, and four updates have moved the weights.


class Disagreement(Exception):
    """Says who is wrong, and by how much."""


def _check_shape(who: str, found: Any, wanted: Any) -> None:
    if found.shape != wanted.shape:
        raise Disagreement(f"{who} has shape {tuple(found.shape)}, and not {tuple(wanted.shape)}")


def check(who: str, found: Any, wanted: Any, share: float = 0, *, rtol: float = 0, atol: float = 0) -> None:
    """An element may be off by a `share` of the largest value, plus `rtol` of its own, plus `atol`. NaN fails."""
    _check_shape(who, found, wanted)
    errors, largest = abs(found - wanted), abs(wanted).max().item()
    if not (errors <= share * largest + atol + (rtol and rtol * abs(wanted))).all():
        raise Disagreement(f"{who} is off by {errors.max().item():.2g}, in values of up to {largest:.2g}")


def check_norm(who: str, found: Any, wanted: Any, share: float) -> None:
    """The error's Euclidean norm must be under a `share` of the answer's."""
    _check_shape(who, found, wanted)
    if not (error := float(((found - wanted) ** 2).sum() / (wanted**2).sum()) ** 0.5) < share:
        raise Disagreement(f"{who} is off by {error:.1e} of its norm")


def check_top_class(who: str, found: Any, wanted: Any, share: float) -> None:
    """For logits in NumPy. A class only counts as the top one if it leads by more than a `share` of the largest."""
    chosen = np.take_along_axis(wanted, found.argmax(-1)[:, None], -1)[:, 0]
    if wrong := np.count_nonzero(wanted.max(-1) - chosen > share * abs(wanted).max()):
        raise Disagreement(f"in {who}, top-1 differs for {wrong} of {len(wanted)} samples")


def check_most(who: str, found: Any, wanted: Any, tolerance: float, strays: float) -> None:
    """For PyTorch's tensors. `tolerance` is of each value plus the mean size, and `strays` of the floats may differ."""
    _check_shape(who, found, wanted)
    agrees = found == wanted
    if wanted.is_floating_point() or wanted.is_complex():
        size = wanted.abs().nan_to_num(0, 0, 0).mean().item()
        agrees = found.to(wanted.dtype).isclose(wanted, tolerance, tolerance * size, equal_nan=True)
    if (wrong := int((~agrees).sum())) > strays * agrees.numel() * wanted.is_floating_point():
        raise Disagreement(f"{who} differs in {wrong:,} of {agrees.numel():,} elements")


def check_draws(who: str, found: Any, wanted: Any) -> None:
    """For PyTorch's tensors of random numbers, which can agree only in their mean and spread."""
    _check_shape(who, found, wanted)
    (mean, spread), (its_mean, its_spread) = ((x.double().mean(), x.double().std()) for x in (found, wanted))
    if not max(abs(mean - its_mean), abs(spread - its_spread)) < its_spread * max(0.1, 8 / found.numel() ** 0.5):
        raise Disagreement(f"{who} draws {mean:.3g} ± {spread:.3g}, and not {its_mean:.3g} ± {its_spread:.3g}")
