#include "graph/ops/suppress.h"

#include <algorithm>
#include <cmath>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

float area_of(const float* box) { return std::abs(box[2] - box[0]) * std::abs(box[3] - box[1]); }

float intersection_over_union(const float* a, const float* b) {
  float common = 1;
  for (const int i : {0, 1}) {
    const float low = std::max(std::min(a[i], a[i + 2]), std::min(b[i], b[i + 2]));
    const float high = std::min(std::max(a[i], a[i + 2]), std::max(b[i], b[i + 2]));
    common *= std::max(high - low, 0.0F);
  }
  return common > 0 ? common / (area_of(a) + area_of(b) - common) : 0;
}

}  // namespace

Shape Suppress::signature() const { return {limit, bits_of(overlap), bits_of(threshold)}; }

std::vector<TensorType> Suppress::infer(std::span<const TensorType> inputs,
                                        Requirements& require) const {
  expect_inputs(inputs, 2, 2);
  for (const TensorType& input : inputs) {
    expect_float(input, "boxes and scores");
    expect_rank(input, 3, "boxes and scores");
  }
  const Shape& boxes = inputs[0].shape;
  const Shape& scores = inputs[1].shape;
  if (boxes[2] != 4) fail("a box has 4 numbers, not {}", boxes[2]);
  require.equal(boxes[0], scores[0], "the boxes' and scores' batches");
  require.equal(boxes[1], scores[2], "the numbers of boxes and scores");
  return {{DataType::kInt64, {scores[0], scores[1], limit}}};
}

void Suppress::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                         SymbolValues /*symbols*/) const {
  const Dims& dims = outputs[0].dims();
  const int64_t count = inputs[0].dims()[1];
  for_each_index({dims[0], dims[1]}, [&](const Dims& at, int64_t line) {
    const float* boxes = inputs[0].as<float>().data() + at[0] * count * 4;
    const float* scores = inputs[1].as<float>().data() + line * count;
    Dims left;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i] > threshold) left.push_back(i);
    }
    std::sort(left.begin(), left.end(), [&](int64_t a, int64_t b) {
      return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
    });
    for (int64_t& kept : outputs[0].as<int64_t>().subspan(line * dims[2], dims[2])) {
      kept = left.empty() ? -1 : left.front();
      std::erase_if(left, [&](int64_t i) {
        return i == kept || intersection_over_union(boxes + 4 * kept, boxes + 4 * i) > overlap;
      });
    }
  });
}

std::optional<Tile> Suppress::tile(std::span<const Shape> inputs, const Shape& output,
                                   const Box& window) const {
  if (!is_whole(window[2], output[2])) return std::nullopt;
  const Range boxes = {0, inputs[0][1]};
  return Tile{shared_from_this(), {{window[0], boxes, {0, 4}}, {window[0], window[1], boxes}}};
}

}  // namespace tare::ops
