// Convolution and pooling.
#include <cmath>

#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "import/operators/quantization.h"

namespace tare::lower {
namespace {

using ops::Sliding;
using Pooling = ops::PoolAttributes::Kind;

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad auto_pad(const Layer& layer) {
  return static_cast<AutoPad>(
      layer.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

int spatial_rank(const Expr& x) {
  if (x.rank() < 3) fail("its input {} needs a batch, channels and space", text(x.shape()));
  return x.rank() - 2;
}

Dims per_axis(const Layer& layer, std::string_view name, size_t count, int64_t least) {
  Dims values = layer.integers(name, Dims(count, std::max<int64_t>(least, 0)));
  if (values.size() != count) fail("'{}' has {} values, not {}", name, values.size(), count);
  for (const int64_t value : values) {
    if (value < least || value > INT32_MAX) fail("'{}' cannot hold {}", name, value);
  }
  return values;
}

// The window as the attributes give it, before any automatic padding.
std::vector<Sliding> stated_window(const Layer& layer, const Dims& sizes) {
  const size_t count = sizes.size();
  const Dims strides = per_axis(layer, "strides", count, 1);
  const Dims dilations = per_axis(layer, "dilations", count, 1);
  const Dims pads = auto_pad(layer) == AutoPad::kNotSet
                        ? per_axis(layer, "pads", 2 * count, INT32_MIN)
                        : Dims(2 * count, 0);
  std::vector<Sliding> axes;
  for (size_t i = 0; i < count; ++i) {
    axes.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return axes;
}

// The odd position goes at the end for SAME_UPPER, and otherwise at the beginning.
void share_padding(Sliding& axis, const Dim& total, AutoPad mode) {
  axis.pad_begin = floor_div(max(total, Dim(0)) + (mode == AutoPad::kSameUpper ? 0 : 1), 2);
  axis.pad_end = total - axis.pad_begin;
}

std::vector<Sliding> window(const Layer& layer, const Expr& x, const Dims& sizes) {
  std::vector<Sliding> axes = stated_window(layer, sizes);
  const AutoPad mode = auto_pad(layer);
  for (int i = 0; mode >= AutoPad::kSameUpper && i < std::ssize(axes); ++i) {
    Sliding& axis = axes[i];
    const Dim total = (ceil_div(x[2 + i], axis.stride) - 1) * axis.stride + axis.reach() - x[2 + i];
    // Left negative, a total that varies keeps the output's extent a simple expression.
    share_padding(axis, total.is_constant() ? max(total, Dim(0)) : total, mode);
  }
  return axes;
}

Dims taps_of(const Layer& layer) {
  const Expr& weights = layer[1];
  if (weights.rank() != spatial_rank(layer[0]) + 2) {
    fail("its input {} and weights {} differ in rank", text(layer[0].shape()),
         text(weights.shape()));
  }
  Dims taps;
  for (int axis = 2; axis < weights.rank(); ++axis) taps.push_back(weights[axis].constant());
  if (layer.integers("kernel_shape", taps) != taps) {
    fail("its kernel_shape is {}, but its weights are {}", text(layer.integers("kernel_shape")),
         text(weights.shape()));
  }
  return taps;
}

Expr biased(const Layer& layer, const Expr& y) {
  if (!layer.optional(2)) return y;
  if (layer[2].count() != y[1]) {
    fail("its bias has {} values for {} channels", layer[2].count(), y[1]);
  }
  return y + along(layer[2], 1, y.rank());
}

Outputs conv(const Layer& layer) {
  return biased(layer, emit<ops::Conv>(conv_attributes(layer), {layer[0], layer[1]}));
}

Outputs conv_transpose(const Layer& layer) {
  const Expr& x = layer[0];
  std::vector<Sliding> axes = stated_window(layer, taps_of(layer));
  const Dims extra = per_axis(layer, "output_padding", axes.size(), 0);
  Dims wanted = layer.integers("output_shape");
  if (wanted.size() == axes.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != axes.size()) {
    fail("its output_shape {} does not suit an input of {}", text(wanted), text(x.shape()));
  }
  for (int i = 0; i < std::ssize(axes); ++i) {
    Sliding& axis = axes[i];
    if (!wanted.empty() || auto_pad(layer) >= AutoPad::kSameUpper) {
      const Dim full = (x[2 + i] - 1) * axis.stride + axis.reach() + extra[i];
      const Dim size = wanted.empty() ? min(full, x[2 + i] * axis.stride) : Dim(wanted[i]);
      share_padding(axis, full - size, auto_pad(layer));
    }
    axis.pad_end = axis.pad_end - extra[i];
  }
  return biased(layer, emit<ops::Conv>({axes, layer.positive("group", 1), true}, {x, layer[1]}));
}

ops::PoolAttributes pooling(const Layer& layer, Pooling kind) {
  const Expr& x = layer[0];
  layer.attribute("kernel_shape");
  ops::PoolAttributes pool = {
      kind, window(layer, x, per_axis(layer, "kernel_shape", spatial_rank(x), 1))};
  for (int i = 0; i < std::ssize(pool.axes); ++i) {
    Sliding& axis = pool.axes[i];
    if (layer.flag("count_include_pad")) {
      pool.counted_begin.push_back(axis.pad_begin);
      pool.counted_end.push_back(max(axis.pad_end, Dim(0)));
    }
    if (!layer.flag("ceil_mode") || auto_pad(layer) != AutoPad::kNotSet) continue;
    // Rounding up admits one more window, unless that would start in the padding.
    Sliding wider = axis;
    wider.pad_end = min(axis.pad_end + axis.stride - 1, Dim(axis.reach() - 1));
    if (wider.positions(x[2 + i]) != axis.positions(x[2 + i])) axis = wider;
  }
  return pool;
}

// For each window, the position in the whole input of its first largest element.
Expr positions_of_maxima(const Layer& layer, const std::vector<Sliding>& axes, const Expr& y) {
  constexpr int64_t kMaxTaps = 256;
  const Expr& x = layer[0];
  Composer& composer = layer.composer;
  const int count = spatial_rank(x);
  const bool by_column = layer.flag("storage_order");
  const int64_t taps = element_count(layer.integers("kernel_shape"));
  if (taps > kMaxTaps) fail(ErrorCode::kUnsupported, "indices need at most {} taps", kMaxTaps);

  Expr padded = cast(x, DataType::kFloat32);
  for (int i = 0; i < count; ++i) {
    padded = pad(padded, 2 + i, axes[i].pad_begin, max(axes[i].pad_end, Dim(0)), NAN);
  }
  const Shape space = part(x.shape(), 2, x.rank());
  Expr corner =
      (composer.iota(x[0], count + 1) * x[1] + composer.iota(x[1], count)) * element_count(space);
  Shape strides;
  for (int i = 0; i < count; ++i) {
    strides.push_back(element_count(by_column ? part(space, 0, i) : part(space, i + 1, count)));
    const Expr first = composer.iota(y[2 + i], count - 1 - i) * axes[i].stride - axes[i].pad_begin;
    corner = corner + first * strides[i];
  }
  Expr offset = 0;
  for (int64_t tap = taps - 1; tap >= 0; --tap) {
    std::vector<ops::Cut> cuts = uncut(padded);
    Dim distance = 0;
    int64_t rest = tap;
    for (int i = count - 1; i >= 0; rest /= axes[i--].size) {
      cuts[2 + i] = {rest % axes[i].size * axes[i].dilation, y[2 + i], axes[i].stride};
      distance += cuts[2 + i].begin * strides[i];
    }
    offset = select(equal(slice(padded, cuts), y), distance, offset);
  }
  return corner + offset;
}

Outputs max_pool(const Layer& layer) {
  const ops::PoolAttributes pool = pooling(layer, Pooling::kMax);
  const DataType type = layer[0].type();
  const bool is_exact =
      is_float(type) || (size_of(type) > 2 && type != DataType::kUint64 && !layer.wants(1));
  const Expr x = is_exact ? layer[0] : as_float32(layer[0]);
  const Expr y = emit<ops::Pool>(pool, {x});
  return {cast(y, type), layer.wants(1) ? positions_of_maxima(layer, pool.axes, y) : Expr()};
}

Outputs average_pool(const Layer& layer) {
  return emit<ops::Pool>(pooling(layer, Pooling::kAverage), {layer[0]});
}

template <bool kGlobal>
Outputs lp_pool(const Layer& layer) {
  const Expr& x = layer[0];
  const double p = layer.real("p", 2);
  if (!(p > 0)) fail("'p' must be positive, not {}", p);
  const Expr powers = apply(Fn::kPow, abs(cast(x, DataType::kFloat32)), p);
  const Expr sums = kGlobal ? reduce(Reduction::kSum, powers, axis_range(2, x.rank()))
                            : emit<ops::Pool>(pooling(layer, Pooling::kSum), {powers});
  return cast(apply(Fn::kPow, sums, 1 / p), x.type());
}

// Each index is a position in the whole of the tensor that was pooled.
Outputs max_unpool(const Layer& layer) {
  const Expr& x = layer[0];
  const std::vector<Sliding> axes =
      stated_window(layer, per_axis(layer, "kernel_shape", spatial_rank(x), 1));
  Shape shape = {x[0], x[1]};
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Sliding& axis = axes[i];
    shape.push_back((x[2 + i] - 1) * axis.stride + axis.size - axis.pad_begin - axis.pad_end);
  }
  shape = layer.list("output_shape", 2).value_or(shape);
  if (std::ssize(shape) != x.rank()) fail("its output_shape has {} axes", shape.size());
  const Expr zeros = filled(layer.composer, 0, x.type(), {element_count(shape)});
  return reshape(scatter(zeros, reshape(layer[1], {x.count()}), reshape(x, {x.count()}), 0,
                         Combining::kNone, Indices::kChecked),
                 shape);
}

// A depthwise convolution over what came before and what is new, as state-space models begin.
Outputs causal_conv(const Layer& layer) {
  const Expr& x = layer[0];
  const Dim kept = layer[1][2] - 1;
  const Expr all = layer.optional(3) ? concat({layer[3], x}, 2) : pad(x, 2, kept, 0);
  Expr y = call("Conv", {all, layer[1], layer.optional(2)}, {{"group", x[1].constant()}});
  if (layer.choice("activation", {"none", "silu", "swish"}) != 0) y = y * sigmoid(y);
  return {y, slice(all, 2, all[2] - kept, kept)};
}

// Adding up overlapping blocks is a transposed convolution that has one tap for each row.
Outputs col2im(const Layer& layer) {
  const Expr& x = layer[0];
  const Shape image = dims_in(layer[1]);
  const Dims block = integers_in(layer[2]);
  if (image.size() != block.size()) fail("its image and its blocks differ in rank");
  std::vector<Sliding> axes = stated_window(layer, block);
  const int64_t taps = element_count(block);
  const Dim channels = floor_div(x[1], taps);
  Shape blocks = {x[0] * channels, taps};
  for (size_t i = 0; i < axes.size(); ++i) {
    Sliding& axis = axes[i];
    blocks.push_back(axis.positions(image[i]));
    axis.pad_end = (blocks.back() - 1) * axis.stride + axis.reach() - axis.pad_begin - image[i];
  }
  const Expr identity = equal(layer.composer.iota(taps, 1), layer.composer.iota(taps));
  const Expr weights = reshape(cast(identity, x.type()), Shape{taps, 1} + to_shape(block));
  const Expr y = emit<ops::Conv>({axes, 1, true}, {reshape(x, blocks), weights});
  return reshape(y, Shape{x[0], channels} + image);
}

template <Reduction kKind>
Outputs global_pool(const Layer& layer) {
  return reduce(kKind, layer[0], axis_range(2, layer[0].rank()));
}

}  // namespace

ops::ConvAttributes conv_attributes(const Layer& layer) {
  return {.axes = window(layer, layer[0], taps_of(layer)), .groups = layer.positive("group", 1)};
}

Family convolution_family() {
  return {"Convolution and pooling",
          {
              {"AveragePool", 1,
               "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
               average_pool, "1 to 3 spatial axes"},
              {"CausalConvWithState", 4, "activation", causal_conv},
              {"Col2Im", 3, "dilations pads strides", col2im,
               "1 to 3 spatial axes; both shapes are fixed"},
              {"Conv", 3, "auto_pad dilations group kernel_shape pads strides", conv,
               "1 to 3 spatial axes"},
              {"ConvTranspose", 3,
               "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
               conv_transpose, "1 to 3 spatial axes"},
              {"GlobalAveragePool", 1, "", global_pool<Reduction::kMean>},
              {"GlobalLpPool", 1, "p", lp_pool<true>},
              {"GlobalMaxPool", 1, "", global_pool<Reduction::kMax>},
              {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides",
               lp_pool<false>, "1 to 3 spatial axes"},
              {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
               max_pool, "1 to 3 spatial axes; indices for windows of up to 256 elements"},
              {"MaxUnpool", 3, "kernel_shape pads strides", max_unpool},
          }};
}

}  // namespace tare::lower
