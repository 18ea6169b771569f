// Random numbers, as a hash of a seed, each element's position and any loop's turn. They need no
// state, so they are the same in every run and on every device.
#include <bit>
#include <numbers>

#include "graph/ops/scan.h"
#include "import/operators/families.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

constexpr int kDigits = 24;  // of a float32

// Layers with no seed of their own differ by their names.
uint64_t seed_of(const Layer& layer) {
  if (layer.has("seed")) return std::bit_cast<uint32_t>(layer.real("seed", 0));
  uint64_t seed = 0;
  for (const char c : layer.composer.layer) seed = seed * 1'000'003 + static_cast<uint8_t>(c);
  return seed;
}

// 64 bits for each element, by SplitMix64.
Expr random_bits(const Layer& layer, const Shape& shape) {
  const auto bits = [](uint64_t value) { return static_cast<int64_t>(value); };
  const auto folded = [](const Expr& x, int by) {
    return apply(Fn::kXor, x, apply(Fn::kShiftRight, x, by) & ((int64_t{1} << (64 - by)) - 1));
  };
  Expr x = layer.composer.iota(element_count(shape)) * bits(0x9E3779B97F4A7C15) +
           bits((seed_of(layer) + 1) * 0xD1B54A32D192ED03);
  for (const Dim& turn : layer.composer.turns) x = (x + turn) * bits(0xD6E8FEB86659FD93);
  x = folded(x, 30) * bits(0xBF58476D1CE4E5B9);
  return folded(folded(x, 27) * bits(0x94D049BB133111EB), 31);
}

// From 0 up to 1. Those of different `draw`, 0 or 1, are independent.
Expr unit_from(const Expr& bits, int draw) {
  const Expr digits = apply(Fn::kShiftRight, bits, kDigits * draw) & ((1 << kDigits) - 1);
  return cast(digits, DataType::kFloat32) / (1 << kDigits);
}

Expr unit(const Layer& layer, const Shape& shape) {
  return reshape(unit_from(random_bits(layer, shape), 0), shape);
}

DataType drawn_type(const Layer& layer, DataType fallback) {
  return layer.has("dtype") ? from_onnx_type(layer.integer("dtype")) : fallback;
}

Expr uniform(const Layer& layer, const Shape& shape) {
  const double low = layer.real("low", 0);
  return unit(layer, shape) * (layer.real("high", 1) - low) + low;
}

// By Box and Muller's transform.
Expr normal(const Layer& layer, const Shape& shape) {
  const Expr bits = random_bits(layer, shape);
  const Expr x = sqrt(log(1 - unit_from(bits, 0)) * -2) *
                 apply(Fn::kCos, unit_from(bits, 1) * (2 * std::numbers::pi));
  return reshape(x * layer.real("scale", 1) + layer.real("mean", 0), shape);
}

template <Expr (*kDraw)(const Layer&, const Shape&)>
Outputs drawn(const Layer& layer) {
  const bool like = layer.type.ends_with("Like");
  const Shape shape = like ? layer[0].shape() : to_shape(layer.attribute("shape").integers);
  return cast(kDraw(layer, shape), drawn_type(layer, like ? layer[0].type() : DataType::kFloat32));
}

Outputs bernoulli(const Layer& layer) {
  return cast(unit(layer, layer[0].shape()) < layer[0], drawn_type(layer, layer[0].type()));
}

// A draw's class is the number of running sums of probabilities that it is not below.
Outputs multinomial(const Layer& layer) {
  const Expr& logits = layer[0];
  const Expr sums = unsqueeze(emit<ops::Scan>({.axis = 1}, {softmax(widened(logits), 1)}), 1);
  const Expr draws = unit(layer, {logits[0], layer.positive("sample_size", 1), 1}) *
                     slice(sums, 2, logits[1] - 1, 1);
  const Expr classes = reduce(Reduction::kSum, cast(sums <= draws, DataType::kInt64), {2});
  return cast(squeeze(classes, {2}), drawn_type(layer, DataType::kInt32));
}

}  // namespace

Family random_family() {
  return {"Random numbers",
          {
              {"Bernoulli", 1, "dtype seed", bernoulli},
              {"Multinomial", 1, "dtype sample_size seed", multinomial},
              {"RandomNormal", 0, "dtype mean scale seed shape", drawn<normal>},
              {"RandomNormalLike", 1, "dtype mean scale seed", drawn<normal>},
              {"RandomUniform", 0, "dtype high low seed shape", drawn<uniform>},
              {"RandomUniformLike", 1, "dtype high low seed", drawn<uniform>},
          }};
}

}  // namespace tare::lower
