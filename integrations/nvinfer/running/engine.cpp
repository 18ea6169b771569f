// The runtime, engines and their inspector.
#include "nvinfer/running/engine.h"

#include <algorithm>

#include "nvinfer/json.h"
#include "nvinfer/running/plugins.h"

namespace nvinfer1::detail {
namespace {

tare::Engine load(ILogger& logger, const tare::StoredEngine& stored, const std::string& path) {
  const std::optional<int64_t> budget = budget_from_environment();
  if (const int64_t peak = stored.ledger().peak(); budget && peak > *budget) {
    fail(tare::ErrorCode::kDoesNotFit,
         "the engine takes {}, and TARE_BUDGET is {}. Build it again with that set.",
         tare::size_to_text(peak), tare::size_to_text(*budget));
  }
  const auto warn = [&logger, path](std::string_view message) {
    log(logger, Severity::kWARNING,
        without_path({.message = std::string(message)}, path, "the engine").message);
  };
  return unwrap(stored.load(
      {.device = current_device(), .custom_layers = registered_plugins(), .on_warning = warn}));
}

IoTensor io_tensor(const tare::Port& port, int lead) {
  if (std::ssize(port.max) < lead) fail("'{}' has no axis for the implicit batch", port.name);
  from_tare(port.type);  // which fails if the program could not be told it
  IoTensor tensor{port.name, port};
  for (size_t axis = lead; axis < port.max.size(); ++axis)
    tensor.dims.push_back(port.min[axis] == port.max[axis] ? port.max[axis] : -1);
  return tensor;
}

class Inspector final : public IEngineInspector {
 public:
  explicit Inspector(const CudaEngine& engine) : engine_(engine) {}

  const char* getLayerInformation(int32_t index, LayerInformationFormat format) const override {
    if (index < 0 || index >= engine_.getNbLayers()) return nullptr;
    const tare::Engine::Step& step = engine_.steps[index];
    text_ = format == LayerInformationFormat::kJSON ? step_json(step) : line_of(step);
    return text_.c_str();
  }

  const char* getEngineInformation(LayerInformationFormat format) const override {
    std::vector<std::string> names;
    for (const IoTensor& tensor : engine_.tensors) names.push_back(tensor.name);
    std::string lines;
    for (const tare::Engine::Step& step : engine_.steps) lines += line_of(step);
    text_ = format == LayerInformationFormat::kJSON ? engine_json(engine_.steps, names)
                                                    : lines + "\n" + engine_.engine.ledger().text();
    return text_.c_str();
  }

 private:
  static std::string line_of(const tare::Engine::Step& step) {
    return fmt::format("Name: {}, TacticName: {}\n", step.name, step.tactic);
  }

  const CudaEngine& engine_;
  mutable std::string text_;
};

class Runtime final : public IRuntime {
 public:
  Runtime(ILogger& logger, int major_version) : logger_(logger), major_version_(major_version) {}
  ILogger* getLogger() const override { return &logger_; }

  ICudaEngine* deserializeCudaEngine(const void* blob, size_t size,
                                     IPluginFactory* factory) override {
    return attempt<ICudaEngine*>(logger_, nullptr, [&] {
      if (blob == nullptr) fail("deserializeCudaEngine was given null");
      if (factory != nullptr) fail("plugin factories are not supported; use the registry");
      return load_engine(logger_, major_version_,
                         temporary_file({static_cast<const char*>(blob), size}));
    });
  }

 private:
  ILogger& logger_;
  int major_version_;
};

}  // namespace

IRuntime* create_runtime(ILogger& logger, int32_t major_version) noexcept {
  return new Runtime(logger, major_version);
}

ICudaEngine* load_engine(ILogger& logger, int major_version, const tare::TemporaryFile& file) {
  ICudaEngine* engine = nullptr;
  const auto error = failure_of([&] {
    engine =
        new CudaEngine(logger, major_version, file, unwrap(tare::StoredEngine::open(file.path())));
  });
  if (error) throw Refusal(without_path(*error, file.path(), "the engine"));
  return engine;
}

CudaEngine::CudaEngine(ILogger& logger, int major_version, tare::TemporaryFile file,
                       const tare::StoredEngine& stored)
    : logger(logger),
      engine(load(logger, stored, file.path())),
      steps(engine.steps()),
      lead(engine.name().ends_with(kImplicitBatchMark) ? 1 : 0),
      file_(std::move(file)),
      name_(engine.name().substr(0, engine.name().size() - lead * kImplicitBatchMark.size())) {
  add_tensors(stored);
  for (int32_t profile = 0; profile < (major_version < 10 ? profile_count_ : 1); ++profile) {
    for (const IoTensor& tensor : tensors)
      bindings_.push_back(profile == 0 ? tensor.name
                                       : fmt::format("{} [profile {}]", tensor.name, profile));
  }
  log_ledger(logger, engine.ledger());
}

void CudaEngine::add_tensors(const tare::StoredEngine& stored) {
  const auto profiles = stored.profiles();
  profile_count_ = static_cast<int32_t>(profiles.size());
  for (const tare::Port& port : engine.inputs()) {
    IoTensor tensor = io_tensor(port, lead);
    tensor.is_input = true;
    tensor.is_shape_tensor = !tare::shape_tensor_behind(port.name).empty() && !port.max.empty();
    if (tensor.is_shape_tensor) {
      tensor.name = tare::shape_tensor_behind(port.name);
      tensor.dims.assign(port.name.ends_with(tare::kValueMark) ? 0 : 1, std::ssize(port.max) - 1);
    }
    for (const auto& profile : profiles) {
      const auto& [least, usual, most] = profile[tensors.size()];
      tensor.profiles.push_back({least, usual, most});
      tensor.values.push_back({{{least.begin(), least.end()},
                                {usual.begin(), usual.end()},
                                {most.begin(), most.end()}}});
    }
    tensors.push_back(std::move(tensor));
  }
  const std::vector<int> counted_axes = stored.counted_axes();
  for (size_t i = 0; i < counted_axes.size(); ++i) {
    const tare::Port& port = engine.outputs()[i];
    const auto is_its_count = [&](const IoTensor& other) {
      return other.is_counted && other.name + ".count" == port.name;
    };
    if (std::any_of(tensors.begin(), tensors.end(), is_its_count)) {
      counts.push_back(port.name);
      continue;
    }
    IoTensor& tensor = tensors.emplace_back(io_tensor(port, lead));
    tensor.is_counted = counted_axes[i] >= lead;
    if (tensor.is_counted) tensor.dims[counted_axes[i] - lead] = -1;
  }
}

IHostMemory* CudaEngine::serialize() const {
  return attempt<IHostMemory*>(logger, nullptr, [&] { return host_memory(unwrap(file_.read())); });
}

IEngineInspector* CudaEngine::createEngineInspector() const { return new Inspector(*this); }

bool CudaEngine::setWeightStreamingBudget(int64_t bytes) {
  return attempt(logger, [&] {
    if (bytes > 0)
      fail("weights are streamed where that is needed to fit TARE_BUDGET; set it and build again");
  });
}

int32_t CudaEngine::getMaxBatchSize() const {
  return lead > 0 && !tensors.empty() ? static_cast<int32_t>(tensors[0].port.max[0]) : 1;
}

const char* CudaEngine::getIOTensorName(int32_t index) const {
  return index >= 0 && index < getNbIOTensors() ? tensors[index].name.c_str() : nullptr;
}

const char* CudaEngine::getBindingName(int32_t binding) const {
  return binding >= 0 && binding < getNbBindings() ? bindings_[binding].c_str() : nullptr;
}

const char* CudaEngine::name_of(int32_t binding) const {
  return getBindingName(binding) != nullptr ? getIOTensorName(binding % getNbIOTensors()) : nullptr;
}

int32_t CudaEngine::getBindingIndex(const char* name) const {
  const auto found = std::find(bindings_.begin(), bindings_.end(), text_of(name));
  return found != bindings_.end() ? static_cast<int32_t>(found - bindings_.begin()) : -1;
}

size_t CudaEngine::index_of(const char* name) const {
  if (const int32_t binding = getBindingIndex(name); binding >= 0) return binding % tensors.size();
  fail("the engine has no {}; its bindings are '{}'",
       name != nullptr ? fmt::format("'{}'", name) : "such binding", fmt::join(bindings_, "', '"));
}

TensorIOMode CudaEngine::getTensorIOMode(const char* name) const {
  if (getBindingIndex(name) < 0) return TensorIOMode::kNONE;
  return tensors[index_of(name)].is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
}

DataType CudaEngine::getTensorDataType(const char* name) const {
  return attempt(logger, DataType::kFLOAT,
                 [&] { return from_tare(tensors[index_of(name)].port.type); });
}

int32_t CudaEngine::getTensorBytesPerComponent(const char* name, int32_t /*profile*/) const {
  return attempt(logger, -1,
                 [&] { return static_cast<int32_t>(size_of(tensors[index_of(name)].port.type)); });
}

const char* CudaEngine::getTensorFormatDesc(const char* name, int32_t /*profile*/) const {
  constexpr std::array kTexts = {
      "Row major linear FP32",  "Row major linear FP16", "Row major linear INT8",
      "Row major linear INT32", "Row major linear BOOL", "Row major linear UINT8",
      "Row major linear FP8",   "Row major linear BF16", "Row major linear INT64"};
  return kTexts[number(getTensorDataType(name))];
}

bool CudaEngine::isShapeInferenceIO(const char* name) const {
  return attempt(logger, false, [&] { return tensors[index_of(name)].is_shape_tensor; });
}

Dims CudaEngine::shape_of(const char* name) const {
  return attempt(logger, kUnset, [&] { return from_tare(tensors[index_of(name)].dims); });
}

const IoTensor& CudaEngine::input_in(const char* name, int32_t profile) const {
  const IoTensor& tensor = tensors[index_of(name)];
  if (!tensor.is_input) fail("'{}' is an output, and has no profile", name);
  if (profile < 0 || profile >= profile_count_)
    fail("there is no profile {}: the engine has {}", profile, profile_count_);
  return tensor;
}

Dims CudaEngine::profile_shape_of(const char* name, int32_t profile,
                                  OptProfileSelector which) const {
  return attempt(logger, kUnset, [&] {
    const IoTensor& tensor = input_in(name, profile);
    const tare::Dims dims = entry(tensor.profiles[profile], which);
    return from_tare(tensor.is_shape_tensor ? std::span(tensor.dims)
                                            : std::span(dims).subspan(lead));
  });
}

const int32_t* CudaEngine::getProfileTensorValues(const char* name, int32_t profile,
                                                  OptProfileSelector which) const {
  return attempt<const int32_t*>(logger, nullptr, [&] {
    const IoTensor& tensor = input_in(name, profile);
    if (!tensor.is_shape_tensor) fail("'{}' is no shape tensor", name);
    return tensor.values[profile].at(number(which)).data();
  });
}

}  // namespace nvinfer1::detail
