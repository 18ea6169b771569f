"""tare/vision/c_api.h, through ctypes. The library is loaded when it is first needed."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from tare._errors import ArgumentError, DoesNotFitError, Error

FORMATS = ("rgb", "bgr", "rgba", "bgra", "grey", "nv12", "i420")  # in tare_pixels' order
ERRORS = {1: ArgumentError, 4: DoesNotFitError}  # by tare_status

OnWarning = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)


class Frame(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        *((name, c_int) for name in ("format", "width", "height", "stride", "source", "memory")),
    ]


class Object(ctypes.Structure):
    _fields_ = [
        *((name, c_int) for name in ("left", "top", "width", "height", "class_id")),
        ("score", c_float),
        ("track_id", c_int64),
        ("label", c_char_p),
        ("model", c_int),
        ("parent", c_int),
        ("keypoints", c_void_p),
        ("keypoint_count", c_size_t),
        ("rotated", c_void_p),
    ]


class Options(ctypes.Structure):
    _fields_ = [
        ("models", POINTER(c_char_p)),
        ("model_count", c_size_t),
        ("overrides", POINTER(c_char_p)),
        ("override_count", c_size_t),
        ("target", c_char_p),
        ("threads", c_int),
        ("sources", c_int),
        ("budget", c_int64),
        *((name, c_int) for name in ("exclusive", "track", "draw")),
        *((name, c_char_p) for name in ("tracker_config", "analytics_config", "program")),
        ("on_warning", OnWarning),
        ("user", c_void_p),
    ]


class Totals(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in ("peak", "host", "device", "device_startup")]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(Path(__file__).with_name("libtare_vision.so")))
    loaded.tare_vision_last_error.restype = c_char_p
    loaded.tare_pipeline_ledger.restype = Totals
    return loaded


def call(name: str, *arguments: Any) -> None:
    """Python's integers go as size_t."""
    status = getattr(library(), name)(
        *(c_size_t(a) if isinstance(a, int) else a for a in arguments)
    )
    if status != 0:
        message = library().tare_vision_last_error().decode(errors="backslashreplace")
        raise ERRORS.get(status, Error)(message)
