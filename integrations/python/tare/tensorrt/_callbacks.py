"""The interfaces that programs implement."""

import ctypes
import time
from collections.abc import Sequence
from enum import auto
from typing import Any

from . import _native
from ._enums import CalibrationAlgoType, _Enum
from ._values import Dims, Scoped, located

__all__ = [
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILogger",
    "IOutputAllocator",
    "IProfiler",
    "IProgressMonitor",
    "Logger",
    "Profiler",
]


class ILogger(Scoped):
    class Severity(_Enum):
        INTERNAL_ERROR = auto()
        ERROR = auto()
        WARNING = auto()
        INFO = auto()
        VERBOSE = auto()

    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Severity, msg: str) -> None:
        raise NotImplementedError


class Logger(ILogger):
    """Prints to standard output."""

    def __init__(self, min_severity: ILogger.Severity = ILogger.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: ILogger.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[{time.strftime('%m/%d/%Y-%H:%M:%S')}] [TRT] [{'FEWIV'[severity]}] {msg}")


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IOutputAllocator:
    """Override either of the first two."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        raise NotImplementedError


class IProgressMonitor:
    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        raise NotImplementedError

    def step_complete(self, phase_name: str, step: int) -> bool:
        raise NotImplementedError

    def phase_finish(self, phase_name: str) -> None:
        raise NotImplementedError


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[int] | None:
        """An address for each input, in the GPU's memory or the host's; None at the end."""
        raise NotImplementedError

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION


class _Adapter:
    """Turns the bindings' plain values into those that a program's object takes, and back."""

    def __init__(self, target: Any) -> None:
        self._target = target
        self._cache: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def log(self, severity: int, message: str) -> None:
        self._target.log(ILogger.Severity(severity), message)

    def reallocate_output_async(self, *arguments: Any) -> int:
        return int(self._target.reallocate_output_async(*arguments) or 0)

    def notify_shape(self, name: str, shape: list[int]) -> None:
        self._target.notify_shape(name, Dims(shape))

    def get_batch(self, names: list[str]) -> list[int]:
        try:
            return [int(address) for address in self._target.get_batch(names) or []]
        except StopIteration:
            return []

    def read_calibration_cache(self) -> tuple[int, int]:
        self._cache = self._target.read_calibration_cache()
        return (0, 0) if self._cache is None else located(self._cache)

    def write_calibration_cache(self, address: int, size: int) -> None:
        self._target.write_calibration_cache(memoryview(ctypes.string_at(address, size)))


def bridged(target: Any, kind: type) -> Any:
    """What the library calls in place of a program's object. The caller keeps it alive."""
    if not isinstance(target, kind):
        raise TypeError(f"expected an {kind.__name__}, not {type(target).__name__}")
    return _native.Callbacks(_Adapter(target))


class Callback:
    """An attribute that holds a program's object, or None, for a native setter."""

    def __init__(self, setter: str, kind: type) -> None:
        self._setter, self._kind = setter, kind

    def __get__(self, handle: Any, owner: type | None = None) -> Any:
        return self if handle is None else vars(handle).get(self._setter, [None])[0]

    def __set__(self, handle: Any, target: Any) -> None:
        bridge = None if target is None else bridged(target, self._kind)
        getattr(handle._raw, self._setter)(bridge)
        vars(handle)[self._setter] = (target, bridge)
