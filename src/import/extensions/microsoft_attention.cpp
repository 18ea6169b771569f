// Attention as ONNX Runtime's optimisers and onnxruntime-genai write it.
#include "import/operators/attention.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

// Which keys a mask admits: by where each row ends, by where it ends and starts, or one by one.
Expr admitted(const Expr& mask, const Dim& batch, const Dim& keys) {
  if (mask.rank() == 2) return reshape(mask > 0, {mask[0], 1, 1, mask[1]});
  if (mask.rank() == 3) return unsqueeze(mask > 0, 1);
  const Expr key = mask.composer().iota(keys);
  if (mask.rank() == 1 && mask[0].at_max() == batch.at_max()) return key < along(mask, 0, 4);
  if (mask.rank() != 1 || mask[0].at_max() != 2 * batch.at_max()) {
    fail(ErrorCode::kUnsupported, "a mask of {} is not supported", text(mask.shape()));
  }
  return (key < along(slice(mask, 0, 0, batch), 0, 4)) &
         (key >= along(slice(mask, 0, batch, batch), 0, 4));
}

// Padding is not quite shut out, so that a row of nothing else still has weights.
Expr masked_attention(const Layer& layer, const Expr& q, const Expr& k, const Expr& v,
                      const Expr& mask, Expr bias) {
  Composer& composer = layer.composer;
  if (mask) {
    const Expr fill =
        select(admitted(mask, q[0], k[2]), 0.0, layer.real("mask_filter_value", -10000));
    bias = bias ? bias + fill : fill;
  }
  if (layer.flag("unidirectional")) {
    bias = only_where(composer.iota(k[2]) <= composer.iota(q[2], 1) + (k[2] - q[2]), bias);
  }
  return merge_heads(attend({q, k, v, bias, layer.real("scale", 0)}));
}

void expect_off(const Layer& layer, std::string_view flag) {
  if (layer.flag(flag)) fail(ErrorCode::kUnsupported, "'{}' is not supported", flag);
}

// With its own projections. Its cache is [key or value, batch, head, position, depth].
Outputs projected_attention(const Layer& layer) {
  expect_off(layer, "do_rotary");
  expect_off(layer, "past_present_share_buffer");
  Expr all = matmul(layer[0], layer[1]);
  if (layer.optional(2)) all = all + layer[2];
  const Shape widths = layer.has("qkv_hidden_sizes") ? to_shape(layer.integers("qkv_hidden_sizes"))
                                                     : Shape(3, floor_div(all[-1], 3));
  if (widths.size() != 3) fail("'qkv_hidden_sizes' must have 3 values");
  Exprs parts = split_into(all, 2, widths);
  for (Expr& one : parts) one = split_heads(one, layer.positive("num_heads"));
  Expr present;
  if (layer.optional(4) || layer.wants(1)) {
    present = stack({parts[1], parts[2]}, 0);
    if (layer.optional(4)) present = concat({layer[4], present}, 3);
    for (const int i : {0, 1}) parts[1 + i] = squeeze(slice(present, 0, i, 1), {0});
  }
  return {
      masked_attention(layer, parts[0], parts[1], parts[2], layer.optional(3), layer.optional(5)),
      present};
}

// Queries, keys and values come apart, or packed as [batch, length, head, 2 or 3, depth]. Keys and
// values that are by head already have had their bias.
Outputs multi_head_attention(const Layer& layer) {
  Exprs parts;
  for (int i = 0; i < 3 && parts.size() < 3; ++i) {
    const Expr& x = layer[i];
    if (x.rank() != 5) parts.push_back(x);
    for (int j = 0; x.rank() == 5 && j < x[3].constant(); ++j)
      parts.push_back(merge_axes(slice(x, 3, j, 1), 2, 5));
  }
  Dim begin = 0;
  for (Expr& one : parts) {
    if (one.rank() == 4) continue;
    if (layer.optional(3)) one = one + slice(layer[3], 0, begin, one[2]);
    begin += one[2];
    one = split_heads(one, layer.positive("num_heads"));
  }
  for (const int i : {1, 2}) {
    if (layer.optional(5 + i)) parts[i] = concat({layer[5 + i], parts[i]}, 2);
  }
  return {
      masked_attention(layer, parts[0], parts[1], parts[2], layer.optional(4), layer.optional(5)),
      parts[1], parts[2]};
}

// Each row of the batch has a length of its own, and its new tokens follow its last valid one.
class GroupedQueries {
 public:
  explicit GroupedQueries(const Layer& layer)
      : layer_(layer), tokens_(layer[0][1]), held_(layer.optional(3) ? layer[3][2] : Dim(0)) {
    const Expr total = cast(reshape(layer[6], {}), DataType::kInt64);
    // A cache that is longer than the total so far has room for the new tokens.
    in_place_ =
        held_.is_constant() && total.is_constant() && dim_in(total).constant() <= held_.constant();
    lengths_ = cast(reshape(layer[5], {layer[5].count()}), DataType::kInt64) + 1;
    const Expr starts = select(equal(total, tokens_), 0, lengths_ - tokens_);
    Expr fits = (starts >= 0) & (lengths_ <= total);
    if (!in_place_) fits = fits & equal(total, held_ + tokens_);
    if (appends()) fits = fits & equal(starts, held_);
    // Lengths that do not suit the cache fail the run, as an index out of range.
    const Expr rows = select(fits, layer.composer.iota(lengths_[0]), kMaxElements);
    positions_ =
        unsqueeze(gather(starts, rows, 0, Indices::kChecked), 1) + layer.composer.iota(tokens_);
    positions_.id();
  }

  Outputs run() const {
    Exprs parts = projections();
    if (layer_.flag("do_rotary")) {
      const Expr at = layer_.optional(9) ? layer_[9] : positions_;
      const Expr cos = rows_at(layer_[7], at, layer_[7][1]);
      const Expr sin = rows_at(layer_[8], at, layer_[7][1]);
      for (const int i : {0, 1})
        parts[i] = rotated(parts[i], cos, sin, layer_.flag("rotary_interleaved"));
    }
    const Expr k = cached(layer_.optional(3), parts[1]);
    const Expr v = cached(layer_.optional(4), parts[2]);
    Expr sink = layer_.optional(11);
    if (!sink && layer_.integer("smooth_softmax", 0) == 1)
      sink = filled(layer_.composer, 0, DataType::kFloat32, {1});
    return {merge_heads(attend({parts[0], k, v, bias(k[2]), layer_.real("scale", 0),
                                layer_.real("softcap", 0), sink})),
            k, v};
  }

 private:
  // Whether every row's new tokens go at the end of what is held.
  bool appends() const { return !in_place_ && (held_ == 0 || layer_[0][0] == 1); }

  Exprs projections() const {
    const int64_t heads = layer_.positive("num_heads");
    const int64_t shared = layer_.positive("kv_num_heads");
    if (!layer_.optional(1))
      return split_into(split_heads(layer_[0], heads + 2 * shared), 1, {heads, shared, shared});
    return {split_heads(layer_[0], heads), split_heads(layer_[1], shared),
            split_heads(layer_[2], shared)};
  }

  Expr cached(const Expr& past, const Expr& fresh) const {
    if (appends()) return past ? concat({past, fresh}, 2) : fresh;
    const Expr at = expand(unsqueeze(unsqueeze(positions_, 1), 3), fresh.shape());
    return scatter(in_place_ ? past : pad(past, 2, 0, tokens_), at, fresh, 2);
  }

  Expr bias(const Dim& keys) const {
    const Expr key = layer_.composer.iota(keys);
    const Expr query = unsqueeze(unsqueeze(positions_, 1), 3);
    Expr allowed = key < along(lengths_, 0, 4);
    if (layer_.flag("causal", true)) allowed = allowed & (key <= query);
    const int64_t window = layer_.integer("local_window_size", -1);
    if (window > 0) allowed = allowed & (key > query - window);
    const Expr given = layer_.optional(10);
    return only_where(allowed, given && in_place_ ? pad(given, 3, 0, keys - given[3]) : given);
  }

  const Layer& layer_;
  Dim tokens_;
  Dim held_;
  bool in_place_ = false;
  Expr lengths_;    // [batch]
  Expr positions_;  // [batch, token]
};

Outputs grouped_query_attention(const Layer& layer) { return GroupedQueries(layer).run(); }

// A single position is that of the first token.
Outputs rotary(const Layer& layer) {
  expect_off(layer, "is_packed_batching");
  const Expr& given = layer[0];
  const int64_t heads = layer.integer("num_heads", 0);
  const Expr x =
      given.rank() == 4
          ? given
          : split_heads(given, heads > 0 ? Dim(heads) : floor_div(given[2], 2 * layer[2][1]));
  const int64_t asked = layer.integer("rotary_embedding_dim", 0);
  const Dim pairs = asked > 0 ? Dim(asked / 2) : min(layer[2][1], floor_div(x[3], 2));
  const Expr at =
      layer[1].rank() == 2 ? layer[1] : reshape(layer[1], {1, 1}) + layer.composer.iota(x[2]);
  const Expr y = rotated(x, rows_at(layer[2], at, pairs), rows_at(layer[3], at, pairs),
                         layer.flag("interleaved"));
  return given.rank() == 4 ? y : merge_heads(y);
}

}  // namespace

Family microsoft_attention_family() {
  return {"ONNX Runtime's attention",
          {
              {"com.microsoft.Attention", 6,
               "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
               "scale unidirectional",
               projected_attention, "without `do_rotary` or `past_present_share_buffer`"},
              {"com.microsoft.GroupQueryAttention", 12,
               "causal do_rotary kv_num_heads local_window_size num_heads qk_output "
               "rotary_interleaved scale smooth_softmax softcap",
               grouped_query_attention, "a cache of floats; no norm of queries or keys inside it"},
              {"com.microsoft.MultiHeadAttention", 8,
               "mask_filter_value num_heads scale unidirectional", multi_head_attention,
               "without `past_sequence_length`"},
              {"com.microsoft.RotaryEmbedding", 4,
               "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary},
          }};
}

}  // namespace tare::lower
