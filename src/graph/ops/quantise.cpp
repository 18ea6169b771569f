#include "graph/ops/quantise.h"

#include <cmath>

#include "base/formula.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Quantise::signature() const { return {number_of(type), bits_of(step), zero}; }

std::vector<TensorType> Quantise::infer(std::span<const TensorType> inputs,
                                        Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_float(inputs[0], "what is quantised");
  return {{type, inputs[0].shape}};
}

void Quantise::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                         SymbolValues /*symbols*/) const {
  for (int64_t i = 0; i < outputs[0].count(); ++i) {
    const float steps = inputs[0].as<float>()[i] / step;
    if (is_float(type)) {
      outputs[0].as<float>()[i] = rounded_to(type, steps);
    } else {
      outputs[0].as<int64_t>()[i] =
          quantised_to(type, std::nearbyint(steps) + static_cast<float>(zero));
    }
  }
}

std::optional<Tile> Quantise::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                   const Box& window) const {
  return Tile{shared_from_this(), {window}};
}

Shape Dequantise::signature() const { return {number_of(type), bits_of(step), zero}; }

std::vector<TensorType> Dequantise::infer(std::span<const TensorType> inputs,
                                          Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  ensure(inputs[0].type == type, "a scale has its tensor's type");
  return {{DataType::kFloat32, inputs[0].shape}};
}

void Dequantise::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                           SymbolValues /*symbols*/) const {
  const Array stored = inputs[0].converted(DataType::kFloat32);
  for (int64_t i = 0; i < stored.count(); ++i) {
    outputs[0].as<float>()[i] = (stored.as<float>()[i] - static_cast<float>(zero)) * step;
  }
}

std::optional<Tile> Dequantise::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                     const Box& window) const {
  return Tile{shared_from_this(), {window}};
}

}  // namespace tare::ops
