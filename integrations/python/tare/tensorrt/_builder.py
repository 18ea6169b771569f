"""The builder and its settings. TARE_BUDGET and TARE_TARGET apply."""

from typing import Any

from . import _enums as e
from . import _native
from ._callbacks import Callback, IInt8Calibrator, ILogger, IProgressMonitor, bridged
from ._network import INetworkDefinition
from ._plugins import IPluginRegistry
from ._runtime import ICudaEngine
from ._tensors import ILayer
from ._values import Dims, Handle, IHostMemory, Reading, Setting, Shape, extents, located

__all__ = ["Builder", "IBuilderConfig", "IOptimizationProfile", "ITimingCache"]


def _in_order(name: str, *shapes: Shape) -> list[list[int]]:
    least, usual, most = lists = [extents(shape) for shape in shapes]
    same_rank = len(least) == len(usual) == len(most)
    if not same_rank or not all(0 <= a <= b <= c for a, b, c in zip(*lists, strict=True)):
        raise RuntimeError(
            f"min, opt and max of {name!r} must rise, and are {least}, {usual} and {most}"
        )
    return lists


class IOptimizationProfile(Handle):
    def set_shape(self, input: str, min: Shape, opt: Shape, max: Shape) -> None:
        for which, shape in enumerate(_in_order(input, min, opt, max)):
            self._raw.setDimensions(input, which, shape)

    def get_shape(self, input: str) -> list[Dims]:
        shapes = [Dims(self._raw.getDimensions(input, which)) for which in range(3)]
        return shapes if shapes[0] or shapes[0] == () else []

    def set_shape_input(self, input: str, min: Shape, opt: Shape, max: Shape) -> None:
        for which, values in enumerate(_in_order(input, min, opt, max)):
            if not self._raw.setShapeValues(input, which, values):
                raise RuntimeError(f"a shape tensor has 1 to 7 values, and {input!r} has {values}")

    def get_shape_input(self, input: str) -> list[list[int]]:
        values = [self._raw.getShapeValues(input, which) for which in range(3)]
        return values if values[0] else []

    def __bool__(self) -> bool:
        return bool(self._raw.isValid())


class ITimingCache(Handle):
    def serialize(self) -> IHostMemory | None:
        return IHostMemory._of(self._raw.serialize())

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        return bool(self._raw.combine(input_cache._raw, ignore_mismatch))

    def reset(self) -> bool:
        return bool(self._raw.reset())


class IBuilderConfig(Handle):
    flags = Setting("Flags", int)
    max_workspace_size = Setting("MaxWorkspaceSize", int)
    default_device_type = Setting("DefaultDeviceType", e.DeviceType)
    DLA_core = Setting("DLACore", int)
    engine_capability = Setting("EngineCapability", e.EngineCapability)
    hardware_compatibility_level = Setting(
        "HardwareCompatibilityLevel", e.HardwareCompatibilityLevel
    )
    avg_timing_iterations = Setting("AvgTimingIterations", int)
    min_timing_iterations = Setting("MinTimingIterations", int)
    builder_optimization_level = Setting("BuilderOptimizationLevel", int)
    max_aux_streams = Setting("MaxAuxStreams", int)
    profiling_verbosity = Setting("ProfilingVerbosity", e.ProfilingVerbosity)
    num_optimization_profiles = Reading("getNbOptimizationProfiles", int)
    int8_calibrator = Callback("setInt8Calibrator", IInt8Calibrator)
    progress_monitor = Callback("setProgressMonitor", IProgressMonitor)
    profile_stream = 0  # kernels are timed on a stream of tare's own

    _cache: ITimingCache | None = None
    _calibration_profile: IOptimizationProfile | None = None
    _profiles: tuple[IOptimizationProfile, ...] = ()

    def set_flag(self, flag: e.BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: e.BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: e.BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: e.MemoryPoolType, pool_size: int) -> None:
        self._raw.setMemoryPoolLimit(pool, int(pool_size))

    def get_memory_pool_limit(self, pool: e.MemoryPoolType) -> int:
        return int(self._raw.getMemoryPoolLimit(pool))

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles += (profile,)
        return int(self._raw.addOptimizationProfile(profile._raw))

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return bool(self._raw.setCalibrationProfile(profile._raw))

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache(self._raw.createTimingCache(*located(serialized_timing_cache)), None)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._cache = cache
        return bool(self._raw.setTimingCache(cache._raw, ignore_mismatch))

    def get_timing_cache(self) -> ITimingCache | None:
        return self._cache

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._raw.setTacticSources(tactic_sources)
        return True

    def get_tactic_sources(self) -> int:
        return int(self._raw.getTacticSources())

    def set_preview_feature(self, feature: e.PreviewFeature, enable: bool) -> None:
        self._raw.setPreviewFeature(feature, bool(enable))

    def get_preview_feature(self, feature: e.PreviewFeature) -> bool:
        return bool(self._raw.getPreviewFeature(feature))

    def set_device_type(self, layer: ILayer, device_type: e.DeviceType) -> None:
        self._raw.setDeviceType(layer._raw, device_type)

    def get_device_type(self, layer: ILayer) -> e.DeviceType:
        return e.DeviceType(self._raw.getDeviceType(layer._raw))

    def is_device_type_set(self, layer: ILayer) -> bool:
        return bool(self._raw.isDeviceTypeSet(layer._raw))

    def reset_device_type(self, layer: ILayer) -> None:
        self._raw.resetDeviceType(layer._raw)

    def can_run_on_DLA(self, layer: ILayer) -> bool:
        return False


class Builder(Handle):
    max_batch_size = Setting("MaxBatchSize", int)
    platform_has_fast_fp16 = Reading("platformHasFastFp16", bool)
    platform_has_fast_int8 = Reading("platformHasFastInt8", bool)
    platform_has_tf32 = Reading("platformHasTf32", bool)
    num_DLA_cores = property(lambda self: 0)
    logger = property(lambda self: self._owner)

    def __init__(self, logger: ILogger) -> None:
        self._bridge = bridged(logger, ILogger)
        super().__init__(_native.createInferBuilder(self._bridge, e._MAJOR), logger)

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self._raw.createNetworkV2(flags), self)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._raw.createBuilderConfig(), self)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile(self._raw.createOptimizationProfile(), self)

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        return IHostMemory._of(self._raw.buildSerializedNetwork(network._raw, config._raw))

    def build_engine(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> ICudaEngine | None:
        raw = self._raw.buildEngineWithConfig(network._raw, config._raw)
        return None if raw is None else ICudaEngine(raw, self)

    build_engine_with_config = build_engine

    def is_network_supported(self, network: INetworkDefinition, config: IBuilderConfig) -> bool:
        return bool(self._raw.isNetworkSupported(network._raw, config._raw))

    def get_plugin_registry(self) -> IPluginRegistry:
        return IPluginRegistry()
