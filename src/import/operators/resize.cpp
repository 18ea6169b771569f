// Resize and Upsample. Each of ONNX's coordinate rules becomes one line in integers per axis.
#include "graph/ops/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "import/operators/families.h"

namespace tare::lower {
namespace {

using ops::Sampling;
using Mode = ops::ResizeAttributes::Mode;

enum class Rule : uint8_t {
  kHalfPixel,
  kSymmetric,
  kPytorch,
  kAlignCorners,
  kAsymmetric,
  kHalfPixelForNearest,
  kCrop,
};
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };

// What is asked of one axis.
struct Stretch {
  Dim from;
  Dim to;
  Ratio scale = {1};
  Ratio crop_begin = {0};
  Ratio crop_end = {1};

  bool is_whole() const { return crop_begin.over == 0 && crop_end.over == crop_end.under; }
  bool is_none() const { return scale.over == scale.under && from == to && is_whole(); }
  bool shrinks() const { return scale.over.at_max() < scale.under.at_max(); }
};

bool is_legacy(const Layer& layer) { return layer.type == "Upsample" || layer.opset < 11; }

Rule rule_of(const Layer& layer) {
  if (is_legacy(layer)) return Rule::kAsymmetric;
  return static_cast<Rule>(
      layer.choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
}

Expr given(const Layer& layer, int input) {
  const Expr x = layer.optional(input);
  return x && x.count() != 0 ? x : Expr();
}

std::vector<Ratio> listed(const Expr& x, size_t count, std::string_view what) {
  std::vector<Ratio> values;
  if (is_float(x.type())) values = ratios_in(x);
  for (const Dim& size : is_float(x.type()) ? Shape() : sizes_in(x))
    values.push_back({as_extent(x.composer(), size)});
  if (values.size() != count) fail("it has {} {}, not {}", values.size(), what, count);
  return values;
}

// The rest of a model expects the size that float arithmetic gives, even where that falls short.
Dim scaled(const Dim& extent, const Ratio& scale) {
  if (!extent.is_constant() || !scale.is_constant()) {
    return floor_div(extent * scale.over, scale.under);
  }
  return cast_to_integer(static_cast<float>(extent.constant()) * scale.real(), DataType::kInt64);
}

// With a policy, every named axis takes the smallest or the largest of their scales.
void keep_aspect(const Layer& layer, const Axes& axes, std::vector<Stretch>& stretches) {
  const int policy =
      layer.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || axes.empty()) return;
  Ratio scale = stretches[axes[0]].scale;
  for (const int axis : axes) {
    scale = *fold(policy == 1 ? Fn::kMin : Fn::kMax, DataType::kFloat32, scale,
                  stretches[axis].scale, {});
  }
  for (const int axis : axes) {
    Stretch& stretch = stretches[axis];
    stretch.scale = scale;
    stretch.to = floor_div(2 * stretch.from * scale.over + scale.under, 2 * scale.under);
  }
}

std::vector<Stretch> stretches_of(const Layer& layer) {
  const Expr& x = layer[0];
  Axes axes = layer.has("axes") ? Axes() : axis_range(0, x.rank());
  for (const int64_t axis : layer.integers("axes")) axes.push_back(x.axis(axis));
  Expr scales = given(layer, is_legacy(layer) ? 1 : 2);
  if (layer.has("height_scale")) {
    scales = layer.composer.reals(
        {4}, std::array{1.0F, 1.0F, layer.real("height_scale", 1), layer.real("width_scale", 1)});
  } else if (layer.has("scales")) {
    const std::vector<float>& values = layer.attribute("scales").reals;
    scales = layer.composer.reals({std::ssize(values)}, values);
  }
  const Expr sizes = given(layer, 3);
  if (!scales && !sizes) fail("it has neither scales nor sizes");
  const std::vector<Ratio> asked = listed(sizes ? sizes : scales, axes.size(), "scales or sizes");

  std::vector<Stretch> stretches;
  for (const Dim& extent : x.shape()) stretches.push_back({extent, extent});
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[axes[i]];
    if (asked[i].over.at_max() <= 0 || stretch.from == 0)
      fail("it cannot resize to or from nothing");
    stretch.scale = sizes ? Ratio::of(asked[i].over, stretch.from) : asked[i];
    stretch.to = sizes ? asked[i].over : scaled(stretch.from, asked[i]);
  }
  if (sizes) keep_aspect(layer, axes, stretches);
  if (rule_of(layer) == Rule::kCrop && given(layer, 1)) {
    const std::vector<Ratio> box = listed(layer[1], 2 * axes.size(), "values of roi");
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[axes[i]].crop_begin = box[i];
      stretches[axes[i]].crop_end = box[axes.size() + i];
    }
  }
  return stretches;
}

Sampling cropped(const Stretch& stretch) {
  const Dim unit = stretch.crop_begin.under * stretch.crop_end.under;
  const Dim first = stretch.crop_begin.over * stretch.crop_end.under * (stretch.from - 1);
  const Dim last = stretch.crop_end.over * stretch.crop_begin.under * (stretch.from - 1);
  if (stretch.to == 1) return {1, 0, first + last, 2 * unit};
  return {stretch.to, last - first, first * (stretch.to - 1), max(unit * (stretch.to - 1), Dim(1))};
}

Sampling sampling(const Layer& layer, const Stretch& stretch) {
  const Dim& size = stretch.to;
  const auto& [up, down] = stretch.scale;
  switch (rule_of(layer)) {
    case Rule::kAsymmetric: return {size, down, 0, up};
    case Rule::kHalfPixelForNearest: return {size, 2 * down, down, 2 * up};
    case Rule::kHalfPixel: return {size, 2 * down, down - up, 2 * up};
    case Rule::kPytorch: return {size, 2 * down, (down - up) * is_less(1, size), 2 * up};
    case Rule::kSymmetric:
      return {size, 2 * down, down - up + stretch.from * up - size * down, 2 * up};
    case Rule::kCrop: return cropped(stretch);
    case Rule::kAlignCorners: break;
  }
  return {size, stretch.from - 1, 0, max(size - 1, Dim(1))};
}

// Moves the line so that its floor is the rounding that was asked for.
Sampling rounded(const Sampling& line, Rounding rounding) {
  const auto& [size, step, start, unit] = line;
  switch (rounding) {
    case Rounding::kHalfDown: return {size, 2 * step, 2 * start + unit - 1, 2 * unit};
    case Rounding::kHalfUp: return {size, 2 * step, 2 * start + unit, 2 * unit};
    case Rounding::kCeil: return {size, step, start + unit - 1, unit};
    case Rounding::kFloor: break;
  }
  return line;
}

Sampling in_lowest_terms(const Sampling& line, Mode mode) {
  int64_t common = std::gcd(line.step.divisor(), line.unit.divisor());
  if (mode != Mode::kNearest) common = std::gcd(common, line.start.divisor());
  return {line.size, floor_div(line.step, common), floor_div(line.start, common),
          floor_div(line.unit, common)};
}

double filter_weight(const ops::ResizeAttributes& resize, double distance) {
  const double t = std::abs(distance);
  const double a = resize.cubic_a;
  if (resize.mode == Mode::kLinear) return std::max(1 - t, 0.0);
  if (t <= 1) return ((a + 2) * t - (a + 3)) * t * t + 1;
  return t < 2 ? a * (((t - 5) * t + 8) * t - 4) : 0;
}

// Shrinks one axis with a filter as wide as the step, as a product with a matrix of its weights.
Expr antialiased(const Expr& x, int axis, const ops::ResizeAttributes& resize, double scale) {
  constexpr int64_t kMaxWeights = 1 << 24;
  const Sampling& line = resize.axes[axis];
  const int64_t from = x[axis].constant();
  const int64_t to = line.size.constant();
  if (checked_multiply(from, to) > kMaxWeights) {
    fail(ErrorCode::kUnsupported, "antialiasing {} positions into {} is too large", from, to);
  }
  std::vector<float> weights(from * to);
  for (int64_t o = 0; o < to; ++o) {
    const double centre = static_cast<double>((line.step * o + line.start).constant()) /
                          static_cast<double>(line.unit.constant());
    double total = 0;
    const auto last = static_cast<int64_t>(centre + 2 / scale) + 1;
    for (auto i = static_cast<int64_t>(centre - 2 / scale) - 1; i <= last; ++i) {
      if (resize.exclude_outside && (i < 0 || i >= from)) continue;
      const double weight = filter_weight(resize, (static_cast<double>(i) - centre) * scale);
      weights[std::clamp<int64_t>(i, 0, from - 1) * to + o] += static_cast<float>(weight);
      total += weight;
    }
    for (int64_t i = 0; i < from && total != 0; ++i)
      weights[i * to + o] /= static_cast<float>(total);
  }
  const Expr matrix = x.composer().reals({from, to}, weights);
  return move_axis(matmul(move_axis(x, axis, -1), matrix), -1, axis);
}

// Cropping may sample outside the input, which gives `extrapolation_value`.
Expr extrapolated(const Layer& layer, const std::vector<Stretch>& stretches, Expr y) {
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (stretches[axis].is_whole()) continue;
    const Sampling line = cropped(stretches[axis]);
    const Expr at = layer.composer.iota(line.size, y.rank() - 1 - axis) * line.step + line.start;
    y = select((at >= 0) & (at <= (stretches[axis].from - 1) * line.unit), y,
               layer.real("extrapolation_value", 0));
  }
  return y;
}

Outputs resize_layer(const Layer& layer) {
  const std::vector<Stretch> stretches = stretches_of(layer);
  const int choice = layer.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  ops::ResizeAttributes resize = {.mode = choice == 3 ? Mode::kLinear : static_cast<Mode>(choice),
                                  .cubic_a = layer.real("cubic_coeff_a", -0.75F),
                                  .exclude_outside = layer.flag("exclude_outside")};
  const bool nearest = resize.mode == Mode::kNearest;
  const auto rounding = static_cast<Rounding>(
      layer.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));

  const DataType type = layer[0].type();
  Expr y = is_float(type) || nearest ? layer[0] : as_float32(layer[0]);
  bool resamples = false;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const Stretch& stretch = stretches[axis];
    Sampling& line = resize.axes.emplace_back(Sampling{stretch.to});
    if (stretch.is_none()) continue;
    line = sampling(layer, stretch);
    const Rounding legacy = stretch.shrinks() ? Rounding::kCeil : Rounding::kFloor;
    if (nearest) line = rounded(line, is_legacy(layer) ? legacy : rounding);
    line = in_lowest_terms(line, resize.mode);
    if (!nearest && stretch.shrinks() && layer.flag("antialias")) {
      y = antialiased(y, axis, resize, stretch.scale.real());
      line = {stretch.to};
    } else {
      resamples = true;
    }
  }
  if (resamples) y = emit<ops::Resize>(resize, {y});
  return cast(extrapolated(layer, stretches, y), type);
}

}  // namespace

Family resize_family() {
  return {"Resizing",
          {
              {"Resize", 4,
               "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
               "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
               resize_layer, "`roi` and `scales` are fixed; `antialias` needs axes of one size"},
              {"Upsample", 2, "height_scale mode scales width_scale", resize_layer,
               "`scales` is fixed"},
          }};
}

}  // namespace tare::lower
