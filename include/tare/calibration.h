// Where an int8 or fp8 build gets its scales: from sample inputs, or as ranges. See
// docs/precision.md.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tare/types.h"

namespace tare {

// The values that a tensor's eight bits are to cover. TensorRT's dynamic range is {-max, max}.
struct TensorRange {
  float low = 0;
  float high = 0;
  // If not empty, each channel is divided by its factor first, and the weights make up for that.
  std::vector<float> factors = {};
};
// By the names of the model's tensors. A layer whose input has none stays in floats.
using TensorRanges = std::map<std::string, TensorRange>;

struct CalibrationResult {
  struct Tensor {
    std::string name;
    double harm = 0;    // the relative error of the outputs when it alone is quantised
    bool kept = false;  // in floats, with the layers that read it
  };
  TensorRanges ranges;          // given as Calibration::ranges, they build the same engine again
  std::vector<Tensor> tensors;  // the most harmful first
  int64_t batches = 0;
  double error = 0;  // relative, of the outputs, on the first few batches
};

struct Calibration {
  // The first also evens out channels. With the others, a calibration cache holds the whole result.
  enum class Method : uint8_t { kLeastError, kMinMax, kPercentile, kEntropy };
  Method method = Method::kLeastError;

  // These hold whatever the samples show.
  TensorRanges ranges = {};

  // Samples: a folder of pictures or tensor files, or a .npy or .npz of tensors stacked on axis 0.
  std::string path = {};
  // A picture becomes (pixel * scale - mean) / deviation, stretched to the input.
  struct Pictures {
    float scale = 1.0F / 255;
    std::array<float, 3> mean = {0, 0, 0};
    std::array<float, 3> deviation = {1, 1, 1};
    bool bgr = false;
  } pictures = {};

  // Or samples from the caller. A batch has each of the network's inputs, in their order, with the
  // network's own types and at the usual shapes. Fill `bytes`, having resized it if you change
  // `dims`, and return true; false when there are no more. Each batch is asked for once.
  struct Input {
    std::string name;
    DataType type = DataType::kFloat32;
    Dims dims;
    std::vector<std::byte> bytes;  // dense and row-major
  };
  std::function<bool(std::vector<Input>& batch)> next_batch = {};

  // The most harmful tensors stay in floats, until the outputs' relative error is under this.
  double tolerance = 0.03;

  // `total` is 0 where it is not known.
  std::function<void(std::string_view stage, size_t done, size_t total)> on_progress = {};
  std::function<void(const CalibrationResult&)> on_result = {};  // once, if there were samples
};

// The text of a TensorRT calibration cache.
struct CalibrationCache {
  std::string algorithm = "EntropyCalibration2";  // the header's last word
  TensorRanges ranges = {};
};
TARE_API Result<CalibrationCache> read_calibration_cache(std::string_view text);
// Fails on ranges with factors, which the format cannot hold.
TARE_API Result<std::string> write_calibration_cache(const CalibrationCache& cache);

}  // namespace tare
