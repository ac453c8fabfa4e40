"""tinygrad, with the whole step under `TinyJit`. It has nothing to do with this project but the name."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import metadata
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tinygrad import Context, Device, Tensor, TinyJit, nn

from .. import networks
from ..cases import ADAMW, Arrays, Case
from . import Contestant, Run


def _batch_norm(x: Any, _: None, __: None, weight: Any, bias: Any, training: bool) -> Any:
    return x.batchnorm(weight, bias, x.mean((0, 2, 3)), (x.var((0, 2, 3), correction=0) + 1e-5).rsqrt())


F = SimpleNamespace(
    linear=lambda x, w, b: x.linear(w.T, b),
    conv2d=Tensor.conv2d,
    batch_norm=_batch_norm,
    layer_norm=lambda x, shape, w, b: x.layernorm() * w,
    max_pool2d=Tensor.max_pool2d,
    embedding=lambda index, w: w[index],
    scaled_dot_product_attention=Tensor.scaled_dot_product_attention,
    relu=Tensor.relu,
    gelu=lambda x: x * 0.5 * (1 + (x * 0.5**0.5).erf()),
    chunk=Tensor.chunk,
    transpose=Tensor.transpose,
)


class Runner(Contestant):
    version = metadata.version("tinygrad")

    def tensor(self, values: NDArray[Any]) -> Any:
        narrowed = values.astype(np.int32 if values.dtype.kind == "i" else values.dtype, order="C")
        return Tensor(narrowed, device="CPU").realize()

    def gemm(self, case: Case, inputs: Arrays) -> Run:
        a, b = self.tensor(inputs["a"].T if case.transposed else inputs["a"]), self.tensor(inputs["b"])
        product = TinyJit(lambda a, b: ((a.T if case.transposed else a) @ b).realize())
        return lambda: [product(a, b)]

    def step(self, case: Case, inputs: Arrays) -> Run:
        weights = {name: self.tensor(x) for name, x in inputs.items() if name not in case.shapes}
        optimizer = nn.optim.AdamW(
            list(weights.values()), ADAMW["lr"], *ADAMW["betas"], ADAMW["eps"], ADAMW["weight_decay"]
        )

        @TinyJit
        def step(x: Any, labels: Any) -> Any:
            with Context(TRAINING=1):
                optimizer.zero_grad()
                logits = getattr(networks, case.function)(F, weights, x)
                logits.sparse_categorical_crossentropy(labels).backward()
                return logits.realize(*optimizer.schedule_step())

        return networks.over_batches(step, self.tensor, inputs["x"], inputs["labels"])

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return tensor.numpy()

    def wait(self, results: Sequence[Any]) -> None:
        Device["CPU"].synchronize()
