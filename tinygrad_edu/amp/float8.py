"""A linear layer whose three products, one forward and two backward, take 8-bit floats."""

from __future__ import annotations

from math import prod

from tinygrad_edu_kernels.table import replaceable

from .._tensor import Tensor
from ..autograd.function import BuiltIn, Context
from ..autograd.inplace import is_recorded
from ..core import primitives
from ..core.dtypes import DType, finfo, float8_e4m3fn, float8_e5m2, float32
from ..nn import Linear
from ..ops.calling import op
from ..ops.conversion import check_floating
from ..ops.precision import in_force


@replaceable
def quantize(x: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """Eight bits span few powers of ten. So x is stretched until its largest element is the largest that they hold.

    Returns the 8-bit tensor and the scale, whose product is about x.
    """
    x = x.detach().float()
    largest = x.abs().amax() if x.numel() else x.new_zeros(())
    scale = (largest / finfo(dtype).max).clamp(min=finfo(float32).tiny)
    return (x / scale).to(dtype), scale


def _product(a: Tensor, b: Tensor, scale: Tensor) -> Tensor:
    """a @ b.T * scale. Tensor cores read 8-bit operands only along their rows."""
    return primitives.matmul(a.contiguous(), b.contiguous().mT, float32) * scale


class Float8Product(BuiltIn):
    """y = x @ w.T, so dx = dy @ w and dw = dy.T @ x. Values need digits, and gradients need range."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, w: Tensor) -> Tensor:
        (x, x_scale), (w, w_scale) = quantize(x, float8_e4m3fn), quantize(w, float8_e4m3fn)
        ctx.save_for_backward(x, w, x_scale, w_scale)  # A quarter of the bytes that float32 would keep.
        return _product(x, w, x_scale * w_scale)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        if is_recorded(dy):
            raise RuntimeError("Float8Linear has no second derivative. Use nn.Linear where you need one.")
        (x, w, x_scale, w_scale), (dy, scale) = ctx.saved_tensors, quantize(dy, float8_e5m2)
        needs_x, needs_w = ctx.needs_input_grad
        return (
            _product(dy, w.mT, scale * w_scale) if needs_x else None,
            _product(dy.mT, x.mT, scale * x_scale) if needs_w else None,
        )


@op
def float8_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x @ w.T + b, with x and w rounded to 8 bits."""
    check_floating("float8_linear", input)
    if input.shape[-1:] != weight.shape[1:]:
        raise RuntimeError(
            f"float8_linear: the layer takes {weight.shape[1]} features, and the input has shape {tuple(input.shape)}."
        )
    rows = input.reshape(prod(input.shape[:-1]), weight.shape[1])
    y = Float8Product.apply(rows, weight).view(*input.shape[:-1], len(weight))
    return (y if bias is None else y + bias).to(in_force().get(input.device, input.dtype))


class Float8Linear(Linear):
    """`nn.Linear` with its operands in E4M3 and its gradient in E5M2. The weights themselves stay float32."""

    def forward(self, input: Tensor) -> Tensor:
        return float8_linear(input, self.weight, self.bias)
