"""The probability distributions that VAEs and policy gradients use: drawing from them, and their log-probabilities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from . import ops
from ._tensor import Tensor
from .core import dtypes, primitives
from .core.missing import missing_from
from .nn import functional as F
from .ops.conversion import floating

__all__ = ["Bernoulli", "Categorical", "Normal", "kl_divergence"]
__getattr__ = missing_from(__name__)


def _away_from_the_ends(probs: Tensor) -> Tensor:
    """So that the logarithms are finite."""
    eps = dtypes.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def _one_of(name: str, probs: Any, logits: Any) -> Tensor:
    if (probs is None) == (logits is None):
        raise ValueError(f"{name} takes either probs or logits.")
    given = floating(ops.as_tensor(logits if probs is None else probs))
    if (given.isnan() if probs is None else ~(given >= 0)).any():
        raise ValueError(f"{name} got NaN or a negative probability. If these are logits, pass them as logits=.")
    return given


class Normal:
    """The bell curve with mean `loc` and standard deviation `scale`, one for each element of the two."""

    def __init__(self, loc: Any, scale: Any) -> None:
        like = next((floating(x) for x in (loc, scale) if isinstance(x, Tensor)), ops.zeros(()))
        self.loc, self.scale = ops.broadcast_tensors(*(ops.as_tensor(x, like.dtype, like.device) for x in (loc, scale)))
        if not (self.scale > 0).all():
            raise ValueError("Normal: scale must be positive. Learn its logarithm, and pass the exp of that.")
        self.mean, self.stddev, self.batch_shape = self.loc, self.scale, self.loc.shape

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The noise is drawn apart from the parameters, so a gradient can reach them."""
        noise = ops.randn((*sample_shape, *self.batch_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + self.scale * noise

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rsample(sample_shape).detach()

    def log_prob(self, value: Tensor) -> Tensor:
        return -(((value - self.loc) / self.scale) ** 2) / 2 - self.scale.log() - math.log(2 * math.pi) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(2 * math.pi * math.e) / 2


class Categorical:
    """One of the classes along the last dimension."""

    def __init__(self, probs: Any = None, logits: Any = None) -> None:
        given = _one_of("Categorical", probs, logits)
        self.probs = given.softmax(-1) if probs is None else given / given.sum(-1, True)
        self.logits = given.log_softmax(-1) if probs is None else _away_from_the_ends(self.probs).log()
        self.batch_shape = given.shape[:-1]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.probs.reshape(-1, self.probs.shape[-1]).multinomial(math.prod(sample_shape), replacement=True)
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = ops.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)


class Bernoulli:
    """1 with probability `probs`, and otherwise 0."""

    def __init__(self, probs: Any = None, logits: Any = None) -> None:
        given = _one_of("Bernoulli", probs, logits)
        self.probs = self.mean = given.sigmoid() if probs is None else given
        self.logits = given if probs is None else _away_from_the_ends(given).logit()
        self.batch_shape = given.shape
        if (self.probs > 1).any():
            raise ValueError("Bernoulli got a probability above 1. If these are logits, pass them as logits=.")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand((*sample_shape, *self.batch_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        primitives.require((value == 0) | (value == 1), ValueError("A Bernoulli distribution gives only 0 and 1."))
        return -F.binary_cross_entropy_with_logits(*ops.broadcast_tensors(self.logits, value), reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


def kl_divergence(p: Any, q: Any) -> Tensor:
    """The mean of log(p) - log(q) over draws from p."""
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = (p.scale / q.scale) ** 2
        return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        terms = p.probs * (p.logits - q.logits)
        return terms.masked_fill(q.probs == 0, math.inf).masked_fill(p.probs == 0, 0).sum(-1)
    raise NotImplementedError("kl_divergence takes two Normal or two Categorical distributions.")
