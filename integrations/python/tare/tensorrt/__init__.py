"""TensorRT's Python module, on tare: the calls of 8.6 and 10 together. See docs/migration.md.

It is imported as `tare.tensorrt` and as `tensorrt`, so its own imports are relative.
"""

# ruff: noqa: F403
from . import _enums
from ._builder import *
from ._callbacks import *
from ._context import *
from ._enums import *
from ._layers import *
from ._network import *
from ._plugins import *
from ._runtime import *
from ._tensors import *
from ._values import *

__version__ = "8.6.1" if _enums._MAJOR == 8 else "10.0.1"

float32 = _enums.DataType.FLOAT
float16 = _enums.DataType.HALF
bfloat16 = _enums.DataType.BF16
fp8 = _enums.DataType.FP8
int4 = _enums.DataType.INT4
int8 = _enums.DataType.INT8
uint8 = _enums.DataType.UINT8
int32 = _enums.DataType.INT32
int64 = _enums.DataType.INT64
bool = _enums.DataType.BOOL
