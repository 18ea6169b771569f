#include "nvinfer/calibrating.h"

#include <algorithm>
#include <cstring>

namespace nvinfer1::detail {
namespace {

using Method = tare::Calibration::Method;
using Samples = std::vector<tare::Calibration::Input>;

// In the order of CalibrationAlgoType.
constexpr std::array kMethods = {Method::kPercentile, Method::kEntropy, Method::kEntropy,
                                 Method::kMinMax};
constexpr std::array kCacheNames = {"LegacyCalibration", "EntropyCalibration",
                                    "EntropyCalibration2", "MinMaxCalibration"};

std::optional<tare::TensorRanges> cached_ranges(IInt8Calibrator& calibrator, ILogger& logger) {
  size_t size = 0;
  const void* bytes = calibrator.readCalibrationCache(size);
  if (bytes == nullptr || size == 0) return std::nullopt;
  const auto cache = tare::read_calibration_cache({static_cast<const char*>(bytes), size});
  if (!cache) fail("the calibration cache: {}", cache.error().message);
  if (cache->algorithm == entry(kCacheNames, calibrator.getAlgorithm())) return cache->ranges;
  log(logger, Severity::kWARNING,
      fmt::format("the calibration cache is of {}, so it is not used", cache->algorithm));
  return std::nullopt;
}

// A calibrator's batches. One with an implicit batch is handed on an image at a time.
class Batches {
 public:
  Batches(const Definition& network, const Config& config)
      : network_(network), config_(config), calibrator_(*config.getInt8Calibrator()) {}

  bool next(Samples& batch) {
    for (size_t i = 0; i < batch.size(); ++i) describe(*network_.inputs.at(i), batch[i]);
    if (given_ == count_ && !fetch(batch)) return false;
    for (size_t i = 0; i < batch.size(); ++i) {
      std::memcpy(batch[i].bytes.data(), held_[i].data() + given_ * batch[i].bytes.size(),
                  batch[i].bytes.size());
      observe(batch[i]);
    }
    ++given_;
    return true;
  }

  // Programs expect their inputs in the cache, even those that no layer would take in int8.
  void write_cache(const tare::CalibrationResult& result) const {
    tare::TensorRanges ranges = inputs_;
    for (const auto& tensor : result.tensors) ranges.erase(tensor.name);
    for (const auto& [name, range] : result.ranges) ranges[name] = range;
    const std::string cache = unwrap(
        tare::write_calibration_cache({entry(kCacheNames, calibrator_.getAlgorithm()), ranges}));
    calibrator_.writeCalibrationCache(cache.data(), cache.size());
  }

 private:
  void describe(const TensorState& tensor, tare::Calibration::Input& input) const {
    if (!tare::shape_tensor_behind(input.name).empty()) return;
    const IOptimizationProfile* profile = config_.getCalibrationProfile();
    const Dims usual = profile != nullptr
                           ? profile->getDimensions(tensor.name.c_str(), OptProfileSelector::kOPT)
                           : kUnset;
    if (network_.implicit_batch) {
      input.dims[0] = 1;
    } else if (usual.nbDims >= 0) {
      input.dims = to_tare(usual);
    }
    input.type = to_tare(tensor.getType());
    input.bytes.resize(element_count(input.dims) * size_of(input.type));
  }

  bool fetch(const Samples& batch) {
    std::vector<const char*> names;
    for (const TensorState* input : network_.inputs) names.push_back(input->name.c_str());
    std::vector<void*> addresses(names.size());
    if (!calibrator_.getBatch(addresses.data(), names.data(), static_cast<int32_t>(names.size())))
      return false;
    count_ = network_.implicit_batch ? std::max(calibrator_.getBatchSize(), 1) : 1;
    given_ = 0;
    held_.resize(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      if (addresses[i] == nullptr) fail("the calibrator gave no memory for '{}'", names[i]);
      held_[i].resize(count_ * batch[i].bytes.size());
      copy_to_host(held_[i], addresses[i]);
    }
    return true;
  }

  void observe(const tare::Calibration::Input& input) {
    if (input.type != tare::DataType::kFloat32) return;
    float most = inputs_[input.name].high;
    for (const float value : std::span(reinterpret_cast<const float*>(input.bytes.data()),
                                       input.bytes.size() / sizeof(float))) {
      if (std::isfinite(value)) most = std::max(most, std::abs(value));
    }
    inputs_[input.name] = {-most, most};
  }

  const Definition& network_;
  const Config& config_;
  IInt8Calibrator& calibrator_;
  std::vector<std::vector<std::byte>> held_;
  size_t count_ = 0;
  size_t given_ = 0;
  tare::TensorRanges inputs_;
};

}  // namespace

tare::Calibration calibration_of(const Definition& network, const Config& config,
                                 std::optional<tare::Error>& refusal) {
  tare::Calibration calibration;
  const auto take_range = [&](const TensorState* tensor) {
    if (tensor->range)
      calibration.ranges[tensor->name] = {-tensor->magnitude(), tensor->magnitude()};
  };
  std::for_each(network.inputs.begin(), network.inputs.end(), take_range);
  for (const LayerState& layer : network.layers)
    std::for_each(layer.outputs.begin(), layer.outputs.end(), take_range);

  IInt8Calibrator* calibrator = config.getInt8Calibrator();
  if (calibrator == nullptr) return calibration;
  if (std::optional<tare::TensorRanges> cached = cached_ranges(*calibrator, network.logger)) {
    calibration.ranges.merge(*cached);
    return calibration;
  }
  calibration.method = entry(kMethods, calibrator->getAlgorithm());
  if (calibration.method == Method::kPercentile)
    log(network.logger, Severity::kWARNING,
        "a legacy calibrator clips at tare's own percentile, not at its quantile and cutoff");
  const auto batches = std::make_shared<Batches>(network, config);
  calibration.next_batch = [batches, &refusal](Samples& batch) {
    bool has_more = false;
    refusal = failure_of([&] { has_more = batches->next(batch); });
    return has_more;
  };
  calibration.on_result = [batches, &network, &refusal](const tare::CalibrationResult& result) {
    if (!refusal) refusal = failure_of([&] { batches->write_cache(result); });
    log(network.logger, Severity::kINFO,
        fmt::format(
            "calibrated on {} batches: {} of {} tensors are int8, and the outputs' error is {:.2g}",
            result.batches, result.ranges.size(), result.tensors.size(), result.error));
  };
  return calibration;
}

}  // namespace nvinfer1::detail
