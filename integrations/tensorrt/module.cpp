// tare.tensorrt._native: NvInfer.h under its C++ names, with addresses as integers.
#include <NvInferPlugin.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstring>

#include "casters.h"

namespace tare::tensorrt {
namespace {

using Released = nb::call_guard<nb::gil_scoped_release>;
constexpr auto kOwned = nb::rv_policy::take_ownership;

// Every interface that a program implements, as calls of one Python object's methods. An exception
// in one is printed, as TensorRT's is.
class Callbacks final : public ILogger,
                        public IProfiler,
                        public IOutputAllocator,
                        public IInt8Calibrator,
                        public IProgressMonitor {
 public:
  explicit Callbacks(nb::object target) : target_(std::move(target)) {}

  void log(Severity severity, const char* message) override {
    call(0, "log", static_cast<int>(severity), std::string_view(message));
  }
  void reportLayerTime(const char* name, float milliseconds) override {
    call(0, "report_layer_time", std::string_view(name), milliseconds);
  }

  void* reallocateOutputAsync(const char* name, void* memory, uint64_t size, uint64_t alignment,
                              cudaStream_t stream) override {
    return at(call(Address{0}, "reallocate_output_async", name, reinterpret_cast<Address>(memory),
                   size, alignment, reinterpret_cast<Address>(stream)));
  }
  void notifyShape(const char* name, const Dims& dims) override {
    call(0, "notify_shape", name, dims);
  }

  int32_t getBatchSize() const override { return call(1, "get_batch_size"); }
  CalibrationAlgoType getAlgorithm() override {
    return static_cast<CalibrationAlgoType>(call(-1, "get_algorithm"));
  }
  bool getBatch(void* bindings[], const char* names[], int32_t count) override {
    std::vector<Address> given = call(std::vector<Address>(count), "get_batch",
                                      std::vector<std::string>(names, names + count));
    if (given.empty()) return false;
    given.resize(count);  // the builder refuses the nulls of too short a list, or of an exception
    std::transform(given.begin(), given.end(), bindings, at<>);
    return true;
  }
  const void* readCalibrationCache(size_t& size) override {
    const auto [address, bytes] = call(std::tuple<Address, size_t>(), "read_calibration_cache");
    size = bytes;
    return at(address);
  }
  void writeCalibrationCache(const void* data, size_t size) override {
    call(0, "write_calibration_cache", reinterpret_cast<Address>(data), size);
  }

  void phaseStart(const char* phase, const char* parent, int32_t steps) override {
    call(0, "phase_start", phase, parent, steps);
  }
  bool stepComplete(const char* phase, int32_t step) override {
    return call(false, "step_complete", phase, step);
  }
  void phaseFinish(const char* phase) override { call(0, "phase_finish", phase); }

 private:
  template <class T>
  static T in_python(T value) {
    return value;
  }
  // Messages may quote bytes that are not UTF-8.
  static nb::object in_python(std::string_view text) {
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  }

  // What the method gives, or `otherwise` if that is no T.
  template <class T, class... Arguments>
  T call(T otherwise, const char* method, const Arguments&... arguments) const {
    const nb::gil_scoped_acquire held;
    try {
      if (T result; nb::try_cast(target_.attr(method)(in_python(arguments)...), result))
        return result;
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(method);
    }
    return otherwise;
  }

  nb::object target_;
};

void bind_profile(nb::module_& module) {
  using C = IOptimizationProfile;
  nb::class_<C>(module, "IOptimizationProfile")
      .TARE_BOTH(Dimensions)
      .TARE_CALL(isValid)
      .def("setShapeValues",
           [](C& profile, const char* input, OptProfileSelector which,
              const std::vector<int32_t>& values) {
             return profile.setShapeValues(input, which, values.data(),
                                           static_cast<int32_t>(values.size()));
           })
      .def("getShapeValues", [](const C& profile, const char* input, OptProfileSelector which) {
        const int32_t* values = profile.getShapeValues(input, which);
        return std::vector(values,
                           values + (values != nullptr ? profile.getNbShapeValues(input) : 0));
      });
}

void bind_cache(nb::module_& module) {
  using C = ITimingCache;
  nb::class_<C>(module, "ITimingCache").TARE_NEW(serialize).TARE_CALL(combine).TARE_CALL(reset);
}

void bind_config(nb::module_& module) {
  using C = IBuilderConfig;
  nb::class_<C>(module, "IBuilderConfig")
      .TARE_BOTH(Flags)
      .TARE_BOTH(MaxWorkspaceSize)
      .TARE_BOTH(MemoryPoolLimit)
      .TARE_BOTH(DefaultDeviceType)
      .TARE_BOTH(EngineCapability)
      .TARE_BOTH(HardwareCompatibilityLevel)
      .TARE_BOTH(DLACore)
      .TARE_BOTH(AvgTimingIterations)
      .TARE_BOTH(MinTimingIterations)
      .TARE_BOTH(BuilderOptimizationLevel)
      .TARE_BOTH(MaxAuxStreams)
      .TARE_BOTH(TacticSources)
      .TARE_BOTH(ProfilingVerbosity)
      .TARE_BOTH(PreviewFeature)
      .TARE_BOTH(DeviceType)
      .TARE_CALL(isDeviceTypeSet)
      .TARE_CALL(resetDeviceType)
      .TARE_CALL(setCalibrationProfile)
      .TARE_CALL(addOptimizationProfile)
      .TARE_CALL(getNbOptimizationProfiles)
      .TARE_CALL(setTimingCache)
      .def(
          "createTimingCache",
          [](C& config, Address blob, size_t size) {
            return config.createTimingCache(at(blob), size);
          },
          kOwned)
      .def(
          "setInt8Calibrator", [](C& config, Callbacks* given) { config.setInt8Calibrator(given); },
          nb::arg().none())
      .def(
          "setProgressMonitor",
          [](C& config, Callbacks* given) { config.setProgressMonitor(given); }, nb::arg().none());
}

void bind_builder(nb::module_& module) {
  using C = IBuilder;
  nb::class_<C>(module, "IBuilder")
      .TARE_BOTH(MaxBatchSize)
      .TARE_NEW(createNetworkV2)
      .TARE_NEW(createBuilderConfig)
      .TARE_CALL(createOptimizationProfile)
      .TARE_CALL(isNetworkSupported)
      .TARE_CALL(platformHasFastFp16)
      .TARE_CALL(platformHasFastInt8)
      .TARE_CALL(platformHasTf32)
      .def("buildSerializedNetwork", &C::buildSerializedNetwork, kOwned, Released())
      .def("buildEngineWithConfig", &C::buildEngineWithConfig, kOwned, Released());
}

void bind_parser(nb::module_& module) {
  using C = nvonnxparser::IParser;
  nb::class_<C>(module, "IParser")
      .TARE_BOTH(Flags)
      .TARE_CALL(getNbErrors)
      .TARE_CALL(clearErrors)
      .def("parseFromFile", &C::parseFromFile, Released())
      .def(
          "parse",
          [](C& parser, Address data, size_t size, const char* path) {
            return parser.parse(at(data), size, path);
          },
          Released())
      .def("getError", [](const C& parser, int32_t index) {
        const nvonnxparser::IParserError* error = parser.getError(index);
        if (error == nullptr) throw nb::index_error("there is no such error");
        return nb::make_tuple(error->code(), nb::bytes(error->desc()), error->node());
      });
}

void bind_inspector(nb::module_& module) {
  using C = IEngineInspector;
  nb::class_<C>(module, "IEngineInspector")
      .TARE_CALL(getLayerInformation)
      .TARE_CALL(getEngineInformation);
}

void bind_engine(nb::module_& module) {
  using C = ICudaEngine;
  nb::class_<C>(module, "ICudaEngine")
      .TARE_CALL(getName)
      .TARE_CALL(getNbLayers)
      .TARE_NEW(serialize)
      .TARE_NEW(createEngineInspector)
      .TARE_CALL(setWeightStreamingBudget)
      .TARE_CALL(hasImplicitBatchDimension)
      .TARE_CALL(getMaxBatchSize)
      .TARE_CALL(getNbOptimizationProfiles)
      .TARE_CALL(getNbIOTensors)
      .TARE_CALL(getIOTensorName)
      .TARE_CALL(getTensorIOMode)
      .TARE_CALL(getTensorDataType)
      .TARE_CALL(getTensorShape)
      .TARE_CALL(getProfileShape)
      .TARE_CALL(isShapeInferenceIO)
      .TARE_CALL(getTensorLocation)
      .TARE_CALL(getTensorFormatDesc)
      .TARE_CALL(getTensorBytesPerComponent)
      .TARE_CALL(getNbBindings)
      .TARE_CALL(getBindingIndex)
      .TARE_CALL(getBindingName)
      .TARE_CALL(getDeviceMemorySize)
      .TARE_NEW(createExecutionContext)
      .def("getProfileTensorValues",
           [](const C& engine, const char* name, int32_t profile, OptProfileSelector which) {
             const int32_t* values = engine.getProfileTensorValues(name, profile, which);
             const Dims dims = engine.getTensorShape(name);
             return std::vector(values, values + (values == nullptr  ? 0
                                                  : dims.nbDims == 0 ? 1
                                                                     : dims.d[0]));
           });
}

// Those that a list lacks are null, which a run refuses.
std::vector<void*> bindings_in(const IExecutionContext& context,
                               const std::vector<std::optional<Address>>& given) {
  std::vector<void*> all(std::max<size_t>(given.size(), context.getEngine().getNbBindings()));
  for (size_t i = 0; i < given.size(); ++i) all[i] = at(given[i].value_or(0));
  return all;
}

void bind_context(nb::module_& module) {
  using C = IExecutionContext;
  using Bindings = const std::vector<std::optional<Address>>&;
  nb::class_<C>(module, "IExecutionContext")
      .TARE_BOTH(Name)
      .TARE_BOTH(DebugSync)
      .TARE_BOTH(EnqueueEmitsProfile)
      .TARE_BOTH(PersistentCacheLimit)
      .TARE_BOTH(NvtxVerbosity)
      .TARE_BOTH(OptimizationProfile)
      .TARE_CALL(setInputShape)
      .TARE_CALL(getTensorShape)
      .TARE_CALL(getTensorStrides)
      .TARE_CALL(getMaxOutputSize)
      .TARE_CALL(allInputDimensionsSpecified)
      .TARE_CALL(allInputShapesSpecified)
      .TARE_CALL(reportToProfiler)
      .def("setInputShapeBinding",
           [](C& context, int32_t binding, std::vector<int32_t> values) {
             values.resize(Dims::MAX_DIMS, -1);
             return context.setInputShapeBinding(binding, values.data());
           })
      .def("inferShapes",
           [](C& context) {
             std::vector<const char*> names(context.getEngine().getNbIOTensors());
             const int32_t count =
                 context.inferShapes(static_cast<int32_t>(names.size()), names.data());
             if (count < 0)
               throw std::runtime_error("the inputs' shapes disagree; the logger has why");
             return std::vector<std::string>(names.begin(), names.begin() + count);
           })
      .def("setTensorAddress",
           [](C& context, const char* name, Address memory) {
             return context.setTensorAddress(name, at(memory));
           })
      .def("getTensorAddress",
           [](C& context, const char* name) {
             return reinterpret_cast<Address>(context.getTensorAddress(name));
           })
      .def("setDeviceMemoryV2", [](C& context, Address memory,
                                   int64_t size) { context.setDeviceMemoryV2(at(memory), size); })
      .def("setInputConsumedEvent",
           [](C& context, Address event) {
             return context.setInputConsumedEvent(at<cudaEvent_t>(event));
           })
      .def(
          "setProfiler", [](C& context, Callbacks* given) { context.setProfiler(given); },
          nb::arg().none())
      .def(
          "setOutputAllocator",
          [](C& context, const char* name, Callbacks* given) {
            return context.setOutputAllocator(name, given);
          },
          nb::arg(), nb::arg().none())
      .def(
          "enqueueV3",
          [](C& context, Address stream) { return context.enqueueV3(at<cudaStream_t>(stream)); },
          Released())
      .def(
          "execute",
          [](C& context, int32_t batch, Bindings given) {
            return context.execute(batch, bindings_in(context, given).data());
          },
          Released())
      .def(
          "enqueue",
          [](C& context, int32_t batch, Bindings given, Address stream, Address consumed) {
            auto* event = at<cudaEvent_t>(consumed);
            return context.enqueue(batch, bindings_in(context, given).data(),
                                   at<cudaStream_t>(stream), event != nullptr ? &event : nullptr);
          },
          Released());
}

void bind_runtime(nb::module_& module) {
  using C = IRuntime;
  nb::class_<C>(module, "IRuntime")
      .TARE_BOTH(DLACore)
      .TARE_BOTH(EngineHostCodeAllowed)
      .def(
          "deserializeCudaEngine",
          [](C& runtime, Address blob, size_t size) {
            return runtime.deserializeCudaEngine(at(blob), size);
          },
          kOwned, Released());
  nb::class_<IHostMemory>(module, "IHostMemory")
      .def("size", [](const IHostMemory& memory) { return memory.size(); })
      .def("copy_to", [](const IHostMemory& memory, Address to) {
        std::memcpy(at(to), memory.data(), memory.size());
      });
}

std::optional<Plugin> owned_plugin(IPluginV2* plugin) {
  if (plugin == nullptr) return std::nullopt;
  return Plugin{{plugin, [](IPluginV2* own) { own->destroy(); }}};
}

void bind_plugins(nb::module_& module) {
  using Field = std::tuple<std::string, Address, int32_t, int32_t>;  // as PluginField
  nb::class_<Plugin>(module, "Plugin").def("facts", [](const Plugin& own) {
    const IPluginV2& plugin = *own.plugin;
    return nb::make_tuple(plugin.getPluginType(), plugin.getPluginVersion(),
                          plugin.getPluginNamespace(), plugin.getNbOutputs());
  });
  nb::class_<Creator>(module, "Creator")
      .def("facts",
           [](Creator own) {
             return nb::make_tuple(own.creator->getPluginName(), own.creator->getPluginVersion(),
                                   own.creator->getPluginNamespace());
           })
      .def("getFieldNames",
           [](Creator own) {
             nb::list fields;
             const PluginFieldCollection* all = own.creator->getFieldNames();
             for (int32_t i = 0; all != nullptr && i < all->nbFields; ++i)
               fields.append(
                   nb::make_tuple(all->fields[i].name, static_cast<int>(all->fields[i].type)));
             return fields;
           })
      .def("createPlugin",
           [](Creator own, const char* name, const std::vector<Field>& given) {
             std::vector<PluginField> fields;
             fields.reserve(given.size());
             for (const auto& [key, data, type, length] : given)
               fields.emplace_back(key.c_str(), at(data), static_cast<PluginFieldType>(type),
                                   length);
             const PluginFieldCollection all = {static_cast<int32_t>(fields.size()), fields.data()};
             return owned_plugin(own.creator->createPlugin(name, &all));
           })
      .def("deserializePlugin", [](Creator own, const char* name, Address data, size_t size) {
        return owned_plugin(own.creator->deserializePlugin(name, at(data), size));
      });
  module.def("creators", [] {
    int32_t count = 0;
    IPluginCreator* const* all = getPluginRegistry()->getPluginCreatorList(&count);
    nb::list creators;
    for (int32_t i = 0; i < count; ++i) creators.append(Creator{all[i]});
    return creators;
  });
  module.def("initLibNvInferPlugins",
             [](const char* space) { return initLibNvInferPlugins(nullptr, space); });
}

}  // namespace
}  // namespace tare::tensorrt

NB_MODULE(_native, module) {
  using namespace tare::tensorrt;
  nb::set_leak_warnings(false);  // programs keep engines in globals until they end
  nb::class_<Callbacks>(module, "Callbacks").def(nb::init<nb::object>());
  for (const auto bind :
       {bind_network, bind_profile, bind_cache, bind_config, bind_builder, bind_parser,
        bind_inspector, bind_engine, bind_context, bind_runtime, bind_plugins})
    bind(module);
  module.def(
      "createInferBuilder",
      [](Callbacks& logger, int32_t major) {
        return nvinfer1::detail::create_builder(logger, major);
      },
      kOwned);
  module.def(
      "createInferRuntime",
      [](Callbacks& logger, int32_t major) {
        return nvinfer1::detail::create_runtime(logger, major);
      },
      kOwned);
  module.def(
      "createParser",
      [](INetworkDefinition& network, Callbacks& logger) {
        return nvonnxparser::createParser(network, logger);
      },
      kOwned);
}
