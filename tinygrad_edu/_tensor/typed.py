"""PyTorch's old names for tensors of one dtype, which many tutorials still use."""

from typing import Any

from ..core import dtypes
from ..core.device import CPU
from ..core.dtypes import DType
from .tensor import Tensor, legacy_tensor


class _TensorType(type):
    """Each such class makes a tensor when it is called, and serves in `isinstance`."""

    dtype: DType

    def __call__(cls, *args: Any) -> Tensor:
        return legacy_tensor(cls.dtype, *args)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, Tensor) and x.dtype is cls.dtype and x.device is CPU


FloatTensor = _TensorType("FloatTensor", (), {"dtype": dtypes.float32})
DoubleTensor = _TensorType("DoubleTensor", (), {"dtype": dtypes.float64})
LongTensor = _TensorType("LongTensor", (), {"dtype": dtypes.int64})
IntTensor = _TensorType("IntTensor", (), {"dtype": dtypes.int32})
ByteTensor = _TensorType("ByteTensor", (), {"dtype": dtypes.uint8})
BoolTensor = _TensorType("BoolTensor", (), {"dtype": dtypes.bool_})
