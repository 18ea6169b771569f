"""Running an engine. Addresses, streams and events are integers."""

from collections.abc import Sequence
from typing import Any

from ._callbacks import Callback, IOutputAllocator, IProfiler, bridged
from ._enums import ProfilingVerbosity
from ._values import Dims, Handle, Reading, Setting, Shape, extents

__all__ = ["IExecutionContext"]

Addresses = Sequence[int | None]


class IExecutionContext(Handle):
    name = Setting("Name", str)
    debug_sync = Setting("DebugSync", bool)
    enqueue_emits_profile = Setting("EnqueueEmitsProfile", bool)
    persistent_cache_limit = Setting("PersistentCacheLimit", int)
    nvtx_verbosity = Setting("NvtxVerbosity", ProfilingVerbosity)
    all_binding_shapes_specified = Reading("allInputDimensionsSpecified", bool)
    all_shape_inputs_specified = Reading("allInputShapesSpecified", bool)
    profiler = Callback("setProfiler", IProfiler)
    engine = property(lambda self: self._owner)
    device_memory = property(None, lambda self, memory: self.set_device_memory(memory))

    def __init__(self, raw: Any, engine: Any) -> None:
        super().__init__(raw, engine)
        self._allocators: dict[str, tuple[IOutputAllocator | None, Any]] = {}

    @property
    def active_optimization_profile(self) -> int:
        return int(self._raw.getOptimizationProfile())

    @active_optimization_profile.setter
    def active_optimization_profile(self, index: int) -> None:
        if not self._raw.setOptimizationProfile(index):
            raise RuntimeError(f"the engine has no profile {index}")

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        return bool(self._raw.setOptimizationProfile(profile_index))

    def set_input_shape(self, name: str, shape: Shape) -> bool:
        return bool(self._raw.setInputShape(name, extents(shape)))

    def get_tensor_shape(self, name: str) -> Dims:
        return Dims(self._raw.getTensorShape(name))

    def get_tensor_strides(self, name: str) -> Dims:
        return Dims(self._raw.getTensorStrides(name))

    def get_max_output_size(self, name: str) -> int:
        return int(self._raw.getMaxOutputSize(name))

    def infer_shapes(self) -> list[str]:
        """The inputs that still lack a shape."""
        return list(self._raw.inferShapes())

    def set_binding_shape(self, binding: int, shape: Shape) -> bool:
        return self.set_input_shape(self._owner._name(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(self._owner._name(binding))

    def get_strides(self, binding: int) -> Dims:
        return self.get_tensor_strides(self._owner._name(binding))

    def set_shape_input(self, binding: int, shape: Shape) -> bool:
        return bool(self._raw.setInputShapeBinding(binding, extents(shape)))

    def set_tensor_address(self, name: str, memory: int) -> bool:
        return bool(self._raw.setTensorAddress(name, int(memory)))

    def get_tensor_address(self, name: str) -> int:
        return int(self._raw.getTensorAddress(name))

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        bridge = None if output_allocator is None else bridged(output_allocator, IOutputAllocator)
        if not self._raw.setOutputAllocator(name, bridge):
            return False
        self._allocators[name] = (output_allocator, bridge)
        return True

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(name, (None, None))[0]

    def set_device_memory(self, memory: int, size: int | None = None) -> None:
        self._raw.setDeviceMemoryV2(
            int(memory), self._owner.device_memory_size if size is None else size
        )

    def update_device_memory_size_for_shapes(self) -> int:
        return int(self._owner.device_memory_size)

    def set_input_consumed_event(self, event: int) -> bool:
        return bool(self._raw.setInputConsumedEvent(int(event)))

    def report_to_profiler(self) -> bool:
        return bool(self._raw.reportToProfiler())

    def execute_async_v3(self, stream_handle: int) -> bool:
        return bool(self._raw.enqueueV3(int(stream_handle)))

    def execute(self, batch_size: int = 1, bindings: Addresses = ()) -> bool:
        return bool(self._raw.execute(batch_size, bindings))

    def execute_v2(self, bindings: Addresses) -> bool:
        return self.execute(1, bindings)

    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Addresses = (),
        stream_handle: int = 0,
        input_consumed: int | None = None,
    ) -> bool:
        return bool(
            self._raw.enqueue(batch_size, bindings, int(stream_handle), input_consumed or 0)
        )

    def execute_async_v2(
        self, bindings: Addresses, stream_handle: int, input_consumed: int | None = None
    ) -> bool:
        return self.execute_async(1, bindings, stream_handle, input_consumed)
