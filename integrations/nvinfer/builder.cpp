// The builder: a Definition and a Config become a call of tare::build().
#include <cstdlib>

#include "nvinfer/config.h"
#include "nvinfer/engine.h"
#include "nvinfer/translation.h"
#include "tare/build.h"

namespace nvinfer1 {
namespace detail {
namespace {

void check_ports(const Definition& network) {
  if (network.outputs.empty()) fail("the network has no outputs; call markOutput()");
  for (const auto* ports : {&network.inputs, &network.outputs}) {
    for (const TensorState* port : *ports) {
      if ((port->formats & 1U << number(TensorFormat::kLINEAR)) != 0) continue;
      fail("'{}' must allow TensorFormat::kLINEAR, the only format of tare's inputs and outputs",
           port->name);
    }
  }
  for (const TensorState* input : network.inputs) {
    if (input->isNetworkOutput())
      fail("'{}' is both an input and an output; put an addIdentity() between", input->name);
    if (input->parsed_name.empty() || input->parsed_name == input->name) continue;
    fail("the model's input '{}' cannot be renamed", input->parsed_name);
  }
}

class Builder final : public IBuilder {
 public:
  explicit Builder(ILogger& logger) : logger_(logger) {}

  ILogger* getLogger() const override { return &logger_; }
  IBuilderConfig* createBuilderConfig() override { return new Config(logger_); }
  IOptimizationProfile* createOptimizationProfile() override { return &profiles_.emplace_back(); }

  IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                      IBuilderConfig& config) override {
    return attempt<IHostMemory*>(logger_, nullptr, [&] {
      const tare::TemporaryFile file = temporary_file();
      log_ledger(logger_,
                 build(Definition::of(network), static_cast<Config&>(config), file.path()));
      return host_memory(unwrap(file.read()));
    });
  }

  ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) override {
    return attempt<ICudaEngine*>(logger_, nullptr, [&] {
      const tare::TemporaryFile file = temporary_file();
      build(Definition::of(network), static_cast<Config&>(config), file.path());
      return new CudaEngine(logger_, file);
    });
  }

 private:
  INetworkDefinition* create_network(bool implicit_batch) override {
    return new Definition(logger_, implicit_batch);
  }

  void warn(std::string_view message) const { log(logger_, Severity::kWARNING, message); }

  tare::BuildOptions options_of(const Config& config) const {
    if (config.getDefaultDeviceType() == DeviceType::kDLA) {
      fail(tare::ErrorCode::kUnsupported,
           "tare does not use the DLA; leave the device type as kGPU");
    }
    tare::BuildOptions options{.target = std::string(text_of(std::getenv("TARE_TARGET"))),
                               .device = current_device(),
                               .budget = budget_from_environment()};
    options.on_warning = [this](std::string_view message) { warn(message); };
    if (config.getFlag(BuilderFlag::kFP16) || config.getFlag(BuilderFlag::kINT8))
      options.precision = tare::DataType::kFloat16;
    if (config.getFlag(BuilderFlag::kINT8)) {
      options.weight_type = tare::DataType::kInt8;
      warn(
          "kINT8 stores the weights as int8. Arithmetic stays in floating point, and no calibrator "
          "is called.");
    }
    if (config.getFlag(BuilderFlag::kREFIT))
      warn("kREFIT is ignored: tare's engines cannot be refitted");
    if (config.getMaxWorkspaceSize() != SIZE_MAX) {
      log(logger_, Severity::kINFO,
          "the workspace size is not a budget, and is not needed. TARE_BUDGET bounds all memory.");
    }
    return options;
  }

  tare::Ledger build(const Definition& network, const Config& config,
                     const std::string& path) const {
    check_ports(network);
    tare::BuildOptions options = options_of(config);
    Ranges ranges;
    for (const TensorState* input : network.inputs) {
      ranges[input->name] = config.range_of(input->name, to_tare(input->dims));
      if (!input->parsed_name.empty()) options.io_types[input->name] = to_tare(input->getType());
    }
    Translation translation(network, ranges, getMaxBatchSize(), Translation::Purpose::kBuild);
    translation.reach(
        std::vector<const TensorState*>(network.outputs.begin(), network.outputs.end()));
    for (const TensorState* output : network.outputs) {
      Tensor value = translation.value_of(*output);
      if (network.implicit_batch)
        value = Site{translation, *output->producer, {}, 1}.for_each_image(value);
      translation.network.output(output->name, value);
      if (!output->parsed_name.empty()) options.io_types[output->name] = to_tare(output->getType());
    }
    for (const LayerState& layer : network.layers) {
      if (layer.precision == DataType::kFLOAT && translation.computes(layer))
        options.keep_fp32.push_back(layer.name);
    }

    const TimingCache* cache =
        config.getFlag(BuilderFlag::kDISABLE_TIMING_CACHE) ? nullptr : config.getTimingCache();
    if (cache == nullptr) return unwrap(tare::build(translation.network, path, options));
    const tare::TemporaryFile times = temporary_file(cache->text);
    options.tune = times.path();
    tare::Ledger ledger = unwrap(tare::build(translation.network, path, options));
    cache->text = unwrap(times.read());
    return ledger;
  }

  ILogger& logger_;
  std::deque<Profile> profiles_;
};

}  // namespace
}  // namespace detail

IBuilder* createInferBuilder(ILogger& logger) noexcept { return new detail::Builder(logger); }

}  // namespace nvinfer1
