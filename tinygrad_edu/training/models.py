"""Three models, written with `te.nn` alone."""

from __future__ import annotations

import math
from collections import OrderedDict
from itertools import pairwise

from tinygrad_edu_kernels.table import replaceable

from .. import nn, ops
from .._tensor import Tensor
from ..autograd.modes import no_grad
from ..nn import functional as F

__all__ = ["GPT", "cnn", "mlp"]

MOST_LAYERS, MOST_TOKENS = 1000, 1_000_000  # Of a GPT, and from one call of its `generate`.


def mlp(*sizes: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two: `mlp(784, 256, 10)`."""
    if len(sizes) < 2:
        raise ValueError(f"mlp needs at least an input and an output size, as in mlp(64, 10), not {sizes}.")
    layers = [layer for fan_in, fan_out in pairwise(sizes) for layer in (nn.Linear(fan_in, fan_out), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def cnn(channels: int = 1, height: int = 28, width: int = 28, classes: int = 10) -> nn.Sequential:
    """Two stages that each find more kinds of pattern in a picture of half the size, and a linear vote on them."""

    def stage(fan_in: int, fan_out: int) -> list[nn.Module]:
        return [nn.Conv2d(fan_in, fan_out, 3, padding=1), nn.BatchNorm2d(fan_out), nn.ReLU(), nn.MaxPool2d(2)]

    vote = nn.Linear(64 * (height // 4) * (width // 4), classes)
    return nn.Sequential(*stage(channels, 32), *stage(32, 64), nn.Flatten(), vote)


class SelfAttention(nn.Module):
    """Each position gathers from those before it, in several heads at once."""

    def __init__(self, width: int, heads: int, bias: bool, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query_key_value = nn.Linear(width, 3 * width, bias=bias)
        self.output = nn.Linear(width, width, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        batch, time, width = x.shape
        together = self.query_key_value(x).view(batch, time, 3, self.heads, width // self.heads)
        query, key, value = together.permute(2, 0, 3, 1, 4).unbind()  # Each is (batch, heads, time, width of a head).
        dropout = self.dropout if self.training else 0.0
        gathered = F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)
        return self.output(gathered.transpose(1, 2).reshape(batch, time, width))


class Block(nn.Module):
    """Attention moves information between positions; the MLP then works on each alone. Both only add to `x`."""

    def __init__(self, width: int, heads: int, bias: bool, gelu: str, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout
        self.attention_norm = nn.LayerNorm(width, bias=bias)
        self.attention = SelfAttention(width, heads, bias, dropout)
        self.mlp_norm = nn.LayerNorm(width, bias=bias)
        hidden, output = nn.Linear(width, 4 * width, bias=bias), nn.Linear(4 * width, width, bias=bias)
        self.mlp = nn.Sequential(OrderedDict(hidden=hidden, gelu=nn.GELU(gelu), output=output))

    def forward(self, x: Tensor) -> Tensor:
        x = x + F.dropout(self.attention(self.attention_norm(x)), self.dropout, self.training)
        return x + F.dropout(self.mlp(self.mlp_norm(x)), self.dropout, self.training)


@replaceable
def next_token_probabilities(logits: Tensor, temperature: float, top_k: int) -> Tensor:
    """How likely each token is to be drawn. Only the best `top_k` can be, and a low temperature favours the best."""
    if top_k < logits.shape[-1]:
        lowest_kept = logits.topk(top_k).values[:, -1:]
        logits = logits.masked_fill(logits < lowest_kept, -math.inf)
    return (logits / temperature).softmax(-1)


class GPT(nn.Module):
    """Gives a logit for each possible next token, at every position. With `bias=True, gelu="tanh"` it is GPT-2."""

    def __init__(
        self,
        vocabulary: int,
        context: int = 64,
        width: int = 128,
        layers: int = 4,
        heads: int = 4,
        *,
        bias: bool = False,
        gelu: str = "none",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if not 0 <= layers <= MOST_LAYERS:
            raise ValueError(f"A GPT can have up to {MOST_LAYERS:,} layers, not {layers:,}.")
        if heads < 1 or width % heads:
            raise ValueError(f"A width of {width} cannot be shared equally among {heads} heads.")
        self.context, self.dropout = context, dropout
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads, bias, gelu, dropout) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, bias=bias)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.ndim == 2:  # 2 * layers outputs are added up, so each starts that much smaller.
                nn.init.normal_(parameter, std=0.02 / math.sqrt(2 * layers if "output" in name else 1))

    def forward(self, tokens: Tensor) -> Tensor:
        """From (batch, time) token numbers to (batch, time, vocabulary) logits."""
        return self._logits(self._features(tokens))

    def _features(self, tokens: Tensor) -> Tensor:
        if tokens.ndim != 2 or not 0 < tokens.shape[1] <= self.context:
            raise ValueError(
                f"GPT takes tokens of shape (batch, time), with time from 1 to {self.context}, "
                f"not {tuple(tokens.shape)}."
            )
        places = ops.arange(tokens.shape[1], device=tokens.device)
        x = F.dropout(self.tokens(tokens) + self.positions(places), self.dropout, self.training)
        return self.norm(self.blocks(x))

    def _logits(self, features: Tensor) -> Tensor:
        return F.linear(features, self.tokens.weight)  # Tied: the table that reads tokens also scores them.

    @no_grad()
    def generate(self, tokens: Tensor, count: int, temperature: float = 1.0, top_k: int | None = None) -> Tensor:
        """Appends `count` tokens to each row, drawing one at a time. At temperature 0 it takes the likeliest."""
        if temperature < 0:
            raise ValueError(f"The temperature must be 0 or more, not {temperature}.")
        if not 0 <= count <= MOST_TOKENS:
            raise ValueError(f"generate's count must be from 0 to {MOST_TOKENS:,}, not {count:,}.")
        for _ in range(count):
            logits = self._logits(self._features(tokens[:, -self.context :])[:, -1])
            kept = logits.shape[-1] if top_k is None else min(top_k, logits.shape[-1])
            if temperature:
                chosen = next_token_probabilities(logits, temperature, kept).multinomial(1)
            else:
                chosen = logits.argmax(-1, True)
            tokens = ops.cat([tokens, chosen], 1)
        return tokens
