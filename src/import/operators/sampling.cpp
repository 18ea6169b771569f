// Layers that interpolate at positions that the data gives, as sums of gathered neighbours.
#include "graph/ops/grid_sample.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

// One neighbour of each position.
struct Tap {
  Expr index;
  Expr weight;
};
using Taps = std::vector<Tap>;

enum class Filter : uint8_t { kLinear, kNearest, kCubic };
enum class Border : uint8_t { kZeros, kClamp, kReflect };

Expr as_float(const Expr& x) { return cast(x, DataType::kFloat32); }

Taps neighbours(const Expr& at, Filter filter) {
  if (filter == Filter::kNearest) return {{cast(apply(Fn::kRound, at), DataType::kInt64), 1.0}};
  const Expr below = cast(floor(at), DataType::kInt64);
  const Expr t = at - floor(at);
  if (filter == Filter::kLinear) return {{below, 1 - t}, {below + 1, t}};
  constexpr double kA = -0.75;
  const auto near = [](const Expr& d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  const auto far = [](const Expr& d) { return (((d - 5) * d + 8) * d - 4) * kA; };
  return {
      {below - 1, far(t + 1)}, {below, near(t)}, {below + 1, near(1 - t)}, {below + 2, far(2 - t)}};
}

// Brings every tap inside an axis. A reflection is about the last position, or half a step beyond.
Taps confined(Taps taps, const Dim& extent, Border border, bool about_last = false) {
  for (auto& [index, weight] : taps) {
    if (border == Border::kZeros) weight = select((index >= 0) & (index < extent), weight, 0.0);
    if (border == Border::kReflect) {
      const Dim period = about_last ? max(2 * extent - 2, Dim(1)) : 2 * extent;
      const Expr phase = apply(Fn::kMod, index, period);
      index = min(phase, period - (about_last ? 0 : 1) - phase);
    }
    index = clip(index, 0, extent - 1);
  }
  return taps;
}

// The taps of the axes so far, times those of the next one, with row-major indices.
Taps crossed(const Taps& outer, const Taps& inner, const Dim& extent) {
  if (outer.empty()) return inner;
  Taps all;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) {
      const bool plain = a.weight.rank() == 0;
      all.push_back({a.index * extent + b.index, plain ? b.weight : a.weight * b.weight});
    }
  }
  return all;
}

// Samples x [N, C, space...] at taps [N, 1, points...], which gives [N, C, points...].
Expr sampled(const Expr& x, const Taps& taps) {
  const Expr flat = merge_axes(x, 2, x.rank());
  Expr sum;
  for (const auto& [index, weight] : taps) {
    const Shape points = part(index.shape(), 2, index.rank());
    const Expr each = expand(merge_axes(index, 2, index.rank()), {x[0], x[1], 1});
    const Expr term = as_float(split_axis(gather_elements(flat, each, 2), 2, points)) * weight;
    sum = sum ? sum + term : term;
  }
  return sum;
}

Outputs grid_sample(const Layer& layer) {
  const Expr& x = layer[0];
  const int rank = x.rank() - 2;
  if (rank < 1 || rank > 3 || layer[1].rank() != x.rank() || layer[1][-1] != rank) {
    fail("a grid of {} does not suit an input of {}", text(layer[1].shape()), text(x.shape()));
  }
  const int mode = layer.choice("mode", {"linear", "nearest", "cubic", "bilinear", "", "bicubic"});
  const auto border =
      static_cast<Border>(layer.choice("padding_mode", {"zeros", "border", "reflection"}));
  const bool corners = layer.flag("align_corners");
  if (rank == 2 && mode % 3 == 0 && border != Border::kReflect &&
      wide(x.type()) == DataType::kFloat32) {
    return emit<ops::GridSample>({corners, border == Border::kClamp}, {x, as_float(layer[1])});
  }
  const Expr grid = move_axis(layer[1], -1, 1);
  Taps taps;
  for (int i = 0; i < rank; ++i) {
    const Dim& extent = x[2 + i];
    const Expr unit = as_float(slice(grid, 1, rank - 1 - i, 1)) + 1;
    const Expr at = corners ? unit * 0.5 * (extent - 1) : (unit * extent - 1) * 0.5;
    const Taps own = neighbours(at, static_cast<Filter>(mode % 3));
    taps = crossed(taps, confined(own, extent, border, corners), extent);
  }
  return cast(sampled(is_float(x.type()) ? x : as_float32(x), taps), x.type());
}

Outputs affine_grid(const Layer& layer) {
  const Expr& theta = layer[0];
  const Shape size = dims_in(layer[1]);
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank < 1 || theta.rank() != 3 || theta[1] != rank || theta[2] != rank + 1) {
    fail("theta of {} does not suit a size of {}", text(theta.shape()), text(size));
  }
  const auto column = [&](int i) {
    return reshape(slice(theta, 2, i, 1), Shape{theta[0]} + Shape(rank, 1) + Shape{rank});
  };
  Expr grid = column(rank);
  for (int i = 0; i < rank; ++i) {
    const Dim& extent = size[1 + rank - i];
    const Expr twice = as_float(layer.composer.iota(extent, i + 1)) * 2;
    const Expr at =
        layer.flag("align_corners") ? twice / max(extent - 1, Dim(1)) : (twice + 1) / extent;
    grid = grid + column(i) * (at - 1);
  }
  return cast(grid, theta.type());
}

// The bins of every box on one of the image's axes. The tensors are [box, 1, 1, 1, 1].
struct Bins {
  int64_t count;
  Expr first;  // where the first begins
  Expr size;
};

Bins bins_of(const Layer& layer, int axis) {
  const bool shifted = layer.opset >= 16 && layer.choice("coordinate_transformation_mode",
                                                         {"half_pixel", "output_half_pixel"}) == 0;
  const auto edge = [&](int column) {
    const Expr given = as_float(along(slice(layer[1], 1, column, 1), 0, 5));
    return given * layer.real("spatial_scale", 1) - (shifted ? 0.5 : 0.0);
  };
  const int64_t count = layer.positive(axis == 2 ? "output_height" : "output_width", 1);
  const Expr first = edge(3 - axis);
  const Expr length = edge(5 - axis) - first;
  return {count, first, (shifted ? length : max(length, 1)) / count};
}

// Where the samples of every box lie on one axis, for tensors [box, row, sample, column, sample].
Taps box_taps(const Layer& layer, int axis, int64_t samples) {
  const Bins bins = bins_of(layer, axis);
  const int trailing = axis == 2 ? 2 : 0;
  const Expr at = bins.first + layer.composer.iota(bins.count, trailing + 1) * bins.size +
                  (layer.composer.iota(samples, trailing) + 0.5) * bins.size / samples;
  const Dim& extent = layer[0][axis];
  Taps taps = neighbours(clip(at, 0, extent - 1), Filter::kLinear);
  for (Tap& tap : taps) tap.weight = select((at >= -1) & (at <= extent), tap.weight, 0);
  return confined(taps, extent, Border::kClamp);
}

// With as many samples in a bin as it has pixels: the share of each pixel in the bin's mean, as
// [box, bin, 1, pixel, 1]. Samples are then over half a pixel apart, so however large a box is,
// those that reach a pixel are among five.
Expr pixel_shares(const Layer& layer, int axis) {
  constexpr int kNearby = 5;
  const Bins bins = bins_of(layer, axis);
  const Dim& extent = layer[0][axis];
  const Expr samples = apply(Fn::kCeil, bins.size);
  const Expr step = select(samples > 0, bins.size / samples, 1.0);
  const Expr start = bins.first + layer.composer.iota(bins.count, 3) * bins.size;
  const Expr pixel = as_float(layer.composer.iota(extent, 1));
  const Expr sample =
      max(floor((pixel - 1 - start) / step - 0.5), 0) + layer.composer.iota(kNearby);
  const Expr at = start + (sample + 0.5) * step;
  const Expr share = max(1 - abs(clip(at, 0, extent - 1) - pixel), 0) / samples;
  const Expr counts = (sample < samples) & (at >= -1) & (at <= extent);
  return reduce(Reduction::kSum, select(counts, share, 0.0), {4});
}

// The number of samples has no bound to gather by, but their mean is a matrix product on each axis.
Expr adaptive_roi_align(const Layer& layer) {
  const Expr& x = layer[0];
  const Expr in_image =
      equal(along(checked_positions(layer[2], x[0]), 0, 5), layer.composer.iota(x[0], 2));
  const Expr down = merge_axes(select(in_image, pixel_shares(layer, 2), 0.0), 2, 5);
  const Expr across = unsqueeze(merge_axes(pixel_shares(layer, 3), 2, 5), 1);
  const Expr lines = reshape(move_axis(as_float(x), 1, 3), {x[0] * x[2], x[3] * x[1]});
  const Expr rows = split_axis(matmul(down, lines), 2, {x[3], x[1]});
  return cast(move_axis(matmul(across, rows), 3, 1), x.type());
}

Outputs roi_align(const Layer& layer) {
  const Expr& x = layer[0];
  if (x.rank() != 4) fail("its input must have 4 axes, not {}", text(x.shape()));
  const bool average = layer.choice("mode", {"avg", "max"}) == 0;
  const int64_t samples = layer.integer("sampling_ratio", 0);
  if (samples <= 0) {
    if (average) return adaptive_roi_align(layer);
    fail(ErrorCode::kUnsupported, "mode 'max' needs a sampling_ratio above 0; export it with 2");
  }
  Taps taps = {{along(checked_positions(layer[2], x[0]), 0, 5), 1.0}};
  taps = crossed(taps, box_taps(layer, 2, samples), x[2]);
  taps = crossed(taps, box_taps(layer, 3, samples), x[3]);

  const Expr pixels = merge_axes(move_axis(x, 1, 3), 0, 3);
  Expr all;
  for (const auto& [index, weight] : taps) {
    const Expr term = gather(pixels, index, 0) * unsqueeze(weight, 5);
    all = all ? apply(average ? Fn::kAdd : Fn::kMax, all, term) : term;
  }
  const Expr bins = reduce(average ? Reduction::kMean : Reduction::kMax, all, {2, 4});
  return cast(move_axis(squeeze(bins, {2, 4}), 3, 1), x.type());
}

// The displaced taps are gathered into channels, which a 1x1 convolution then weighs.
Outputs deform_conv(const Layer& layer) {
  const Expr& x = layer[0];
  const Expr& weights = layer[1];
  const Dims strides = layer.integers("strides", {1, 1});
  const Dims dilations = layer.integers("dilations", {1, 1});
  const Dims pads = layer.integers("pads", {0, 0, 0, 0});
  if (x.rank() != 4 || strides.size() != 2 || dilations.size() != 2 || pads.size() != 4) {
    fail(ErrorCode::kUnsupported, "only two spatial axes are supported");
  }
  const int64_t groups = layer.positive("offset_group", 1);
  const Shape image = part(layer[2].shape(), 2, 4);
  const Shape lead = {x[0] * groups, 1, weights[2], weights[3]};
  const Expr offsets = reshape(layer[2], lead + Shape{2} + image);
  Taps taps;
  for (int i = 0; i < 2; ++i) {
    const Expr usual = layer.composer.iota(weights[2 + i], 3 - i) * dilations[i] +
                       layer.composer.iota(image[i], 1 - i) * strides[i] - pads[i];
    const Expr at = as_float(reshape(slice(offsets, 4, i, 1), lead + image)) + usual;
    taps = crossed(taps, confined(neighbours(at, Filter::kLinear), x[2 + i], Border::kZeros),
                   x[2 + i]);
  }
  Expr columns = sampled(reshape(x, {lead[0], floor_div(x[1], groups), x[2], x[3]}), taps);
  if (layer.optional(4)) columns = columns * reshape(layer[4], lead + image);
  return call(
      "Conv",
      {reshape(cast(columns, x.type()), Shape{x[0], x[1] * weights[2] * weights[3]} + image),
       reshape(weights, {weights[0], weights[1] * weights[2] * weights[3], 1, 1}),
       layer.optional(3)},
      {{"group", layer.positive("group", 1)}});
}

}  // namespace

Family sampling_family() {
  return {
      "Sampling",
      {
          {"AffineGrid", 2, "align_corners", affine_grid, "`size` is fixed"},
          {"DeformConv", 5, "dilations group kernel_shape offset_group pads strides", deform_conv,
           "2 spatial axes"},
          {"GridSample", 2, "align_corners mode padding_mode", grid_sample, "1 to 3 spatial axes"},
          {"RoiAlign", 3,
           "coordinate_transformation_mode mode output_height output_width sampling_ratio "
           "spatial_scale",
           roi_align, "`max` needs a `sampling_ratio` above 0"},
      }};
}

}  // namespace tare::lower
