"""Races of single layers. Each side must first match float64, and is then timed as a CUDA graph, without Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod
from typing import Any, NamedTuple

from ..cases import Case
from ..gate import check
from ..record import Record
from ..timing import in_turns
from . import ours, peer
from .ours import te
from .peer import as_torch, torch, turns

IN_A_GRAPH = 10
TOLERANCES = {"float32": 1e-5, "bfloat16": 2**-8}  # As a share of the largest value.
WITH_ROUNDED_STEPS = 2**-6  # For a layer that rounds on its way: a product before its bias, or attention's weights.

Peers = dict[str, Callable[[], AbstractContextManager[Any]]]


class Layer(NamedTuple):
    function: Callable[..., Any]  # Of the library, and then the inputs.
    shapes: Sequence[Sequence[int]]
    flops: int
    peers: Peers
    tolerance: float | None = None
    backward: bool = False
    order: Sequence[int] | None = None  # Inputs are drawn in `shapes`, and then permuted so.
    sample: Callable[..., Any] = lambda *tensors: tensors  # The part of inputs and results that is checked in float64.


def gemm(n: int) -> Layer:
    return Layer(lambda library, a, b: a @ b, [(n, n)] * 2, 2 * n**3, {"cuBLAS": nullcontext})


def linear(rows: int, features: int, outputs: int) -> Layer:
    def forward(library: Any, x: Any, weight: Any, bias: Any) -> Any:
        return library.nn.functional.linear(x, weight, bias)

    def last_rows(first: Any, *others: Any) -> tuple[Any, ...]:
        return first[-1024:], *others

    shapes, flops = [(rows, features), (outputs, features), (outputs,)], 2 * rows * features * outputs
    return Layer(forward, shapes, flops, {"cuBLAS": nullcontext}, WITH_ROUNDED_STEPS, sample=last_rows)


def conv2d(*sizes: int) -> Layer:
    def forward(library: Any, x: Any, weight: Any) -> Any:
        return library.nn.functional.conv2d(x, weight, padding=1)

    *x, filters = sizes
    return Layer(forward, [x, (filters, x[1], 3, 3)], 18 * prod(sizes), {"cuDNN": nullcontext})


def convolution(batch: int, channels: int, side: int, filters: int, size: int, stride: int) -> Layer:
    """Both sides get their tensors with the channels last, which is what cuDNN likes best."""

    def forward(library: Any, x: Any, weight: Any) -> Any:
        return library.nn.functional.conv2d(x, weight, None, stride, size // 2)

    shapes = [(batch, side, side, channels), (filters, size, size, channels)]
    flops = 6 * batch * (side // stride) ** 2 * prod(shapes[1])
    return Layer(forward, shapes, flops, {"cuDNN": nullcontext}, backward=True, order=(0, 3, 1, 2))


def attention(batch: int, heads: int, key_heads: int, length: int, width: int) -> Layer:
    def forward(library: Any, *inputs: Any) -> Any:
        return library.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=key_heads < heads)

    def last_of_keys(*tensors: Any) -> list[Any]:
        return [x[-1:, -(x.shape[1] // key_heads) :] for x in tensors]

    choose, kinds = torch.nn.attention.sdpa_kernel, torch.nn.attention.SDPBackend
    peers: Peers = {
        "cuDNN": partial(choose, kinds.CUDNN_ATTENTION),
        "FlashAttention-2": partial(choose, kinds.FLASH_ATTENTION),
    }
    shapes = [(batch, length, count, width) for count in (heads, key_heads, key_heads)]
    flops = 7 * batch * heads * length**2 * width  # Two products forward and five backward, of which half is masked.
    return Layer(forward, shapes, flops, peers, WITH_ROUNDED_STEPS, True, (0, 2, 1, 3), last_of_keys)


LAYERS: dict[str, Callable[..., Layer]] = {
    each.__name__: each for each in (gemm, linear, conv2d, convolution, attention)
}


def _results(layer: Layer, library: Any, inputs: Sequence[Any]) -> list[Any]:
    """With `backward`, the last of the inputs is dy."""
    if not layer.backward:
        return [layer.function(library, *inputs)]
    leaves = [x.detach().requires_grad_() for x in inputs[:-1]]
    y = layer.function(library, *leaves)
    return [y, *library.autograd.grad(y, leaves, inputs[-1])]


def _inputs(layer: Layer, dtype: str) -> dict[Any, list[Any]]:
    """The same for each library."""
    torch.manual_seed(0)
    shapes, order = list(layer.shapes), layer.order
    if layer.backward and order:
        y = layer.function(torch, *(torch.empty(shape, device="meta").permute(order) for shape in shapes))
        shapes.append([y.shape[list(order).index(dim)] for dim in range(y.ndim)])
    values = [torch.randn(shape, device="cuda") for shape in shapes]
    found = {torch: [x.to(getattr(torch, dtype)) for x in values]}
    found[te] = [te.from_dlpack(x).to(getattr(te, dtype), copy=True) for x in values]
    return {library: [x.permute(order) if order else x for x in inputs] for library, inputs in found.items()}


def _on_rung(case: Case) -> AbstractContextManager[Any]:
    return te.use_rung(f"cuda/{case.rung}") if case.rung else nullcontext()


def rehearse(case: Case) -> None:
    layer = LAYERS[case.kind](*case.sizes)
    with _on_rung(case):
        _results(layer, te, _inputs(layer, case.dtype)[te])


def measure(case: Case, rounds: int) -> Iterator[Record]:
    layer = LAYERS[case.kind](*case.sizes)
    inputs, graphs = _inputs(layer, case.dtype), {}
    with torch.backends.cudnn.flags(enabled=False):  # Its search would take long, for one use.
        exact = _results(layer, torch, [x.double() for x in layer.sample(*inputs[torch])])
    settings: Peers = {**layer.peers, "ours": partial(_on_rung, case)}
    for name, setting in settings.items():
        side, library = (ours, te) if name == "ours" else (peer, torch)
        run = partial(_results, layer, library, inputs[library])
        with setting():
            for found, wanted in zip(layer.sample(*run()), exact, strict=True):
                check(name, as_torch(found), as_torch(wanted), layer.tolerance or TOLERANCES[case.dtype])
            graphs[name] = side.repeated(run, IN_A_GRAPH)
    yield Record(case.kind, case.name, in_turns(turns(graphs), rounds, IN_A_GRAPH), flops=layer.flops)
