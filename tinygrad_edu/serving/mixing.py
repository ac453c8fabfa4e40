"""Follows each request through the kernels of a capture, to tell whether any of it can reach another's answer.

Every element gets a label that says which requests it was computed from. No number is looked at, so the verdict holds
for any requests, a NaN or an outlier among them. It errs on one side: a lookup may read all along its dimension.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiler.ir import Buffer, Kernel, Step, Value, View
from ..compiler.passes.simplify import drop_dead
from ..core.layout import packed, permuted
from .guard import where

Labels = NDArray[Any]


def _joined(labels: Labels, axes: int | tuple[int, ...]) -> Labels:
    return np.bitwise_or.reduce(labels, axes, keepdims=True)


class _Shadow:
    """For each value, labels that lie as its elements do. A value that no request has reached has none.

    A request's label is its number beside the complement of that, and labels are joined by `|`. Two different numbers
    differ in some bit, which is then set in both halves.
    """

    def __init__(self, kernels: Sequence[Kernel], inputs: View, answers: View) -> None:
        count = inputs.layout.shape[0]
        self._bits = (count - 1).bit_length()
        self._dtype = np.min_scalar_type(4**self._bits - 1)
        numbers = np.arange(count)
        self.own = (numbers << self._bits | numbers ^ (2**self._bits - 1)).astype(self._dtype)
        self.values: dict[Value, Labels] = {}
        self._units: dict[Buffer, int] = {}  # The bytes for each label. A buffer may be read as several dtypes.
        for view in (inputs, answers, *(view for each in kernels for view in (each.out, *each.views) if view)):
            self._units[view.value.buffer] = gcd(self._units.get(view.value.buffer, 0), view.dtype.itemsize)
        self.write(inputs, self.own.reshape(count, *[1] * (len(inputs.layout.shape) - 1)))

    def _window(self, view: View) -> Labels:
        """With one more dimension, for the labels of one element. Where the view repeats itself, the size is 1."""
        shape, strides, offset = view.layout
        width, size = view.dtype.itemsize // self._units[view.value.buffer], self._dtype.itemsize
        sizes = [count if stride else min(count, 1) for count, stride in zip(shape, strides)]
        steps = [stride * width * size for stride in strides]
        return np.ndarray((*sizes, width), self._dtype, self.values[view.value], offset * width * size, (*steps, size))

    def read(self, view: View) -> Labels:
        """They broadcast to the view's shape."""
        if view.value not in self.values or 0 in view.layout.shape:
            return np.zeros([1] * len(view.layout.shape), self._dtype)
        window = self._window(view)
        return (window if window.shape[-1] == 1 else _joined(window, -1))[..., 0]

    def write(self, view: View, labels: Labels) -> None:
        """Where the view repeats itself, as that of a reduction does, the labels are joined."""
        buffer = view.value.buffer
        if view.value not in self.values:
            self.values[view.value] = np.zeros(buffer.nbytes // self._units[buffer], self._dtype)
        if 0 not in view.layout.shape:
            repeated = tuple(dim for dim, stride in enumerate(view.layout.strides) if not stride)
            self._window(view)[...] = np.asarray(_joined(labels, repeated) if repeated else labels)[..., None]

    def along(self, axes: int | tuple[int, ...], *views: View) -> Labels:
        return reduce(np.bitwise_or, (_joined(self.read(view), axes) for view in views))

    def as_matrices(self, view: View, *shape: int) -> Labels:
        if view.value not in self.values:
            return np.zeros([1] * len(shape), self._dtype)
        return np.broadcast_to(self.read(view), view.layout.shape).reshape(shape)

    def is_mixed(self, labels: Labels) -> bool:
        return bool((labels >> self._bits & labels).any())


# For each primitive, which elements of its operands an element of its result can depend on.


def _fused(shadow: _Shadow, out: View, *args: Any) -> None:
    shadow.write(out, shadow.along((), *(arg for arg in args if isinstance(arg, View))))


def _scan(shadow: _Shadow, out: View, x: View, op: Any, dim: int) -> None:
    shadow.write(out, shadow.along(dim, x))


def _by_rows(shadow: _Shadow, out: View, *args: Any) -> None:
    shadow.write(out, shadow.along(-1, *(arg for arg in args if isinstance(arg, View))))


def _gather(shadow: _Shadow, out: View, x: View, dim: int, index: View) -> None:
    shadow.write(out, shadow.along(dim, x) | shadow.read(index))


def _scatter(shadow: _Shadow, out: View, dim: int, index: View, values: View, op: Any) -> None:
    shadow.write(out, shadow.along(dim, index, values) | shadow.read(out))


def _matmul(shadow: _Shadow, out: View, a: View, b: View) -> None:
    shadow.write(out, shadow.along(-1, a) | shadow.along(-2, b))


def _matmul_views(shadow: _Shadow, out: View, a: View, b: View) -> None:
    *batch, m, n = out.layout.shape
    rows, columns = shadow.as_matrices(a, *batch, m, -1), shadow.as_matrices(b, *batch, -1, n)
    shadow.write(out, _joined(rows, -1) | _joined(columns, -2))


def _matmul_windows(shadow: _Shadow, out: View, images: View, other: View, windows: Any, over_windows: bool) -> None:
    if over_windows:
        return _anything(shadow, out, images, other)
    count = images.layout.shape[0]
    by_image = out._replace(layout=packed((count, prod(out.layout.shape) // count)))
    return shadow.write(by_image, (shadow.along((1, 2, 3), images) | shadow.along((0, 1), other)).reshape(-1, 1))


def _attention(shadow: _Shadow, out: View, how: Any, mask: View | None, random_key: Any, *inputs: View) -> None:
    if len(inputs) > 3:  # It is backward.
        return _anything(shadow, out, mask, *inputs)
    query, key, value = inputs
    outer, heads, rows, width = query.layout.shape
    seen = shadow.along((2, 3), key, value)
    labels = seen.repeat(heads // seen.shape[1], 1) | shadow.along(3, *filter(None, (query, mask)))
    y = permuted(packed((outer, rows, heads, width)), (0, 2, 1, 3))  # What lies after it is only for backward.
    return shadow.write(out._replace(layout=y), labels)


def _anything(shadow: _Shadow, out: View, *args: Any) -> None:
    everything = [np.bitwise_or.reduce(shadow.read(x), None) for x in (out, *args) if isinstance(x, View)]
    shadow.write(out, np.reshape(reduce(np.bitwise_or, everything), [1] * len(out.layout.shape)))


_RULES: dict[str, Callable[..., None]] = {
    "fused": _fused,
    "scan": _scan,
    "argsort": _by_rows,
    "top_k": _by_rows,
    "search": _by_rows,
    "gather": _gather,
    "scatter": _scatter,
    "matmul": _matmul,
    "matmul_views": _matmul_views,
    "matmul_windows": _matmul_windows,
    "attention": _attention,
}


def how_rows_mix(kernels: Sequence[Kernel], inputs: View, answers: View) -> str | None:
    """None if each row of the answers is computed from its own row of the inputs, and from no other."""
    kernels = drop_dead(Step([kernel for kernel in kernels if kernel.out], [answers])).kernels
    shadow, culprit = _Shadow(kernels, inputs, answers), None
    last_reader = {value: kernel for kernel in kernels for value in kernel.reads}
    for kernel in kernels:
        if kernel.out and any(value in shadow.values for value in kernel.reads):
            if kernel.partial and kernel.replaces in shadow.values:
                shadow.values[kernel.out.value] = shadow.values[kernel.replaces]
            _RULES.get(kernel.primitive, _anything)(shadow, kernel.out, *kernel.args)
            if not culprit and shadow.is_mixed(shadow.values[kernel.out.value]):
                culprit = kernel
            for value in kernel.reads:
                if last_reader[value] is kernel and value is not answers.value:
                    shadow.values.pop(value, None)
    by_row = shadow.along(tuple(range(1, len(answers.layout.shape))), answers).ravel()
    if (by_row | shadow.own == shadow.own).all():
        return None
    if not culprit:
        return "it takes an answer from another request's row"
    names = [culprit.origin.op, *(path for path, _ in culprit.modules[-1:])]
    what = " in ".join(f"`{name}`" for name in names if not name.startswith("_"))
    return f"{what} can combine the rows of several requests{where(culprit.origin.site)}"
