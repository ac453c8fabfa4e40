"""What is checked. Each case is a function of tensors, which runs unchanged on a backend and on the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, nan
from typing import Any, NamedTuple

from ... import ops
from ..._tensor import Tensor
from ...core import primitives, scalar
from ...core.dtypes import widened
from ...core.elementwise import elementwise
from ...core.layout import Shape
from ...nn import functional as F

WIDE = ("float64", "float32")
FLOATS = (*WIDE, "float16", "bfloat16")
BYTES = ("float8_e4m3fn", "float8_e5m2")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")

EXTREMES = (nan, -inf, -3e38, -6e4, -100, -1.5, -1, -1e-7, -0.0, 0.0, 1e-40, 1e-20, 0.3, 1, 2.5, 77.7, 6e4, 3e38, inf)


class Case(NamedTuple):
    kernel: str
    name: str
    function: Callable[..., Tensor]
    shapes: tuple[Shape, ...]
    dtypes: tuple[str, ...] = FLOATS
    gradients: bool = True
    has_kinks: bool = False  # In 16 bits, two values often tie, and finite differences mean nothing there.
    extreme: bool = False  # The inputs hold EXTREMES in place of random numbers.
    compiled: bool = False
    only_on: str | None = None  # A backend's name.
    rung: str | None = None
    tf32: bool = False


def _numbers(limit: int, *shape: int, like: Tensor) -> Tensor:
    """Scrambled indices, some of them repeated."""
    return (ops.arange(int(ops.tensor(shape).prod()), device=like.device) ** 2 * 7 % 1009 % limit).view(shape)


def _maps() -> Iterator[Case]:
    for shape in ((), (1,), (0, 3), (7, 1, 33), (5, 6, 260), (2,) * 8):
        other = (1, *shape[1:])[-2:] if shape else ()
        yield Case(
            "map", f"arithmetic {shape}", lambda a, b: a * b - a, (shape, other), (*FLOATS, *INTEGERS, "complex64")
        )
    for function in (F.gelu, F.silu, ops.sigmoid, ops.tanh):
        yield Case("map", function.__name__, function, ((13, 37),))
    yield Case("map", "flip", lambda x: x.flip(0, 1), ((5, 12),), (*FLOATS, *BYTES, *INTEGERS, "bool"), False)
    yield Case(
        "map",
        "casts",
        lambda x: x.double().to(x.dtype) if x.dtype.itemsize > 4 else x.float().to(x.dtype),
        ((len(EXTREMES),),),
        (*FLOATS, *BYTES),
        False,
        extreme=True,
    )
    for name, op in vars(scalar).items():
        if isinstance(op, scalar.ScalarOp) and name not in (
            "copy",
            "quotient",
            "where",
            "make_complex",
            "real",
            "imag",
            "conj",
        ):
            takes_two = name in (
                "add",
                "sub",
                "mul",
                "div",
                "fmod",
                "power",
                "maximum",
                "minimum",
                "atan2",
                "hypot",
                "copysign",
            )
            shapes = ((len(EXTREMES), 1), (len(EXTREMES),))[-1 - takes_two :]
            dtypes = FLOATS if name in ("add", "mul", "div", "exp", "maximum") else WIDE
            yield Case("map", f"{name} at extremes", partial(elementwise, op), shapes, dtypes, False, extreme=True)


def _reductions() -> Iterator[Case]:
    for shape, dims in (((1,), 0), ((0, 4), 0), ((37, 3), 1), ((3, 11, 301), (0, 2)), ((9001, 33), 0), ((2, 70004), 1)):
        yield Case(
            "reduce", f"sum {shape} over {dims}", partial(ops.sum, dim=dims), (shape,), (*FLOATS, "int32", "complex64")
        )
    yield Case("reduce", "max", lambda x: x.amax(1), ((5, 777),), (*FLOATS, *INTEGERS), has_kinks=True)
    yield Case("reduce", "prod", lambda x: x.prod(0), ((5, 40),), WIDE)
    yield Case("reduce", "all", lambda x: x.all(1), ((50, 3),), ("bool",))
    for op in (ops.sum, ops.amax, ops.amin):
        yield Case(
            "reduce",
            f"{op.__name__} at extremes",
            partial(op, dim=1),
            ((len(EXTREMES), 2),),
            FLOATS,
            False,
            extreme=True,
        )
    yield Case("scan", "cumsum", lambda x: x.cumsum(1), ((3, 301, 2),), (*FLOATS, "int64"))
    yield Case("argsort", "sort", lambda x: x.argsort(dim=1, stable=True), ((3, 301),), (*FLOATS, "int32"), False)
    yield Case("argsort", "at extremes", lambda x: x.argsort(stable=True), ((40,),), FLOATS, False, extreme=True)


def _indexing() -> Iterator[Case]:
    yield Case("indexing", "gather", lambda x: x.gather(1, _numbers(9, 4, 45, like=x)), ((4, 9),), (*FLOATS, "int64"))
    yield Case(
        "indexing",
        "overwrite",
        lambda x, y: x.scatter(1, _numbers(9, 4, 45, like=x), y),
        ((4, 9), (4, 45)),
        (*FLOATS, "uint8"),
        False,
    )
    for rows, count, width in ((1, 1, 1), (65, 1100, 133), (3001, 23000, 2)):
        look_up = partial(lambda n, w: F.embedding(_numbers(len(w), n, like=w), w), count)
        yield Case("indexing", f"embedding of {count} from {rows}", look_up, ((rows, width),))
    yield Case("random", "dropout", lambda x: F.dropout(x, 0.25), ((33, 67),))
    yield Case("random", "uniform", lambda x: ops.rand(x.shape, device=x.device), ((1001,),), ("float32",), False)


def _products() -> Iterator[Case]:
    def product(a: Tensor, b: Tensor) -> Tensor:
        return primitives.matmul(a, b, widened(a.dtype))

    sizes = ((1, 1, 1), (3, 5, 0), (70, 131, 37), (136, 264, 72), (1, 257, 1000), (24, 40, 9000))
    for m, n, k in sizes:
        yield Case("matmul", f"{m} x {n} x {k}", ops.matmul, ((m, k), (k, n)), (*FLOATS, "int64", "int8"))
    yield Case("matmul", "batches", ops.matmul, ((2, 1, 19, 24), (3, 24, 40)))
    yield Case("matmul", "at extremes", ops.matmul, ((len(EXTREMES), 1), (1, len(EXTREMES))), WIDE, False, extreme=True)
    for m, n, k in ((40, 24, 144), (35, 67, 41)):
        yield Case("matmul", f"8 bits, {m} x {n} x {k}", lambda a, b: product(a, b.T), ((m, k), (n, k)), BYTES, False)
    shapes = (136, 72), (72, 264)
    yield Case("matmul", "TF32", ops.matmul, shapes, ("float32",), only_on="cuda", tf32=True)
    yield Case("matmul", "large", ops.matmul, ((1400, 200), (200, 1416)), FLOATS[1:], only_on="cuda")
    for rung in ("naive", "coalesced", "shared_tiles", "register_tiles", "warp_tiles"):
        yield Case("rungs", rung, ops.matmul, shapes, ("float32",), only_on="cuda", rung=rung)
    for rung in ("fitted_tiles", "half_pairs", "tensor_cores", "async_copies", "warp_groups"):
        yield Case("rungs", rung, ops.matmul, shapes, ("float16",), only_on="cuda", rung=rung)
    for activation in (F.relu, F.gelu, ops.sigmoid, ops.tanh):
        layer = partial(lambda f, x, w, b: f(F.linear(x, w / 8, b)), activation)
        dtypes = FLOATS if activation is F.gelu else ("float32",)
        yield Case(
            "compiled", f"bias and {activation.__name__}", layer, ((70, 40), (36, 40), (36,)), dtypes, compiled=True
        )
    yield Case(
        "compiled", "a map in a reduction", lambda x: (x - x.mean(0)).square().sum(1), ((70, 45),), compiled=True
    )


def _layers() -> Iterator[Case]:
    options: Any
    for options in ({"padding": 1}, {"stride": (2, 1), "padding": (0, 2)}, {"dilation": (1, 2), "groups": 2}):
        shapes = (3, 4, 13, 10), (6, 4 // options.get("groups", 1), 3, 2), (6,)
        yield Case("convolution", str(options), partial(F.conv2d, **options), shapes)
    yield Case("convolution", "transposed", partial(F.conv_transpose2d, stride=2), ((2, 3, 5, 4), (3, 5, 3, 3)), WIDE)
    yield Case("convolution", "3-d", F.conv3d, ((2, 2, 4, 5, 6), (3, 2, 2, 2, 3)), WIDE)
    yield Case("pooling", "max", lambda x: F.max_pool2d(x, (2, 3), (2, 1), 1), ((2, 3, 9, 8),), has_kinks=True)
    yield Case("pooling", "mean", lambda x: F.avg_pool2d(x, 2), ((2, 3, 9, 8),))
    yield Case("norms", "layer", lambda x, w, b: F.layer_norm(x, w.shape, w, b), ((70, 132), (132,), (132,)))
    yield Case("norms", "batch", lambda x, w, b: F.batch_norm(x, None, None, w, b, True), ((9, 5, 6, 7), (5,), (5,)))
    yield Case("softmax", "rows", lambda x: x.softmax(1), ((11, 77),))
    yield Case("softmax", "at extremes", lambda x: x.softmax(1), ((len(EXTREMES), 2),), FLOATS, False, extreme=True)
    yield Case("softmax", "cross-entropy", lambda x: F.cross_entropy(x, _numbers(65, 70, like=x)), ((70, 65),))

    def masked(q: Tensor, k: Tensor, v: Tensor) -> Tensor:  # The first query sees nothing.
        seen = _numbers(37, 19, 37, like=q) < ops.arange(19, device=q.device)[:, None]
        return F.scaled_dot_product_attention(q, k, v, seen)

    yield Case("attention", "masked", masked, ((2, 19, 5), (1, 37, 5), (1, 37, 5)))
    for shape, options in (
        ((1, 1, 1, 1), {}),
        ((2, 3, 70, 32), {"is_causal": True, "dropout_p": 0.25}),
        ((1, 2, 33, 128), {}),
        ((9, 8, 130, 64), {"is_causal": True}),
    ):
        yield Case("attention", f"{shape} {options}", partial(F.scaled_dot_product_attention, **options), (shape,) * 3)


CASES = (*_maps(), *_reductions(), *_indexing(), *_products(), *_layers())
KERNELS = tuple(dict.fromkeys(case.kernel for case in CASES))
