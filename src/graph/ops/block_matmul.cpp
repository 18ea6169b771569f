#include "graph/ops/block_matmul.h"

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape BlockMatMul::signature() const { return {block}; }

std::vector<TensorType> BlockMatMul::infer(std::span<const TensorType> inputs,
                                           Requirements& require) const {
  expect_inputs(inputs, 3, 4);
  for (const TensorType& input : inputs) expect_rank(input, 2, "each part of a blocked product");
  expect_float(inputs[0], "the left side of a matrix product");
  expect_float(inputs[2], "the scales of blocks");
  const auto& [type, w] = inputs[1];
  ensure(block > 0 && (type == DataType::kInt4 || type == DataType::kInt8),
         "blocks hold int4 or int8");
  require.equal(inputs[0].shape[1], w[0], "the left side's columns and the right side's rows");
  for (const TensorType& part : inputs.subspan(2)) {
    ensure(part.shape == Shape{ceil_div(w[0], block), w[1]}, "each block has a scale and a zero");
  }
  return {{inputs[0].type, {inputs[0].shape[0], w[1]}}};
}

void BlockMatMul::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                            SymbolValues /*symbols*/) const {
  const Array zeros = inputs.size() == 4 ? inputs[3].converted(DataType::kFloat32)
                                         : Array(DataType::kFloat32, inputs[2].dims());
  const int64_t depth = inputs[1].dims()[0];
  const int64_t columns = inputs[1].dims()[1];
  for (int64_t m = 0; m < outputs[0].dims()[0]; ++m) {
    std::vector<double> sums(columns);
    for (int64_t k = 0; k < depth; ++k) {
      const double factor = inputs[0].as<float>()[m * depth + k];
      const int64_t* w = inputs[1].as<int64_t>().data() + k * columns;
      const float* scale = inputs[2].as<float>().data() + k / block * columns;
      const float* zero = zeros.as<float>().data() + k / block * columns;
      for (int64_t n = 0; n < columns; ++n) {
        sums[n] += factor * (static_cast<double>(w[n]) - zero[n]) * scale[n];
      }
    }
    store_sums(sums, outputs[0], m * columns);
  }
}

std::optional<Tile> BlockMatMul::tile(std::span<const Shape> inputs, const Shape& /*output*/,
                                      const Box& window) const {
  std::vector<Box> boxes = {{window[0], {0, inputs[0][1]}}};
  for (const Shape& part : inputs.subspan(1)) boxes.push_back({{0, part[0]}, window[1]});
  return Tile{shared_from_this(), boxes};
}

double BlockMatMul::flops(std::span<const Shape> inputs, const Shape& output) const {
  return 2 * usual(element_count(output)) * usual(inputs[0].back());
}

}  // namespace tare::ops
