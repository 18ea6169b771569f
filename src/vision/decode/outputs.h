// A network's outputs, as the decoders see them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tare/types.h"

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

}  // namespace tare::vision
