// A network's outputs, as the decoders see them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tare/engine.h"

namespace tare::vision {

// One picture's part of an output, without the axis of the batch.
struct Output {
  std::string name;
  DataType type = DataType::kFloat32;  // in the engine
  Dims dims;
  std::span<const float> values = {};
};

using Outputs = std::span<const Output>;

std::string shapes_of(Outputs outputs);                       // "'boxes' 1500x4, 'scores' 1500x80"
bool is_called(const Output& output, std::string_view word);  // anywhere in its name, in any case

int64_t bytes_of(const Output& output);

// One picture's part of each output as floats: where they are, or else in buffers made at the
// start.
class OutputReader {
 public:
  OutputReader(std::vector<Output> shapes, Device device);
  static int64_t buffer_bytes(Outputs shapes, Device device);

  // An extent may depend on the data, as after a model's own NonMaxSuppression.
  void follow_shapes(Context& context);
  Outputs shapes() const { return outputs_; }
  // Valid until the next call or run.
  Outputs read(Context& context, int64_t item);
  const Output& read(Context& context, int64_t item, size_t index);

 private:
  std::vector<Output> outputs_;
  Device device_;
  std::vector<std::vector<float>> floats_;
};

}  // namespace tare::vision
