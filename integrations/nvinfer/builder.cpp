// The builder: a Definition and a Config become a call of tare::build().
#include <algorithm>
#include <cstdlib>

#include "nvinfer/calibrating.h"
#include "nvinfer/network/translation.h"
#include "nvinfer/running/engine.h"
#include "tare/build.h"
#include "tare/composing.h"

namespace nvinfer1::detail {
namespace {

std::string target_name() { return std::string(text_of(std::getenv("TARE_TARGET"))); }
tare::Capabilities capabilities() {
  return unwrap(tare::capabilities_of(target_name(), current_device()));
}

// What a progress monitor hears of one build.
class Phase {
 public:
  explicit Phase(IProgressMonitor* monitor) : monitor_(monitor) {
    if (monitor_ != nullptr) monitor_->phaseStart(kName, nullptr, 2);
  }
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase() {
    if (monitor_ != nullptr) monitor_->phaseFinish(kName);
  }

  void complete(int32_t step) const {
    if (monitor_ != nullptr && !monitor_->stepComplete(kName, step))
      fail("the progress monitor has cancelled the build");
  }

 private:
  static constexpr const char* kName = "Building engine";
  IProgressMonitor* monitor_;
};

class Build {
 public:
  Build(const Definition& network, const Config& config, int64_t max_batch)
      : network_(network),
        config_(config),
        translation_(network, ranges(), max_batch, Translation::Purpose::kBuild) {
    check_ports();
    check_config();
    translation_.reach(
        std::vector<const TensorState*>(network.outputs.begin(), network.outputs.end()));
    for (const TensorState* output : network.outputs) add_output(*output);
    if (config.getNbOptimizationProfiles() > 1)
      tare::note_profiles(translation_.network, config.each_profile());
    unwrap(translation_.network.status());
  }

  tare::Ledger write(const std::string& path) {
    options_.target = target_name();
    options_.device = current_device();
    options_.budget = budget_from_environment();
    options_.on_warning = [this](std::string_view message) { warn(message); };
    for (const TensorState* input : network_.inputs) {
      if (input->model_type && !config_.has_range(values_key(input->name)))
        options_.io_types[input->name] = to_tare(input->getType());
    }
    choose_precision();
    for (const LayerState& layer : network_.layers) {
      if (is_held_higher(layer) && tare::computes(translation_.network, layer.name))
        options_.keep_fp32.push_back(layer.name);
    }
    const TimingCache* cache =
        config_.has(BuilderFlag::kDISABLE_TIMING_CACHE) ? nullptr : config_.getTimingCache();
    if (cache == nullptr || capabilities().device == tare::Device::kCpu) return built(path);
    const tare::TemporaryFile times = temporary_file(cache->text);
    options_.tune = times.path();
    tare::Ledger ledger = built(path);
    cache->text = unwrap(times.read());
    return ledger;
  }

 private:
  void warn(std::string_view message) const { log(network_.logger, Severity::kWARNING, message); }

  tare::Ledger built(const std::string& path) const {
    tare::Result<tare::Ledger> ledger = tare::build(translation_.network, path, options_);
    if (refusal_) throw Refusal(*refusal_);
    return unwrap(std::move(ledger));
  }

  Ranges ranges() const {
    Ranges all;
    for (const TensorState* input : network_.inputs) {
      const tare::Dims dims = to_tare(input->dims);
      all[input->name] = config_.range_of(input->name, dims);
      const std::string key = values_key(input->name);
      if (!config_.has_range(key)) continue;
      if (dims.size() > 1 || element_count(dims) < 1)
        fail("'{}' is {}, so it cannot be a shape tensor", input->name, text(dims));
      all[key] = config_.range_of(key, tare::Dims(element_count(dims), -1));
    }
    return all;
  }

  void check_ports() const {
    if (network_.outputs.empty()) fail("the network has no outputs; call markOutput()");
    for (const auto* ports : {&network_.inputs, &network_.outputs}) {
      for (const TensorState* port : *ports) {
        if ((port->formats & 1U << number(TensorFormat::kLINEAR)) == 0)
          fail(
              "'{}' must allow TensorFormat::kLINEAR, the only format of tare's inputs and outputs",
              port->name);
        if (port->location == TensorLocation::kHOST && !config_.has_range(values_key(port->name)) &&
            capabilities().device != tare::Device::kCpu)
          fail("'{}' cannot be at kHOST: only a shape tensor with values in a profile can",
               port->name);
        if (port->isNetworkInput() && port->isNetworkOutput())
          fail("'{}' is both an input and an output; put an addIdentity() between", port->name);
      }
    }
  }

  void check_config() const {
    constexpr tare::ErrorCode kUnsupported = tare::ErrorCode::kUnsupported;
    const bool wants_dla =
        std::any_of(network_.layers.begin(), network_.layers.end(), [&](const LayerState& one) {
          return config_.getDeviceType(one.layer.get()) == DeviceType::kDLA;
        });
    if (wants_dla && !config_.has(BuilderFlag::kGPU_FALLBACK))
      fail(kUnsupported, "tare does not use the DLA; leave the device type as kGPU");
    if (wants_dla) warn("tare does not use the DLA, so every layer falls back to the GPU");
    if (config_.getEngineCapability() != EngineCapability::kSTANDARD ||
        config_.has(BuilderFlag::kSAFETY_SCOPE))
      fail(kUnsupported, "tare has no safety-certified or DLA runtime");
    if (config_.has(BuilderFlag::kREFIT) || config_.has(BuilderFlag::kREFIT_IDENTICAL) ||
        config_.has(BuilderFlag::kSTRIP_PLAN))
      warn(
          "kREFIT and kSTRIP_PLAN are ignored: tare's engines hold their weights, and cannot be "
          "refitted");
    if (config_.getHardwareCompatibilityLevel() != HardwareCompatibilityLevel::kNONE)
      warn(
          "the hardware compatibility level is ignored: an engine loads on the kind of GPU that "
          "TARE_TARGET names");
    if (config_.getMaxWorkspaceSize() != SIZE_MAX) {
      log(network_.logger, Severity::kINFO,
          "the workspace size is not a budget, and is not needed. TARE_BUDGET bounds all memory.");
    }
  }

  void add_output(const TensorState& output) {
    const Site site{translation_, *output.producer, {}, network_.implicit_batch ? 1 : 0};
    Tensor value = site.for_each_image(translation_.value_of(output));
    const tare::DataType type = to_tare(output.type_when(value.type()));
    if (type == tare::DataType::kInt8 && is_float(value.type())) {
      if (!output.range) fail("output '{}' is kINT8, so it needs setDynamicRange()", output.name);
      value = site.op("QuantizeLinear",
                      {site.cast(value, tare::DataType::kFloat32),
                       site.scalar(output.magnitude() / 127), site.cast(site.integer(0), type)});
    }
    translation_.network.output(output.name, value);
    if (type != value.type()) options_.io_types[output.name] = type;
  }

  void choose_precision() {
    if (config_.has(BuilderFlag::kTF32) && capabilities().tf32)
      options_.precision = tare::DataType::kTf32;
    if (config_.has(BuilderFlag::kBF16)) options_.precision = tare::DataType::kBfloat16;
    if (config_.has(BuilderFlag::kFP16)) options_.precision = tare::DataType::kFloat16;
    if (!config_.has(BuilderFlag::kINT8)) return;
    const auto has_scale = [](const LayerState& one) {
      return one.type == LayerType::kQUANTIZE || one.type == LayerType::kDEQUANTIZE;
    };
    if (std::any_of(network_.layers.begin(), network_.layers.end(), has_scale)) return;
    options_.calibration = calibration_of(network_, config_, refusal_);
    if (options_.calibration.next_batch || !options_.calibration.ranges.empty()) {
      options_.unquantised = options_.precision.value_or(tare::DataType::kFloat32);
      options_.precision = tare::DataType::kInt8;
    } else if (config_.getInt8Calibrator() == nullptr) {
      options_.weight_type = tare::DataType::kInt8;
      warn("kINT8 has no calibrator and no ranges, so only the weights are stored as int8");
    }
  }

  // Whether the program wants more of it than the engine's precision gives.
  bool is_held_higher(const LayerState& layer) const {
    const int bits = traits_of(options_.precision.value_or(tare::DataType::kFloat32)).bits;
    const auto is_higher = [&](DataType type) {
      return (type == DataType::kFLOAT && bits < 32) || (type == DataType::kHALF && bits < 16);
    };
    return (layer.precision && is_higher(*layer.precision)) ||
           std::any_of(layer.output_types.begin(), layer.output_types.end(),
                       [&](const auto& one) { return is_higher(one.second); });
  }

  const Definition& network_;
  const Config& config_;
  Translation translation_;
  tare::BuildOptions options_;
  std::optional<tare::Error> refusal_;  // from inside a call that the builder made
};

class Builder final : public IBuilder {
 public:
  Builder(ILogger& logger, int major_version) : logger_(logger), major_version_(major_version) {}

  ILogger* getLogger() const override { return &logger_; }
  INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) override {
    return new Definition(logger_, major_version_, flags, flags == 0 && major_version_ < 10);
  }
  INetworkDefinition* createNetwork() override {
    return new Definition(logger_, major_version_, 0, true);
  }
  IBuilderConfig* createBuilderConfig() override { return new Config(logger_, major_version_); }
  IOptimizationProfile* createOptimizationProfile() override { return &profiles_.emplace_back(); }

  IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                      IBuilderConfig& config) override {
    return attempt<IHostMemory*>(logger_, nullptr, [&] {
      const tare::TemporaryFile file = temporary_file();
      log_ledger(logger_, build(network, config, file.path()));
      return host_memory(unwrap(file.read()));
    });
  }

  ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) override {
    return attempt<ICudaEngine*>(logger_, nullptr, [&] {
      const tare::TemporaryFile file = temporary_file();
      build(network, config, file.path());
      return load_engine(logger_, major_version_, file);
    });
  }

  bool isNetworkSupported(const INetworkDefinition& network,
                          const IBuilderConfig& config) const override {
    return attempt(logger_, [&] {
      Build(static_cast<const Definition&>(network), static_cast<const Config&>(config),
            getMaxBatchSize());
    });
  }

  bool platformHasFastFp16() const override {
    return attempt(logger_, false, [] { return capabilities().fp16; });
  }
  bool platformHasFastInt8() const override {
    return attempt(logger_, false, [] { return capabilities().int8; });
  }
  bool platformHasTf32() const override {
    return attempt(logger_, false, [] { return capabilities().tf32; });
  }

 private:
  tare::Ledger build(INetworkDefinition& network, IBuilderConfig& config,
                     const std::string& path) const {
    const Phase phase(config.getProgressMonitor());
    Build work(Definition::of(network), static_cast<Config&>(config), getMaxBatchSize());
    phase.complete(0);
    tare::Ledger ledger = work.write(path);
    phase.complete(1);
    return ledger;
  }

  ILogger& logger_;
  int major_version_;
  std::deque<Profile> profiles_;
};

}  // namespace

IBuilder* create_builder(ILogger& logger, int32_t major_version) noexcept {
  return new Builder(logger, major_version);
}

}  // namespace nvinfer1::detail
