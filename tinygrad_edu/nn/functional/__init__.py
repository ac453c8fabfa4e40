"""The layers' computations, as plain functions: `import tinygrad_edu.nn.functional as F`."""

from ...core.missing import missing_from as _missing_from
from . import tiled_attention as _fused_kernel  # noqa: F401  # It overrides attention on a GPU.
from .activations import *
from .attention import *
from .convolution import *
from .dense import *
from .losses import *
from .normalization import *
from .padding import *
from .pooling import *
from .resampling import *
from .windows import *

__all__ = [name for family in list(globals().values()) for name in getattr(family, "__all__", ())]
__getattr__ = _missing_from(__name__)
