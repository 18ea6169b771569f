#include "graph/ops/normalize.h"

#include <cmath>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Normalize::signature() const { return joined({bits_of(epsilon), centred}, axes); }

std::vector<TensorType> Normalize::infer(std::span<const TensorType> inputs,
                                         Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_float(inputs[0], "the input of a normalisation");
  expect_axes(axes, inputs[0].rank());
  return {inputs[0]};
}

void Normalize::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                          SymbolValues /*symbols*/) const {
  const Groups groups(inputs[0].dims(), axes);
  const auto count = static_cast<double>(groups.members.size());
  for (const int64_t start : groups.starts) {
    const float* x = inputs[0].as<float>().data() + start;
    float* y = outputs[0].as<float>().data() + start;
    double mean = 0;
    for (const int64_t i : groups.members) mean += x[i];
    mean = centred ? mean / count : 0;
    double squares = 0;
    for (const int64_t i : groups.members) squares += (x[i] - mean) * (x[i] - mean);
    const double deviation = std::sqrt(squares / count + epsilon);
    for (const int64_t i : groups.members) y[i] = static_cast<float>((x[i] - mean) / deviation);
  }
}

std::optional<Tile> Normalize::tile(std::span<const Shape> inputs, const Shape& output,
                                    const Box& window) const {
  return tile_across(*this, axes, inputs[0], output, window);
}

}  // namespace tare::ops
