// A custom layer's step in one context, on either device.
#pragma once

#include "engine/executor.h"

namespace tare {

// Fails unless `layers` can make every custom layer of the program.
void check_custom_layers(const Program& program, const CustomLayers& layers);

// Nothing here allocates once it is made.
class CustomStep {
 public:
  CustomStep(const Program& program, const Step& step, const CustomLayers& layers);

  // `weights` is where the resident weights start.
  void run(const RunFrame& frame, const std::byte* weights, Stream stream);

 private:
  const Program& program_;
  const Step& step_;
  std::unique_ptr<CustomLayer> layer_;
  std::vector<Dims> dims_;                    // by view, scratch aside
  std::vector<CustomLayer::Tensor> tensors_;  // likewise
  size_t inputs_ = 0;
};

}  // namespace tare
