// From part of a frame to a network's input, in one pass.
#pragma once

#include <memory>

#include "io/pictures/frame.h"
#include "vision/config/infer_config.h"
#include "vision/preprocess/sampling.h"

namespace tare::vision {

// Each value is scale * (pixel - offset - mean), where a pixel of the padding is `padding`.
struct InputFormat {
  int width = 0;
  int height = 0;
  InferConfig::Colours colours = InferConfig::Colours::kRgb;
  bool channels_last = false;
  Sampling sampling = Sampling::kNearest;
  float scale = 1;
  std::array<float, 3> offsets = {};
  std::vector<uint8_t> mean = {};  // laid out as the input is; or empty
  float padding = 0;

  static InputFormat of(const InferConfig& config, int width, int height);
  int channels() const { return colours == InferConfig::Colours::kGrey ? 1 : 3; }
  int64_t count() const { return int64_t{width} * height * channels(); }
  int pixel_step() const { return channels_last ? channels() : 1; }
  int channel_step() const { return channels_last ? 1 : width * height; }
  ColourMatrix matrix_from(const Frame& frame) const;
};

// As nvinfer does it. The box must be within its frame, and not empty.
Placement place(const Rect& box, const Rect& frame, const InputFormat& format, bool keep_aspect,
                bool centred);

class Scaler {
 public:
  virtual ~Scaler() = default;
  // `input` is one picture's part of the tensor, on the scaler's device.
  virtual void scale(const Frame& frame, const Placement& placement, float* input) = 0;
  virtual void wait() {}  // until all that scale() was given is written
};

std::unique_ptr<Scaler> make_cpu_scaler(InputFormat format);

// A frame passes through this much of the device's memory, in bands if it is larger.
constexpr int64_t kStagingBytes = 2 * kMiB;
// `kernel` is scale.cu, compiled. An engine must have opened the device.
std::unique_ptr<Scaler> make_gpu_scaler(InputFormat format, const std::string& kernel, int device);

}  // namespace tare::vision
