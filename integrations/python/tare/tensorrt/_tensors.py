"""A network's tensors, and what all its layers have."""

from collections.abc import Sequence
from typing import Any

from ._enums import _MAJOR, DataType, LayerType, TensorLocation
from ._values import Dims, Handle, Reading, Setting

__all__ = ["ILayer", "ITensor"]


class ITensor(Handle):
    name = Setting("Name", str)
    shape = Setting("Dimensions", Dims)
    dtype = Setting("Type", DataType)
    allowed_formats = Setting("AllowedFormats", int)
    location = Setting("Location", TensorLocation)
    is_network_input = Reading("isNetworkInput", bool)
    is_network_output = Reading("isNetworkOutput", bool)
    is_shape_tensor = Reading("isShapeTensor", bool)
    is_execution_tensor = Reading("isShapeTensor", lambda is_shape: not is_shape)

    @property
    def dynamic_range(self) -> tuple[float, float] | None:
        raw = self._raw
        return (
            (raw.getDynamicRangeMin(), raw.getDynamicRangeMax())
            if raw.dynamicRangeIsSet()
            else None
        )

    @dynamic_range.setter
    def dynamic_range(self, bounds: Sequence[float]) -> None:
        if not self.set_dynamic_range(*bounds):
            raise ValueError(f"{bounds} is not a finite range in order")

    def set_dynamic_range(self, min: float, max: float) -> bool:
        return bool(self._raw.setDynamicRange(float(min), float(max)))

    def reset_dynamic_range(self) -> None:
        self._raw.resetDynamicRange()

    def set_dimension_name(self, index: int, name: str) -> None:
        self._raw.setDimensionName(index, name)

    def get_dimension_name(self, index: int) -> str | None:
        name: str | None = self._raw.getDimensionName(index)
        return name


def tensor_of(raw: Any, network: Any) -> Any:
    """None for a null pointer, which programs seldom test for."""
    return None if raw is None else ITensor(raw, network)


def _layer_type(in_ten: int) -> LayerType:
    if _MAJOR == 10:
        return LayerType(in_ten)
    moved = {1: LayerType.CAST, 100: LayerType.FULLY_CONNECTED, 101: LayerType.RNN_V2}
    return moved.get(in_ten) or LayerType(in_ten + (in_ten >= 20))


class ILayer(Handle):
    name = Setting("Name", str)
    metadata = Setting("Metadata", str)
    precision = Setting("Precision", DataType)
    precision_is_set = Reading("precisionIsSet", bool)
    num_inputs = Reading("getNbInputs", int)
    num_outputs = Reading("getNbOutputs", int)
    type: Reading[Any] = Reading("getType", _layer_type)

    def get_input(self, index: int) -> ITensor | None:
        tensor: ITensor | None = tensor_of(self._raw.getInput(index), self._owner)
        return tensor

    def get_output(self, index: int) -> ITensor:
        tensor: ITensor = tensor_of(self._raw.getOutput(index), self._owner)
        return tensor

    def set_input(self, index: int, tensor: ITensor) -> None:
        self._raw.setInput(index, tensor._raw)

    def reset_precision(self) -> None:
        self._raw.resetPrecision()

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._raw.setOutputType(index, dtype)

    def get_output_type(self, index: int) -> DataType:
        return DataType(self._raw.getOutputType(index))

    def output_type_is_set(self, index: int) -> bool:
        return bool(self._raw.outputTypeIsSet(index))

    def reset_output_type(self, index: int) -> None:
        self._raw.resetOutputType(index)
