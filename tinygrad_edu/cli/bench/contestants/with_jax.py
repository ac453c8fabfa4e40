"""JAX, with the whole step under `jax.jit`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from .. import networks
from ..cases import ADAMW, Arrays, Case
from . import Contestant, Run


def _standardized(x: Any, dims: Any) -> Any:
    return (x - x.mean(dims, keepdims=True)) * jax.lax.rsqrt(x.var(dims, keepdims=True) + 1e-5)


def _attention(query: Any, key: Any, value: Any, is_causal: bool) -> Any:
    scores = query @ key.mT / query.shape[-1] ** 0.5
    return jax.nn.softmax(jnp.where(jnp.tri(query.shape[-2], dtype=bool), scores, -jnp.inf)) @ value


F = SimpleNamespace(
    linear=lambda x, w, b: x @ w.T if b is None else x @ w.T + b,
    conv2d=lambda x, w, b, padding: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None],
    batch_norm=lambda x, _, __, w, b, training: _standardized(x, (0, 2, 3)) * w[:, None, None] + b[:, None, None],
    layer_norm=lambda x, shape, w, b: _standardized(x, -1) * w,
    max_pool2d=lambda x, n: jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, n, n), (1, 1, n, n), "VALID"),
    embedding=lambda index, w: w[index],
    scaled_dot_product_attention=_attention,
    relu=jax.nn.relu,
    gelu=partial(jax.nn.gelu, approximate=False),
    chunk=jnp.split,
    transpose=jnp.swapaxes,
)


def _adamw(count: Any, weight: Any, grad: Any, mean: Any, square: Any) -> tuple[Any, Any, Any]:
    rate, (beta1, beta2) = ADAMW["lr"], ADAMW["betas"]
    mean, square = beta1 * mean + (1 - beta1) * grad, beta2 * square + (1 - beta2) * grad**2
    direction = mean / (1 - beta1**count) / (jnp.sqrt(square / (1 - beta2**count)) + ADAMW["eps"])
    return weight * (1 - rate * ADAMW["weight_decay"]) - rate * direction, mean, square


class Runner(Contestant):
    version = jax.__version__

    def gemm(self, case: Case, inputs: Arrays) -> Run:
        a, b = jnp.array(inputs["a"].T if case.transposed else inputs["a"]), jnp.array(inputs["b"])
        product = jax.jit(lambda a, b: (a.T if case.transposed else a) @ b)
        return lambda: [product(a, b).block_until_ready()]

    def step(self, case: Case, inputs: Arrays) -> Run:
        def loss(weights: Any, x: Any, labels: Any) -> Any:
            logits = getattr(networks, case.function)(F, weights, x)
            return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean(), logits

        @partial(jax.jit, donate_argnums=0)
        def step(state: Any, count: Any, x: Any, labels: Any) -> Any:
            grads, logits = jax.grad(loss, has_aux=True)({name: each[0] for name, each in state.items()}, x, labels)
            return {name: _adamw(count, w, grads[name], *means) for name, (w, *means) in state.items()}, logits

        weights = {name: x for name, x in inputs.items() if name not in case.shapes}
        state = {name: (jnp.array(x), jnp.zeros_like(x), jnp.zeros_like(x)) for name, x in weights.items()}
        batches = itertools.cycle([tuple(map(jnp.array, pair)) for pair in zip(inputs["x"], inputs["labels"])])
        counts = itertools.count(1.0)

        def run() -> list[Any]:
            nonlocal state
            state, logits = step(state, next(counts), *next(batches))
            return [logits]

        return run

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor)

    def wait(self, results: Sequence[Any]) -> None:
        jax.block_until_ready(results)
