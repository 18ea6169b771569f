// Attention and its position encoding.
#include "graph/ops/attention.h"

#include <cmath>

#include "import/operators/families.h"

namespace tare::lower {
namespace {

// [batch, length, heads * depth] as [batch, heads, length, depth].
Expr by_head(const Layer& layer, const Expr& x, std::string_view attribute) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("its inputs need 3 or 4 axes, not {}", text(x.shape()));
  const int64_t heads = layer.positive(attribute);
  return move_axis(split_axis(x, 2, {heads, floor_div(x[2], heads)}), 2, 1);
}

Expr like_input(const Layer& layer, const Expr& y) {
  return layer[0].rank() == 4 ? y : merge_axes(move_axis(y, 1, 2), 2, 4);
}

// Query heads that share a key head follow each other.
Expr shared_by(const Expr& x, const Dim& heads) {
  if (x[1] == heads) return x;
  return merge_axes(slice(unsqueeze(x, 2), 2, 0, floor_div(heads, x[1]), 0), 1, 3);
}

// What is added to the scores; empty if that is nothing.
Expr score_bias(const Layer& layer, const Dim& queries, const Dim& keys) {
  Composer& composer = layer.composer;
  Expr bias = layer.optional(3);
  if (bias && !is_float(bias.type())) {
    const bool logical = bias.type() == DataType::kBool;
    bias = logical ? select(bias, 0.0, -HUGE_VAL) : cast(bias, DataType::kFloat32);
  }
  if (bias && bias.rank() > 0 && bias[-1] != 1 && bias[-1].at_max() < keys.at_max()) {
    bias = pad(bias, -1, 0, keys - bias[-1], -HUGE_VAL);
  }
  const auto keep = [&](const Expr& allowed) {
    bias = select(allowed, bias ? bias : 0.0, -HUGE_VAL);
  };
  if (layer.flag("is_causal")) {
    const Dim past = layer.optional(4) ? layer[4][2] : 0;
    keep(composer.iota(keys) <= composer.iota(queries, 1) + past);
  }
  if (layer.optional(6)) keep(composer.iota(keys) < along(layer[6], 0, 4));
  return bias ? with_rank(bias, 4) : bias;
}

Outputs attention(const Layer& layer) {
  const Expr q = by_head(layer, layer[0], "q_num_heads");
  const auto cached = [&](int input) {
    const Expr now = by_head(layer, layer[input], "kv_num_heads");
    return layer.optional(3 + input) ? concat({layer[3 + input], now}, 2) : now;
  };
  const Expr keys = cached(1);
  const Expr values = cached(2);
  const Expr k = shared_by(keys, q[1]);
  const Expr v = shared_by(values, q[1]);
  const Expr bias = score_bias(layer, q[2], k[2]);
  const float scale = layer.real("scale", 1 / std::sqrt(static_cast<float>(q[3].constant())));
  const float cap = layer.real("softcap", 0);
  if (cap <= 0 && !layer.wants(3)) {
    const Expr y = emit<ops::Attention>({scale}, bias ? Exprs{q, k, v, bias} : Exprs{q, k, v});
    return {like_input(layer, y), keys, values};
  }

  // The scores after each stage, as qk_matmul_output_mode numbers them.
  Exprs stages = {matmul(cast(q, DataType::kFloat32), transpose_last(k)) * scale};
  stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
  stages.push_back(bias ? stages[1] + bias : stages[1]);
  stages.push_back(softmax(stages[2], 3));
  const int64_t shown = layer.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode cannot be {}", shown);
  const Expr y = cast(matmul(stages[3], v), q.type());
  return {like_input(layer, y), keys, values, cast(stages[shown], q.type())};
}

Outputs rotary_embedding(const Layer& layer) {
  const Expr x = by_head(layer, layer[0], "num_heads");
  const int64_t asked = layer.integer("rotary_embedding_dim", 0);
  const Dim half = floor_div(asked == 0 ? x[3] : Dim(asked), 2);
  const auto table = [&](int input) {
    const Expr rows = layer.optional(3) ? gather(layer[input], layer[3], 0) : layer[input];
    return unsqueeze(slice(rows, -1, 0, half), 1);
  };
  const Expr cos = table(1);
  const Expr sin = table(2);
  const bool pairs = layer.flag("interleaved");
  const Expr a = slice(x, 3, 0, half, pairs ? 2 : 1);
  const Expr b = slice(x, 3, pairs ? 1 : half, half, pairs ? 2 : 1);
  const Expr turned = stack({cos * a - sin * b, sin * a + cos * b}, pairs ? 4 : 3);
  Exprs parts = {merge_axes(turned, 3, 5)};
  if (2 * half != x[3]) parts.push_back(slice(x, 3, 2 * half, x[3] - 2 * half));
  return like_input(layer, concat(parts, 3));
}

}  // namespace

Family attention_family() {
  return {
      "Attention",
      {
          {"Attention", 7,
           "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap "
           "softmax_precision",
           attention},
          {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
      }};
}

}  // namespace tare::lower
