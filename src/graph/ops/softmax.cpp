#include "graph/ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Softmax::signature() const { return {axis, log}; }

std::vector<TensorType> Softmax::infer(std::span<const TensorType> inputs,
                                       Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_float(inputs[0], "the input of a softmax");
  expect_axis(axis, inputs[0].rank());
  return {inputs[0]};
}

void Softmax::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                        SymbolValues /*symbols*/) const {
  const Groups groups(inputs[0].dims(), {&axis, 1});
  for (const int64_t start : groups.starts) {
    const float* x = inputs[0].as<float>().data() + start;
    float* y = outputs[0].as<float>().data() + start;
    double top = -std::numeric_limits<double>::infinity();
    for (const int64_t i : groups.members) top = std::max<double>(top, x[i]);
    double sum = 0;
    for (const int64_t i : groups.members) sum += std::exp(x[i] - top);
    for (const int64_t i : groups.members) {
      y[i] = static_cast<float>(log ? x[i] - top - std::log(sum) : std::exp(x[i] - top) / sum);
    }
  }
}

std::optional<Tile> Softmax::tile(std::span<const Shape> inputs, const Shape& output,
                                  const Box& window) const {
  return tile_across(*this, {&axis, 1}, inputs[0], output, window);
}

}  // namespace tare::ops
