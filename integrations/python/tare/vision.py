"""Frames in, findings out: detectors, classifiers, masks, tracks and analytics.

>>> pipeline = tare.vision.Pipeline("yolo11n.onnx", track=True)
>>> for found in pipeline.run(frame, "bgr").objects:
...     print(found.track_id, found.label, found.box)
"""

import ctypes
import json
import os
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tare import _command, _core
from tare._errors import ArgumentError, BuildWarning
from tare._vision_library import FORMATS, Frame, Object, OnWarning, Options, call, library

__all__ = ["Findings", "Found", "Pipeline", "Tracker"]

_Path = str | os.PathLike[str]
_CHANNELS = {"rgb": (3,), "bgr": (3,), "rgba": (4,), "bgra": (4,)}


@dataclass(frozen=True)
class Found:
    """An object. Places are in the frame's pixels."""

    label: str
    class_id: int
    score: float
    box: tuple[int, ...]  # left, top, width and height
    track_id: int | None
    keypoints: NDArray[np.float32] | None  # a row of x, y and score for each
    rotated: tuple[float, ...] | None  # the centre, the size and the angle in radians
    mask: NDArray[np.bool_] | None  # its outline, which stretches over the box
    record: dict[str, Any]  # with classes, analytics and parent too


@dataclass(frozen=True)
class Findings:
    """All that was found in one frame."""

    objects: list[Found]
    masks: list[NDArray[np.uint8]]  # of the whole frame: a class for each pixel, or 255
    tensors: dict[str, NDArray[Any]]  # of the whole frame, with output-tensor-meta
    record: dict[str, Any]


def _encoded(text: _Path | None) -> bytes | None:
    if text is not None and b"\0" in os.fsencode(text):
        raise ArgumentError("a path or an option has a null character")
    return None if text is None else os.fsencode(text)


def _texts(texts: Sequence[_Path]) -> Any:
    return (c_char_p * len(texts))(*map(_encoded, texts))


def _frame(pixels: Any, form: str, source: int) -> Frame:
    """Points into the array, which must be kept."""
    if form not in FORMATS:
        raise ArgumentError(f"the format {form!r} is none of {', '.join(FORMATS)}")
    on_gpu = hasattr(pixels, "__cuda_array_interface__")
    array = pixels.__cuda_array_interface__ if on_gpu else pixels.__array_interface__
    shape, channels = array["shape"], _CHANNELS.get(form, ())
    is_yuv = form in ("nv12", "i420")
    if (
        array["typestr"] != "|u1"
        or len(shape) < 2
        or tuple(shape[2:]) != channels
        or (is_yuv and (shape[0] % 3 or shape[1] % 2))
    ):
        wanted = (
            "(height * 3 / 2, width), both even" if is_yuv else str(("height", "width", *channels))
        )
        raise ArgumentError(
            f"a frame of {form} is uint8 of {wanted}, not {array['typestr']} of {tuple(shape)}"
        )
    stride, *steps = array.get("strides") or (0,)
    if (steps and (tuple(steps) != (*channels, 1) or stride <= 0)) or max(stride, *shape) >= 2**31:
        raise ArgumentError("the pixels of each of a frame's rows must follow one another")
    height = shape[0] * 2 // 3 if is_yuv else shape[0]
    return Frame(array["data"][0], FORMATS.index(form), shape[1], height, stride, source, on_gpu)


class _Warnings:
    """Gathers the library's, since nothing can be raised through it."""

    def __init__(self) -> None:
        texts: list[str] = []
        self._texts = texts
        self.callback = OnWarning(lambda text, _: texts.append(text.decode(errors="replace")))

    def give(self) -> None:
        while self._texts:
            warnings.warn(self._texts.pop(0), BuildWarning, stacklevel=3)


class Pipeline:
    """Models that examine frames in turn, with a tracker and analytics after the first.

    A model is an Ultralytics export or one of nvinfer's configs. `overrides` are keys for the
    first, such as {"pre-cluster-threshold": 0.4}. `track` is true, or names a tracker's YAML.
    `budget` covers the models and their buffers, and not Python or the frames.
    """

    def __init__(
        self,
        *models: _Path,
        overrides: Mapping[str, object] | None = None,
        track: bool | _Path = False,
        analytics: _Path | None = None,
        sources: int = 1,
        target: str | None = None,
        threads: int = 0,
        budget: int | str | None = None,
        exclusive: bool = False,
    ) -> None:
        self._warnings = _Warnings()
        self._lock = threading.Lock()
        self._handle = c_void_p()
        keys = [f"{key}={value}" for key, value in (overrides or {}).items()]
        size = _core.parse_size(budget) if isinstance(budget, str) else budget
        if size is not None and not 0 < size < 2**63:
            raise ArgumentError(f"the budget cannot be {budget}")
        options = Options(
            _texts(models),
            len(models),
            _texts(keys),
            len(keys),
            _encoded(target),
            threads,
            sources,
            size or 0,
            exclusive,
            bool(track),
        )
        options.tracker_config = None if isinstance(track, bool) else _encoded(track)
        options.analytics_config = _encoded(analytics)
        options.program = _encoded(_command.program())
        options.on_warning = self._warnings.callback
        call("tare_pipeline_open", byref(options), byref(self._handle))
        weakref.finalize(self, library().tare_pipeline_free, self._handle).atexit = False
        self._warnings.give()

    @property
    def peak(self) -> int:
        """The bytes that a budget bounds."""
        return int(library().tare_pipeline_ledger(self._handle).peak)

    def run(self, frame: Any, format: str = "rgb", source: int = 0) -> Findings:
        """Examines the source's next frame: an array of uint8, on the host or on the GPU."""
        return self.run_batch([frame], format, [source])[0]

    def run_batch(
        self, frames: Sequence[Any], format: str = "rgb", sources: Sequence[int] | None = None
    ) -> list[Findings]:
        """Several at once, as far as batch-size allows. By default they are all of source 0."""
        if sources is not None and len(sources) != len(frames):
            raise ArgumentError(f"there are {len(frames)} frames and {len(sources)} sources")
        arrays = [
            f if hasattr(f, "__cuda_array_interface__") else np.ascontiguousarray(f) for f in frames
        ]
        described = [
            _frame(a, format, 0 if sources is None else sources[i]) for i, a in enumerate(arrays)
        ]
        with self._lock:
            call("tare_pipeline_run", self._handle, (Frame * len(arrays))(*described), len(arrays))
            findings = [self._findings(index) for index in range(len(arrays))]
        self._warnings.give()
        return findings

    def draw(self, frame: NDArray[np.uint8], format: str = "rgb", index: int = 0) -> None:
        """Draws, in place, what the latest run found in its frame of that index."""
        if not isinstance(frame, np.ndarray) or not frame.flags.writeable:
            raise ArgumentError("only a writable NumPy array can be drawn on")
        with self._lock:
            call("tare_pipeline_draw", self._handle, index, byref(_frame(frame, format, 0)))
        self._warnings.give()

    def _findings(self, index: int) -> Findings:
        text = c_char_p()
        call("tare_pipeline_record", self._handle, index, byref(text))
        record = json.loads(text.value or b"")
        masks = [self._mask(index, 0, i) for i in range(len(record.get("masks", ())))]
        tensors = {}
        for i, tensor in enumerate(record.get("tensors", ())):
            data, size = c_void_p(), c_size_t()
            call("tare_pipeline_tensor", self._handle, index, 0, i, byref(data), byref(size))
            values = np.frombuffer(ctypes.string_at(data, size.value), tensor["type"])
            tensors[tensor["name"]] = values.reshape(tensor["shape"])
        return Findings(
            [self._found(index, each) for each in record["objects"]], masks, tensors, record
        )

    def _found(self, index: int, record: dict[str, Any]) -> Found:
        return Found(
            label=record["label"],
            class_id=record["class"],
            score=record["score"],
            box=tuple(record["box"]),
            track_id=record.get("track_id"),
            keypoints=np.array(record["keypoints"], np.float32) if "keypoints" in record else None,
            rotated=(*record["rotated_box"], record["angle"]) if "angle" in record else None,
            mask=self._mask(index, record["id"], 0) == 0 if "mask" in record else None,
            record=record,
        )

    def _mask(self, index: int, region: int, number: int) -> NDArray[np.uint8]:
        data, width, height = c_void_p(), c_int(), c_int()
        call(
            "tare_pipeline_mask",
            self._handle,
            index,
            region,
            number,
            byref(data),
            byref(width),
            byref(height),
        )
        classes = np.frombuffer(ctypes.string_at(data, width.value * height.value), np.uint8)
        return classes.reshape(height.value, width.value)


class Tracker:
    """Gives lasting ids to detections from elsewhere. `config` is a tracker's YAML."""

    def __init__(self, config: _Path | None = None) -> None:
        self._lock = threading.Lock()
        self._handle = c_void_p()
        told = _Warnings()
        call("tare_tracker_create", _encoded(config), told.callback, None, byref(self._handle))
        weakref.finalize(self, library().tare_tracker_free, self._handle).atexit = False
        told.give()

    def update(self, detections: ArrayLike) -> NDArray[np.int64]:
        """Takes each frame's rows of left, top, width, height, score and class, with places in
        pixels. Gives each row's id, or 0 if it has none yet."""
        rows = np.asarray(detections, np.float64)
        if rows.size > 0 and (rows.shape[1:] != (6,) or not (np.abs(rows) < 2**24).all()):
            raise ArgumentError(
                "detections are finite rows of left, top, width, height, score and class"
            )
        objects = (Object * len(rows))(
            *(Object(*map(round, row[:4]), round(row[5]), row[4]) for row in rows.tolist())
        )
        with self._lock:
            call("tare_tracker_update", self._handle, objects, len(rows))
        return np.array([each.track_id for each in objects], np.int64)
