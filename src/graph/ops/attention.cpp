#include "graph/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// Turns scores into weights that sum to 1, or into zeros if every one is masked.
void soften(std::vector<double>& scores) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  double top = kMasked;
  for (const double score : scores) top = std::max(top, score);
  if (top == kMasked) return std::fill(scores.begin(), scores.end(), 0);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - top);
  for (double& score : scores) score /= sum;
}

bool repeats(const Dim& period, const Dim& batch) {
  return period != batch && period.is_constant() && period.constant() > 1 && batch % period == 0;
}

Dims broadcast_strides(const Dims& dims) {
  Dims strides = strides_of(dims);
  for (size_t i = 0; i < dims.size(); ++i) strides[i] *= static_cast<int64_t>(dims[i] != 1);
  return strides;
}

}  // namespace

int64_t Attention::group(const Shape& q, const Shape& k) {
  const bool known = q[1].is_constant() && k[1].is_constant() && k[1].constant() > 0;
  return known ? std::max<int64_t>(q[1].constant() / k[1].constant(), 1) : 1;
}

Shape Attention::signature() const { return {bits_of(scale)}; }

std::vector<TensorType> Attention::infer(std::span<const TensorType> inputs,
                                         Requirements& require) const {
  expect_inputs(inputs, 3, 4);
  for (const TensorType& input : inputs) {
    expect_float(input, "an input of attention");
    expect_rank(input, 4, "an input of attention");
  }
  const Shape& q = inputs[0].shape;
  const Shape& k = inputs[1].shape;
  const Shape& v = inputs[2].shape;
  require.equal(q[0], k[0], "the queries' and keys' batches");
  require.equal(q[0], v[0], "the queries' and values' batches");
  require.equal(q[1], k[1] * group(q, k), "the queries' heads and a multiple of the keys'");
  require.equal(k[1], v[1], "the keys' and values' heads");
  require.equal(q[3], k[3], "the queries' and keys' widths");
  require.equal(k[2], v[2], "the numbers of keys and values");
  for (int axis = 0; axis < 4 && inputs.size() == 4; ++axis) {
    const Dim& extent = inputs[3].shape[axis];
    if (extent == 1 || (axis == 0 && repeats(extent, q[0]))) continue;
    require.equal(extent, axis < 3 ? q[axis] : k[2], "the mask's and the scores' extents");
  }
  return {{inputs[0].type, {q[0], q[1], q[2], v[3]}}};
}

void Attention::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                          SymbolValues /*symbols*/) const {
  const Dims& dims = outputs[0].dims();
  const int64_t keys = inputs[1].dims()[2];
  const int64_t depth = inputs[1].dims()[3];
  const Array mask = inputs.size() == 4 ? inputs[3] : Array(DataType::kFloat32, {1, 1, 1, 1});
  const Dims mask_strides = broadcast_strides(mask.dims());
  std::vector<double> scores(keys);
  for_each_index({dims[0], dims[1], dims[2]}, [&](Dims at, int64_t row) {
    at[0] %= mask.dims()[0];
    const int64_t head = row / dims[2] / (dims[1] / inputs[1].dims()[1]);
    const float* q = inputs[0].as<float>().data() + row * depth;
    for (int64_t s = 0; s < keys; ++s) {
      const float* k = inputs[1].as<float>().data() + (head * keys + s) * depth;
      // Summed as floats, as models do it: a mask of -3e38 swallows the score.
      scores[s] = static_cast<float>(scale * std::inner_product(q, q + depth, k, 0.0)) +
                  mask.as<float>()[dot(at, mask_strides) + s * mask_strides[3]];
    }
    soften(scores);
    const float* v = inputs[2].as<float>().data() + head * keys * dims[3];
    for (int64_t e = 0; e < dims[3]; ++e) {
      double sum = 0;
      for (int64_t s = 0; s < keys; ++s) sum += scores[s] * v[s * dims[3] + e];
      outputs[0].as<float>()[row * dims[3] + e] = static_cast<float>(sum);
    }
  });
}

std::optional<Tile> Attention::tile(std::span<const Shape> inputs, const Shape& /*output*/,
                                    const Box& window) const {
  const Range keys = {0, inputs[1][2]};
  const Range depth = {0, inputs[1][3]};
  const int64_t shared = group(inputs[0], inputs[1]);
  if (window[1].begin % shared != 0 || window[1].end % shared != 0) return std::nullopt;
  const Range heads = {floor_div(window[1].begin, shared), floor_div(window[1].end, shared)};
  Tile tile{shared_from_this(),
            {{window[0], window[1], window[2], depth},
             {window[0], heads, keys, depth},
             {window[0], heads, keys, window[3]}}};
  if (inputs.size() < 4) return tile;
  tile.inputs.push_back(broadcast_window(inputs[3], window, 3));
  if (const Dim& period = inputs[3][0]; repeats(period, inputs[0][0])) {
    if (window[0].begin % period != 0 || window[0].end % period != 0) return std::nullopt;
    tile.inputs.back()[0] = {0, period};
  }
  return tile;
}

double Attention::flops(std::span<const Shape> inputs, const Shape& output) const {
  return 2 * usual(inputs[1][2]) * usual(element_count(inputs[0]) + element_count(output));
}

}  // namespace tare::ops
