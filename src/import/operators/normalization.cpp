// Normalisation.
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

float epsilon(const Layer& layer) { return layer.real("epsilon", 1e-5F); }

Expr normalize(const Expr& x, const Axes& axes, float epsilon, bool centred = true) {
  if (x.type() == DataType::kFloat64) {
    const Expr off = centred ? x - reduce(Reduction::kMean, x, axes) : x;
    return off / sqrt(reduce(Reduction::kMean, square(off), axes) + epsilon);
  }
  return emit<ops::Normalize>({axes, epsilon, centred}, {x});
}

Expr variance(const Expr& x, const Expr& mean, const Axes& axes) {
  return reduce(Reduction::kMean, square(widened(x) - mean), axes);
}

Outputs batch_norm(const Layer& layer) {
  const Expr& x = layer[0];
  if (layer.flag("training_mode")) {
    fail(ErrorCode::kUnsupported, "it is in training mode; export the model for inference");
  }
  const Expr scale = widened(layer[1]) / sqrt(widened(layer[4]) + epsilon(layer));
  const Expr shift = layer[2] - layer[3] * scale;
  // Without `spatial` there is a value for each position as well as for each channel.
  const auto spread = [&](const Expr& values) {
    return layer.flag("spatial", true) && x.rank() > 1 ? along(values, 1, x.rank()) : values;
  };
  return cast(x * spread(scale) + spread(shift), x.type());
}

Expr per_channel(const Layer& layer, const Expr& y) {
  return cast(y * along(layer[1], 1, y.rank()) + along(layer[2], 1, y.rank()), y.type());
}

Outputs instance_norm(const Layer& layer) {
  return per_channel(layer, normalize(layer[0], axis_range(2, layer[0].rank()), epsilon(layer)));
}

Outputs group_norm(const Layer& layer) {
  const Expr& x = layer[0];
  const int64_t groups = layer.positive("num_groups");
  const Expr grouped = split_axis(x, 1, {groups, floor_div(x[1], groups)});
  const Expr y = normalize(grouped, axis_range(2, grouped.rank()), epsilon(layer));
  // Until opset 21 there was a scale for each group.
  if (layer[1].count() != x[1]) return reshape(per_channel(layer, y), x.shape());
  return per_channel(layer, reshape(y, x.shape()));
}

Axes trailing_axes(const Layer& layer) {
  return axis_range(layer[0].axis(layer.integer("axis", -1)), layer[0].rank());
}

Outputs layer_norm(const Layer& layer) {
  const Expr& x = layer[0];
  const Axes axes = trailing_axes(layer);
  Expr y = normalize(x, axes, epsilon(layer)) * layer[1];
  if (layer.optional(2)) y = y + layer[2];
  y = cast(y, x.type());
  if (!layer.wants(1) && !layer.wants(2)) return y;
  const Expr mean = reduce(Reduction::kMean, widened(x), axes);
  return {y, cast(mean, DataType::kFloat32),
          cast(1 / sqrt(variance(x, mean, axes) + epsilon(layer)), DataType::kFloat32)};
}

Outputs rms_norm(const Layer& layer) {
  const Expr y = normalize(layer[0], trailing_axes(layer), epsilon(layer), false);
  return cast(y * layer[1], layer[1].type());
}

Outputs mean_variance_norm(const Layer& layer) {
  constexpr float kEpsilon = 1e-18F;  // ONNX adds 1e-9 to the deviation
  return normalize(layer[0], sorted_axes(layer.integers("axes", {0, 2, 3}), layer[0].rank()),
                   kEpsilon);
}

Outputs lp_norm(const Layer& layer) {
  const Expr x = widened(layer[0]);
  const Axes axes = {x.axis(layer.integer("axis", -1))};
  const int64_t p = layer.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  const Expr norm = p == 1 ? reduce(Reduction::kSum, abs(x), axes)
                           : sqrt(reduce(Reduction::kSum, square(x), axes));
  return cast(select(equal(norm, 0), 0, x / norm), layer[0].type());
}

// The squares are pooled with the channels as a spatial axis.
Outputs local_response_norm(const Layer& layer) {
  const Expr& x = layer[0];
  const int64_t size = layer.positive("size");
  const Expr squares = unsqueeze(merge_axes(square(widened(x)), 2, x.rank()), 1);
  const ops::Sliding channels = {.size = size, .pad_begin = (size - 1) / 2, .pad_end = size / 2};
  const Expr sums = emit<ops::Pool>({ops::PoolAttributes::Kind::kSum, {channels, {}}}, {squares});
  const double alpha = layer.real("alpha", 1e-4F) / static_cast<double>(size);
  const Expr base = reshape(sums, x.shape()) * alpha + layer.real("bias", 1);
  return cast(x / apply(Fn::kPow, base, layer.real("beta", 0.75F)), x.type());
}

}  // namespace

Family normalization_family() {
  return {"Normalisation",
          {
              {"BatchNormalization", 5, "epsilon is_test momentum spatial training_mode",
               batch_norm, "inference only"},
              {"GroupNormalization", 3, "epsilon num_groups stash_type", group_norm},
              {"InstanceNormalization", 3, "epsilon", instance_norm},
              {"LRN", 1, "alpha beta bias size", local_response_norm},
              {"LayerNormalization", 3, "axis epsilon stash_type", layer_norm},
              {"LpNormalization", 1, "axis p", lp_norm},
              {"MeanVarianceNormalization", 1, "axes", mean_variance_norm},
              {"RMSNormalization", 2, "axis epsilon stash_type", rms_norm},
          }};
}

}  // namespace tare::lower
