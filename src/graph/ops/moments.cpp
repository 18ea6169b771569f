#include "graph/ops/moments.h"

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Moments::signature() const { return joined({}, axes); }

std::vector<TensorType> Moments::infer(std::span<const TensorType> inputs,
                                       Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_float(inputs[0], "the input of moments");
  expect_axes(axes, inputs[0].rank());
  if (axes.empty()) fail("moments need an axis");
  Shape shape = inputs[0].shape;
  for (const int axis : axes) shape[axis] = axis == axes[0] ? 2 : 1;
  return {{DataType::kFloat32, shape}};
}

void Moments::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                        SymbolValues /*symbols*/) const {
  const Groups from(inputs[0].dims(), axes);
  const Groups to(outputs[0].dims(), axes);
  const auto count = static_cast<double>(from.members.size());
  for (size_t group = 0; group < to.starts.size() && count > 0; ++group) {
    const float* x = inputs[0].as<float>().data() + from.starts[group];
    float* y = outputs[0].as<float>().data() + to.starts[group];
    double mean = 0;
    for (const int64_t i : from.members) mean += x[i];
    mean /= count;
    double squares = 0;
    for (const int64_t i : from.members) squares += (x[i] - mean) * (x[i] - mean);
    y[0] = static_cast<float>(mean);
    y[to.members[1]] = static_cast<float>(squares / count);
  }
}

std::optional<Tile> Moments::tile(std::span<const Shape> inputs, const Shape& output,
                                  const Box& window) const {
  return tile_across(*this, axes, inputs[0], output, window);
}

}  // namespace tare::ops
