// The runtime, engines and their inspector.
#include "nvinfer/engine.h"

#include <algorithm>

#include "nvinfer/json.h"
#include "nvinfer/plugins.h"
#include "tare/stored_engine.h"

namespace nvinfer1 {
namespace detail {
namespace {

tare::Engine load(ILogger& logger, const std::string& path) {
  std::optional<tare::Engine> engine;
  const auto error = failure_of([&] {
    const std::optional<int64_t> budget = budget_from_environment();
    const int64_t peak = budget ? unwrap(tare::read_ledger(path)).peak() : 0;
    if (budget && peak > *budget) {
      fail(tare::ErrorCode::kDoesNotFit,
           "{} takes {}, and TARE_BUDGET is {}. Build it again with that set.", path,
           tare::size_to_text(peak), tare::size_to_text(*budget));
    }
    const auto warn = [&logger](std::string_view text) { log(logger, Severity::kWARNING, text); };
    engine = unwrap(tare::Engine::load(
        path,
        {.device = current_device(), .custom_layers = registered_plugins(), .on_warning = warn}));
  });
  if (engine) return *engine;
  // The program knows nothing of that file.
  std::string message = error->message;
  if (const size_t at = message.find(path); at != std::string::npos)
    message.replace(at, path.size(), "the engine");
  fail(error->code, "{}", message);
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
    std::string lines;
    for (const tare::Engine::Step& step : engine_.steps) lines += line_of(step);
    text_ = format == LayerInformationFormat::kJSON ? engine_json(engine_.steps, engine_.ports)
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
  explicit Runtime(ILogger& logger) : logger_(logger) {}
  ILogger* getLogger() const override { return &logger_; }

  ICudaEngine* deserializeCudaEngine(const void* blob, size_t size, std::nullptr_t) override {
    return attempt<ICudaEngine*>(logger_, nullptr, [&] {
      if (blob == nullptr) fail("deserializeCudaEngine was given null");
      return new CudaEngine(logger_, temporary_file({static_cast<const char*>(blob), size}));
    });
  }

 private:
  ILogger& logger_;
};

}  // namespace

CudaEngine::CudaEngine(ILogger& logger, const tare::TemporaryFile& file)
    : logger(logger),
      engine(load(logger, file.path())),
      steps(engine.steps()),
      lead(engine.name().ends_with(kImplicitBatchMark) ? 1 : 0),
      ports(engine.inputs()),
      file_(file),
      name_(engine.name().substr(0, engine.name().size() - lead * kImplicitBatchMark.size())) {
  ports.insert(ports.end(), engine.outputs().begin(), engine.outputs().end());
  for (const tare::Port& port : ports) {
    if (std::ssize(port.max) < lead) fail("'{}' has no axis for the implicit batch", port.name);
  }
  log_ledger(logger, engine.ledger());
}

IHostMemory* CudaEngine::serialize() const {
  return attempt<IHostMemory*>(logger, nullptr, [&] { return host_memory(unwrap(file_.read())); });
}

IEngineInspector* CudaEngine::createEngineInspector() const { return new Inspector(*this); }

int32_t CudaEngine::getMaxBatchSize() const {
  return lead > 0 && !ports.empty() ? static_cast<int32_t>(ports[0].max[0]) : 1;
}

const char* CudaEngine::getIOTensorName(int32_t index) const {
  return index >= 0 && index < getNbIOTensors() ? ports[index].name.c_str() : nullptr;
}

int32_t CudaEngine::getBindingIndex(const char* name) const {
  const auto found = std::find_if(ports.begin(), ports.end(), [&](const tare::Port& port) {
    return port.name == text_of(name);
  });
  return found != ports.end() ? static_cast<int32_t>(found - ports.begin()) : -1;
}

int32_t CudaEngine::index_of(const char* name) const {
  if (const int32_t index = getBindingIndex(name); index >= 0) return index;
  std::string names;
  for (const tare::Port& port : ports)
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", port.name);
  fail("the engine has no {}; its bindings are {}",
       name != nullptr ? fmt::format("'{}'", name) : "such binding", names);
}

TensorIOMode CudaEngine::getTensorIOMode(const char* name) const {
  const int32_t index = getBindingIndex(name);
  if (index < 0) return TensorIOMode::kNONE;
  return is_input(index) ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
}

DataType CudaEngine::getTensorDataType(const char* name) const {
  return attempt(logger, DataType::kFLOAT, [&] { return from_tare(ports[index_of(name)].type); });
}

Dims CudaEngine::getTensorShape(const char* name) const {
  return attempt(logger, kUnset, [&] {
    const tare::Port& port = ports[index_of(name)];
    tare::Dims dims = port.max;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (port.min[axis] != dims[axis]) dims[axis] = -1;
    }
    return without_batch(dims);
  });
}

Dims CudaEngine::getProfileShape(const char* name, int32_t /*profile*/,
                                 OptProfileSelector which) const {
  return attempt(logger, kUnset, [&] {
    const tare::Port& port = ports[index_of(name)];
    return without_batch(which == OptProfileSelector::kMIN ? port.min : port.max);
  });
}

}  // namespace detail

IRuntime* createInferRuntime(ILogger& logger) noexcept { return new detail::Runtime(logger); }

}  // namespace nvinfer1
