"""Each case's forward pass, and the step that trains it, written once for every library.

`F` has the functions of `torch.nn.functional`, and `p` holds the case's inputs and weights by name. In a step, this
engine runs its own `nn.Module`s instead, and the check on the logits shows that the two are the same network.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

Named = dict[str, Any]


def training_step(optimizer: Any, forward: Callable[..., Sequence[Any]]) -> Callable[..., Any]:
    """`forward` gives some tensors. The first is the loss, and the step returns the last."""

    def step(*batch: Any) -> Any:
        optimizer.zero_grad()
        results = forward(*batch)
        results[0].backward()
        optimizer.step()
        return results[-1].detach()

    return step


def loss_and_logits(F: Any, network: Callable[[Any], Any], precision: Any = None) -> Callable[..., Sequence[Any]]:
    def forward(x: Any, labels: Any) -> tuple[Any, Any]:
        with precision or nullcontext():
            logits = network(x)
            return F.cross_entropy(logits, labels), logits.detach()

    return forward


def over_batches(step: Callable[..., Any], to_tensor: Callable[[Any], Any], *data: Any) -> Callable[[], list[Any]]:
    """Each call takes a step on the next batch, round and round."""
    batches = itertools.cycle([tuple(map(to_tensor, batch)) for batch in zip(*data)])
    return lambda: [step(*next(batches))]


def convolution(F: Any, p: Named) -> Any:
    return F.conv2d(p["x"], p["weight"], None, padding=1)


def max_pool2d(F: Any, p: Named) -> Any:
    return F.max_pool2d(p["x"], 2)


def batch_norm(F: Any, p: Named) -> Any:
    return F.batch_norm(p["x"], None, None, p["weight"], p["bias"], training=True)


def layer_norm(F: Any, p: Named) -> Any:
    return F.layer_norm(p["x"], p["weight"].shape, p["weight"], p["bias"])


def gelu(F: Any, p: Named) -> Any:
    return F.gelu(p["x"])


def softmax(F: Any, p: Named) -> Any:
    return F.softmax(p["x"], -1)


def cross_entropy(F: Any, p: Named) -> Any:
    return F.cross_entropy(p["x"], p["labels"])


def attention(F: Any, p: Named) -> Any:
    return F.scaled_dot_product_attention(p["x"], p["key"], p["value"], is_causal=True)


def mlp(F: Any, p: Named, x: Any) -> Any:
    return F.linear(F.relu(F.linear(x, p["0.weight"], p["0.bias"])), p["2.weight"], p["2.bias"])


def cnn(F: Any, p: Named, x: Any) -> Any:
    for conv, norm in ("01", "45"):
        x = F.conv2d(x, p[f"{conv}.weight"], p[f"{conv}.bias"], padding=1)
        x = F.batch_norm(x, None, None, p[f"{norm}.weight"], p[f"{norm}.bias"], training=True)
        x = F.max_pool2d(F.relu(x), 2)
    return F.linear(x.reshape(x.shape[0], -1), p["9.weight"], p["9.bias"])


def gpt(F: Any, p: Named, x: Any, layers: int = 4, heads: int = 4) -> Any:
    def norm(x: Any, name: str) -> Any:
        return F.layer_norm(x, x.shape[-1:], p[f"{name}.weight"], None)

    def linear(x: Any, name: str) -> Any:
        return F.linear(x, p[f"{name}.weight"], None)

    x = F.embedding(x, p["tokens.weight"]) + p["positions.weight"]
    for block in (f"blocks.{number}" for number in range(layers)):
        together = linear(norm(x, f"{block}.attention_norm"), f"{block}.attention.query_key_value")
        parts = (part.reshape(*x.shape[:2], heads, -1) for part in F.chunk(together, 3, -1))
        gathered = F.scaled_dot_product_attention(*(F.transpose(part, 1, 2) for part in parts), is_causal=True)
        x = x + linear(F.transpose(gathered, 1, 2).reshape(x.shape), f"{block}.attention.output")
        x = x + linear(F.gelu(linear(norm(x, f"{block}.mlp_norm"), f"{block}.mlp.hidden")), f"{block}.mlp.output")
    return linear(norm(x, "norm"), "tokens").reshape(-1, p["tokens.weight"].shape[0])
