"""Loading engines, and asking about them."""

from typing import Any

from . import _enums as e
from . import _native
from ._callbacks import ILogger, bridged
from ._context import IExecutionContext
from ._plugins import IPluginRegistry
from ._values import Dims, Handle, IHostMemory, Reading, Setting, located

__all__ = ["EngineInspector", "ICudaEngine", "Refitter", "Runtime"]

_Strategy = e.ExecutionContextAllocationStrategy


class EngineInspector(Handle):
    execution_context = None  # no text depends on it

    def get_layer_information(self, layer_index: int, format: e.LayerInformationFormat) -> str:
        return str(self._raw.getLayerInformation(layer_index, format) or "")

    def get_engine_information(self, format: e.LayerInformationFormat) -> str:
        """With ONELINE, this ends in the engine's ledger."""
        return str(self._raw.getEngineInformation(format))


class ICudaEngine(Handle):
    name = Reading("getName", str)
    num_layers = Reading("getNbLayers", int)
    num_io_tensors = Reading("getNbIOTensors", int)
    num_bindings = Reading("getNbBindings", int)
    num_optimization_profiles = Reading("getNbOptimizationProfiles", int)
    has_implicit_batch_dimension = Reading("hasImplicitBatchDimension", bool)
    max_batch_size = Reading("getMaxBatchSize", int)
    device_memory_size = device_memory_size_v2 = Reading("getDeviceMemorySize", int)
    refittable = property(lambda self: False)
    engine_capability = property(lambda self: e.EngineCapability.STANDARD)
    hardware_compatibility_level = property(lambda self: e.HardwareCompatibilityLevel.NONE)
    profiling_verbosity = property(lambda self: e.ProfilingVerbosity.LAYER_NAMES_ONLY)
    tactic_sources = num_aux_streams = property(lambda self: 0)
    streamable_weights_size = minimum_weight_streaming_budget = property(lambda self: 0)
    weight_streaming_budget = property(
        lambda self: 0, lambda self, size: self._raw.setWeightStreamingBudget(size)
    )

    def _name(self, binding: int | str) -> str:
        if isinstance(binding, str):
            return binding
        return str(self._raw.getBindingName(binding) or f"binding {binding}")

    def __len__(self) -> int:
        return self.num_bindings

    def __getitem__(self, key: int | str) -> Any:
        """A binding's name by its index, or its index by its name."""
        if isinstance(key, str):
            return self.get_binding_index(key)
        return self._name(range(len(self))[key])

    def serialize(self) -> IHostMemory | None:
        return IHostMemory._of(self._raw.serialize())

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self._raw.createEngineInspector(), self)

    def create_execution_context(
        self, strategy: _Strategy = _Strategy.STATIC
    ) -> IExecutionContext | None:
        raw = self._raw.createExecutionContext(strategy)
        return None if raw is None else IExecutionContext(raw, self)

    def create_execution_context_without_device_memory(self) -> IExecutionContext | None:
        return self.create_execution_context(_Strategy.USER_MANAGED)

    def get_device_memory_size_for_profile(self, profile_index: int) -> int:
        return self.device_memory_size

    get_device_memory_size_for_profile_v2 = get_device_memory_size_for_profile

    def get_tensor_name(self, index: int) -> str | None:
        name: str | None = self._raw.getIOTensorName(index)
        return name

    def get_tensor_mode(self, name: str) -> e.TensorIOMode:
        return e.TensorIOMode(self._raw.getTensorIOMode(name))

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        shapes = [Dims(self._raw.getProfileShape(name, profile_index, which)) for which in range(3)]
        return shapes if shapes[0] or shapes[0] == () else []

    def get_tensor_profile_values(self, profile_index: int, name: int | str) -> list[list[int]]:
        return [
            self._raw.getProfileTensorValues(self._name(name), profile_index, i) for i in range(3)
        ]

    def get_binding_index(self, name: str) -> int:
        return int(self._raw.getBindingIndex(name))

    def get_binding_name(self, index: int) -> str | None:
        name: str | None = self._raw.getBindingName(index)
        return name

    def binding_is_input(self, binding: int | str) -> bool:
        return self.get_tensor_mode(self._name(binding)) == e.TensorIOMode.INPUT

    def is_execution_binding(self, binding: int | str) -> bool:
        return not self.is_shape_inference_io(binding)

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(self._name(binding), profile_index)

    # These take a name or a binding's index, and so serve both versions.

    def get_tensor_shape(self, name: int | str) -> Dims:
        return Dims(self._raw.getTensorShape(self._name(name)))

    def get_tensor_dtype(self, name: int | str) -> e.DataType:
        return e.DataType(self._raw.getTensorDataType(self._name(name)))

    def get_tensor_location(self, name: int | str) -> e.TensorLocation:
        return e.TensorLocation(self._raw.getTensorLocation(self._name(name)))

    def is_shape_inference_io(self, name: int | str) -> bool:
        return bool(self._raw.isShapeInferenceIO(self._name(name)))

    def get_tensor_format(self, name: int | str, profile_index: int = 0) -> e.TensorFormat:
        return e.TensorFormat.LINEAR

    def get_tensor_format_desc(self, name: int | str, profile_index: int = 0) -> str:
        return str(self._raw.getTensorFormatDesc(self._name(name), profile_index))

    def get_tensor_bytes_per_component(self, name: int | str, profile_index: int = 0) -> int:
        return int(self._raw.getTensorBytesPerComponent(self._name(name), profile_index))

    def get_tensor_components_per_element(self, name: int | str, profile_index: int = 0) -> int:
        return 1

    def get_tensor_vectorized_dim(self, name: int | str, profile_index: int = 0) -> int:
        return -1

    get_binding_shape = get_tensor_shape
    get_binding_dtype = get_tensor_dtype
    get_location = get_tensor_location
    is_shape_binding = is_shape_inference_io
    get_binding_format = get_tensor_format
    get_binding_format_desc = get_tensor_format_desc
    get_binding_bytes_per_component = get_tensor_bytes_per_component
    get_binding_components_per_element = get_tensor_components_per_element
    get_binding_vectorized_dim = get_tensor_vectorized_dim
    get_profile_shape_input = get_tensor_profile_values


class Runtime(Handle):
    DLA_core = Setting("DLACore", int)
    engine_host_code_allowed = Setting("EngineHostCodeAllowed", bool)
    num_DLA_cores = property(lambda self: 0)
    logger = property(lambda self: self._owner)

    def __init__(self, logger: ILogger) -> None:
        self._bridge = bridged(logger, ILogger)
        super().__init__(_native.createInferRuntime(self._bridge, e._MAJOR), logger)

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine | None:
        raw = self._raw.deserializeCudaEngine(*located(serialized_engine))
        return None if raw is None else ICudaEngine(raw, self)

    def get_plugin_registry(self) -> IPluginRegistry:
        return IPluginRegistry()


class Refitter:
    def __init__(self, engine: ICudaEngine, logger: ILogger) -> None:
        raise NotImplementedError(
            "tare's engines cannot be refitted; build one with the new weights"
        )
