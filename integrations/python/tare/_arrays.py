"""What a run needs of an array library. PyTorch and CuPy are used only if the caller has them."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tare._errors import ArgumentError
from tare._ports import Port

DLPACK_CUDA = 2
LEGACY_STREAM = 1  # in DLPack; a run that waits is ordered after it
NO_WAITING = -1


def check_conversion(values: Any, dtype: object, kind: str, port: Port) -> None:
    """Floats take any real numbers, and integers any integers that they can hold."""
    wanted = "f" if port.dtype.names else port.dtype.kind
    if kind not in {"f": "fiub", "b": "b"}.get(wanted, "iub"):
        raise ArgumentError(f"input '{port.name}' takes {port.dtype}, not {dtype}")
    if wanted in "iu" and kind != "b" and 0 not in values.shape:
        limits = np.iinfo(port.dtype)
        for value in (int(values.min()), int(values.max())):
            if not limits.min <= value <= limits.max:
                raise ArgumentError(f"input '{port.name}' takes {port.dtype}, which has no {value}")


def numpy_type(port: Port) -> np.dtype[Any]:
    if port.dtype.names:
        raise ArgumentError(
            f"'{port.name}' is {port.type_name}, which NumPy lacks: pass PyTorch tensors, or build "
            f"with --io-type {port.name}=fp32"
        )
    return port.dtype


class NumPy:
    """Results are NumPy's, and the run has ended when they are returned."""

    stream: int | None = None

    def export(self, value: Any) -> Any:
        """The value as the extension takes it, without a copy. None if it must be converted."""
        if type(value) is not np.ndarray and self._is_on_gpu(value):
            return value.__dlpack__(stream=LEGACY_STREAM)
        return value

    def convert(self, value: Any, port: Port) -> Any:
        """A dense, aligned copy in the port's type."""
        if self._is_on_gpu(value):
            raise ArgumentError(
                f"input '{port.name}' is on a GPU, so it must be {port.dtype}, row-major and "
                "aligned to 16 bytes"
            )
        try:
            only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
            array = np.from_dlpack(value) if only_dlpack else np.asarray(value)
        except (ValueError, TypeError, BufferError, RuntimeError) as error:
            raise ArgumentError(f"input '{port.name}' is not an array: {error}") from error
        check_conversion(array, array.dtype, array.dtype.kind, port)
        return np.array(array, numpy_type(port), order="C")

    def empty(self, shape: list[int], port: Port) -> Any:
        return np.empty(shape, numpy_type(port))

    def wait(self) -> None:
        """Until the run has ended."""

    @staticmethod
    def _is_on_gpu(value: Any) -> bool:
        return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == DLPACK_CUDA


@functools.cache
def torch_type(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.names[0] if dtype.names else dtype.name)


class PyTorch(NumPy):
    """Results come from PyTorch's allocator, and on a GPU the run is on its current stream."""

    def __init__(self, torch: Any, tensor: Any) -> None:
        self._torch = torch
        self._device = tensor.device
        self._is_cuda = tensor.is_cuda
        if self._is_cuda:
            # The public way builds a Stream object, which takes longer than all the rest of a call.
            raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
            index = self._device.index
            self.stream = raw(index) if raw else torch.cuda.current_stream(index).cuda_stream

    def export(self, value: Any) -> Any:
        if not isinstance(value, self._torch.Tensor):
            return None if self._is_cuda else super().export(value)
        if value.is_cuda != self._is_cuda or value.is_neg():  # DLPack drops a pending negation
            return None
        try:
            return self._torch.utils.dlpack.to_dlpack(value)
        except (RuntimeError, BufferError) as error:
            raise ArgumentError(f"this kind of tensor cannot be an input: {error}") from error

    def convert(self, value: Any, port: Port) -> Any:
        torch = self._torch
        if not isinstance(value, torch.Tensor):
            on_gpu = self._is_on_gpu(value)
            value = (
                torch.from_dlpack(value)
                if on_gpu
                else torch.from_numpy(super().convert(value, port))
            )
        if value.dtype != torch_type(port.dtype):
            kind = "f" if value.is_floating_point() else "b" if value.dtype == torch.bool else "i"
            check_conversion(value, value.dtype, "c" if value.is_complex() else kind, port)
        return self.empty(value.shape, port).copy_(value.detach())

    def empty(self, shape: list[int], port: Port) -> Any:
        return self._torch.empty(shape, dtype=torch_type(port.dtype), device=self._device)

    def wait(self) -> None:
        if self._is_cuda:
            self._torch.cuda.current_stream(self._device).synchronize()


class CuPy(NumPy):
    """Results come from CuPy's allocator, and the run is on its current stream."""

    def __init__(self, cupy: Any, array: Any) -> None:
        self._cupy = cupy
        self._device = array.device
        with self._device:
            self._stream = cupy.cuda.get_current_stream()
        self.stream = self._stream.ptr

    def export(self, value: Any) -> Any:
        is_ours = isinstance(value, self._cupy.ndarray)
        return value.__dlpack__(stream=NO_WAITING) if is_ours else None

    def convert(self, value: Any, port: Port) -> Any:
        cupy = self._cupy
        with self._device:
            if not isinstance(value, cupy.ndarray):
                on_gpu = self._is_on_gpu(value)
                value = cupy.from_dlpack(value) if on_gpu else super().convert(value, port)
            if value.dtype != port.dtype:
                check_conversion(value, value.dtype, value.dtype.kind, port)
            return cupy.array(value, numpy_type(port), order="C")

    def empty(self, shape: list[int], port: Port) -> Any:
        with self._device:
            return self._cupy.empty(shape, numpy_type(port))

    def wait(self) -> None:
        self._stream.synchronize()


NUMPY = NumPy()


def library_of(values: Iterable[Any]) -> NumPy:
    """That of the first value on a GPU; else PyTorch, if any value is its; else NumPy."""
    library = NUMPY
    for value in values:
        if type(value) is np.ndarray:
            continue
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            library = PyTorch(torch, value)
        elif (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
            library = CuPy(cupy, value)
        if library.stream is not None:
            break
    return library
