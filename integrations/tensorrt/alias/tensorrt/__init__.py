"""tare.tensorrt, under TensorRT's name."""

import sys

import tare.tensorrt

sys.modules[__name__] = tare.tensorrt
