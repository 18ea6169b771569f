// Attention and its position encoding.
#include "import/operators/attention.h"

#include <array>
#include <cmath>

#include "graph/ops/attention.h"
#include "import/flow/control.h"
#include "import/operators/checks.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

// [batch, length, heads * depth] as [batch, heads, length, depth].
Expr by_head(const Layer& layer, const Expr& x, std::string_view attribute) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("its inputs need 3 or 4 axes, not {}", text(x.shape()));
  return split_heads(x, layer.positive(attribute));
}

Expr like_input(const Layer& layer, const Expr& y) {
  return layer[0].rank() == 4 ? y : merge_heads(y);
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
  const Expr valid = layer.optional(6) ? along(checked_count(layer[6], keys), 0, 4) : Expr();
  if (layer.flag("is_causal")) {
    // With a cache that is kept outside, the last query is at the last valid key.
    const Expr past = valid ? valid - queries : Expr(layer.optional(4) ? layer[4][2] : Dim(0));
    bias = only_where(composer.iota(keys) <= composer.iota(queries, 1) + past, bias);
  }
  return valid ? only_where(composer.iota(keys) < valid, bias) : bias;
}

Outputs attention(const Layer& layer) {
  const Expr q = by_head(layer, layer[0], "q_num_heads");
  const auto cached = [&](int input) {
    const Expr now = by_head(layer, layer[input], "kv_num_heads");
    return layer.optional(3 + input) ? concat({layer[3 + input], now}, 2) : now;
  };
  const Expr k = cached(1);
  const Expr v = cached(2);
  const int64_t shown = layer.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode cannot be {}", shown);
  Exprs stages;
  const Expr y = attend(
      {q, k, v, score_bias(layer, q[2], k[2]), layer.real("scale", 0), layer.real("softcap", 0)},
      layer.wants(3) ? &stages : nullptr);
  return {like_input(layer, y), k, v, layer.wants(3) ? cast(stages[shown], q.type()) : Expr()};
}

Outputs flex_attention(const Layer& layer) {
  return attend({.q = layer[0], .k = layer[1], .v = layer[2], .scale = layer.real("scale", 0)});
}

// Attention whose past is one matrix for each head, which every token decays, corrects and adds to.
Outputs linear_attention(const Layer& layer) {
  const int rule = layer.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule < 2;
  const bool corrects = rule % 2 == 0;
  const int64_t heads = layer.positive("kv_num_heads");
  // [batch, token, head, depth], where a decay's depth and a rate's heads may be 1.
  const auto of_heads = [&](int input, const Dim& count) {
    const Expr x = widened(split_axis(layer[input], 2, {count, floor_div(layer[input][2], count)}));
    x.id();
    return x;
  };
  const Expr q = of_heads(0, layer.positive("q_num_heads"));
  const Expr k = of_heads(1, heads);
  const Expr v = of_heads(2, heads);
  const Expr decay = decays ? of_heads(4, heads) : Expr();
  const Expr rate = corrects ? of_heads(5, layer[5][2]) : Expr();
  const Expr past = layer.optional(3)
                        ? widened(layer[3])
                        : filled(layer.composer, 0, k.type(), {k[0], heads, k[3], v[3]});
  past.id();
  const Exprs all =
      loop(layer.composer, {k[1]}, {.carried = {past}}, [&](const Dim& turn, const Exprs& carried) {
        const auto now = [&](const Expr& x) { return move_axis(slice(x, 1, turn, 1), 1, 2); };
        Expr state = decays ? carried[0] * exp(transpose_last(now(decay))) : carried[0];
        const Expr value = corrects ? now(rate) * (now(v) - matmul(now(k), state)) : now(v);
        state = state + transpose_last(now(k)) * value;
        const Expr queries = reshape(now(q), {q[0], heads, floor_div(q[2], heads), q[3]});
        return Turn{.carried = {state}, .rows = {merge_axes(matmul(queries, state), 1, 4)}};
      });
  const double scale =
      layer.real("scale", 0) != 0 ? layer.real("scale", 0) : 1 / std::sqrt(q[3].constant());
  return {cast(move_axis(all[1], 0, 1) * scale, layer[0].type()),
          cast(all[0], layer[layer.optional(3) ? 3 : 0].type())};
}

Outputs rotary_embedding(const Layer& layer) {
  const Expr x = by_head(layer, layer[0], "num_heads");
  const int64_t asked = layer.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(asked == 0 ? x[3] : Dim(asked), 2);
  const auto table = [&](int input) {
    return layer.optional(3) ? rows_at(layer[input], layer[3], pairs)
                             : slice(layer[input], -1, 0, pairs);
  };
  return like_input(layer, rotated(x, table(1), table(2), layer.flag("interleaved")));
}

}  // namespace

Expr split_heads(const Expr& x, const Dim& heads) {
  if (x.rank() != 3) fail("a tensor of {} is not batch x length x width", text(x.shape()));
  return move_axis(split_axis(x, 2, {heads, floor_div(x[2], heads)}), 2, 1);
}

Expr merge_heads(const Expr& x) { return merge_axes(move_axis(x, 1, 2), 2, 4); }

Expr only_where(const Expr& allowed, const Expr& bias) {
  return select(allowed, bias ? bias : 0.0, -HUGE_VAL);
}

Expr attend(const AttentionInputs& how, Exprs* stages) {
  const Expr& q = how.q;
  const Expr k = shared_by(how.k, q[1]);
  const Expr v = shared_by(how.v, q[1]);
  const Expr bias = how.bias ? with_rank(how.bias, 4) : how.bias;
  const double scale = how.scale != 0 ? how.scale : 1 / std::sqrt(q[3].constant());
  if (how.cap <= 0 && !how.sink && stages == nullptr && q.type() != DataType::kFloat64) {
    return emit<ops::Attention>({static_cast<float>(scale)},
                                bias ? Exprs{q, k, v, bias} : Exprs{q, k, v});
  }
  const Expr scaled = matmul(widened(q), transpose_last(k)) * scale;
  const Expr capped = how.cap > 0 ? tanh(scaled / how.cap) * how.cap : scaled;
  const Expr biased = bias ? capped + bias : capped;
  Expr weights;
  if (how.sink) {
    const Expr sink = expand(along(widened(how.sink), 1, 4), {q[0], q[1], q[2], 1});
    weights = slice(softmax(concat({biased, sink}, 3), 3), 3, 0, k[2]);
  } else {
    weights = softmax(biased, 3);
    if (bias) weights = select(equal(reduce(Reduction::kMax, bias, {3}), -HUGE_VAL), 0, weights);
  }
  if (stages != nullptr) *stages = {scaled, capped, biased, weights};
  return cast(matmul(weights, v), q.type());
}

Expr rows_at(const Expr& table, const Expr& positions, const Dim& pairs) {
  return gather(slice(table, -1, 0, pairs), without_wrapping(positions, table[0]), 0,
                Indices::kChecked);
}

Expr rotated(const Expr& x, const Expr& cos, const Expr& sin, bool interleaved) {
  const Dim& pairs = cos[-1];
  // With each pair along an axis of its own, an element's partner is a view, and all is one
  // formula.
  const int axis = interleaved ? 4 : 3;
  const Expr own =
      split_axis(slice(x, 3, 0, 2 * pairs), 3, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const auto spread = [&](const Expr& table) { return unsqueeze(unsqueeze(table, 1), axis); };
  const Expr signs = along(x.composer().reals({2}, std::array{-1.0F, 1.0F}), axis, 5);
  const Expr turned = spread(cos) * own + spread(sin) * signs * reverse(own, axis);
  Exprs parts = {merge_axes(cast(turned, x.type()), 3, 5)};
  if (2 * pairs != x[3]) parts.push_back(slice(x, 3, 2 * pairs, x[3] - 2 * pairs));
  return cast(concat(parts, 3), x.type());
}

Family attention_family() {
  return {
      "Attention",
      {
          {"Attention", 7,
           "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap "
           "softmax_precision",
           attention},
          {"LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule",
           linear_attention},
          {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
          {"ai.onnx.preview.FlexAttention", 3, "scale softmax_precision", flex_attention,
           "without `score_mod` or `prob_mod`"},
      }};
}

}  // namespace tare::lower
