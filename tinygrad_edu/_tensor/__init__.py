"""`Tensor`, the class that users see. The layers below it do the work."""

from .tensor import Tensor as Tensor
from .tensor import is_tensor as is_tensor
