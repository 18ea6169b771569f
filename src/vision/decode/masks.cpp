#include "vision/decode/masks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dim.h"
#include "base/numbers.h"

namespace tare::vision {
namespace {

constexpr int64_t kRun = 256;

bool has_one_channel(const Dims& dims) {
  return dims.size() == 2 || (dims.size() == 3 && (dims[0] == 1 || dims[2] == 1));
}

bool holds_indices(const Output& output) {
  return has_one_channel(output.dims) && (!is_float(output.type) || is_called(output, "argmax"));
}

// The output's cells behind the input's pixels from `begin` to `end`: the first, and how many.
std::pair<int64_t, int64_t> cells_behind(int begin, int end, int64_t cells, int pixels) {
  const auto nearest = [&](int64_t edge) { return (edge * cells + pixels / 2) / pixels; };
  const int64_t first = std::min(nearest(begin), cells - 1);
  return {first, std::max<int64_t>(nearest(end) - first, 1)};
}

// The cells that a mask's pixels are made of, along one axis. As in Ultralytics' predictor, they
// are first stretched to a grid of `grain` input pixels, from which the padding is cut, and then
// that is.
struct Window {
  Window(const MaskAxis& axis, int64_t cells, int grain) {
    const int least = axis.picture_from / grain;
    const int most = axis.picture_to / grain - 1;
    const auto cell_at = [&](int point) {
      const double at = (point + 0.5) * grain * static_cast<double>(cells) / axis.input_size - 0.5;
      return static_cast<float>(std::clamp(at, 0.0, static_cast<double>(cells - 1)));
    };
    for (int i = 0; i < axis.pixels; ++i) {
      const double along = axis.from + (axis.to - axis.from) * (i + 0.5) / axis.pixels;
      const double at = std::clamp<double>(along / grain - 0.5, least, most);
      const auto point = static_cast<int>(at);
      places.push_back(
          {cell_at(point), cell_at(std::min(point + 1, most)), static_cast<float>(at - point)});
    }
    first = static_cast<int64_t>(places.front().before);
    count = std::min(static_cast<int64_t>(places.back().after) + 2, cells) - first;
  }

  float between(const float* values, int64_t step, int pixel) const {
    const auto value_at = [&](float place) {
      const auto cell = static_cast<int64_t>(place);
      const float a = values[(cell - first) * step];
      const float b = values[std::min(cell - first + 1, count - 1) * step];
      return a + (b - a) * (place - static_cast<float>(cell));
    };
    const float before = value_at(places[pixel].before);
    return before + (value_at(places[pixel].after) - before) * places[pixel].share;
  }

  struct Place {
    float before, after, share;
  };
  std::vector<Place> places;
  int64_t first;
  int64_t count;
};

}  // namespace

std::vector<uint8_t> instance_mask(const Output& prototypes, std::span<const float> factors,
                                   const MaskAxis& x_axis, const MaskAxis& y_axis,
                                   float threshold) {
  const Dims& dims = prototypes.dims;
  const int edges =
      x_axis.picture_from | x_axis.picture_to | y_axis.picture_from | y_axis.picture_to;
  const int grain =
      std::gcd(edges & -edges, static_cast<int>(std::max<int64_t>(x_axis.input_size / dims[2], 1)));
  const Window across(x_axis, dims[2], grain);
  const Window down(y_axis, dims[1], grain);
  const int width = x_axis.pixels;
  const int height = y_axis.pixels;
  std::vector<float> sums(across.count * down.count);
  for (int64_t y = 0; y < down.count; ++y) {
    float* const to = &sums[y * across.count];
    for (int64_t i = 0; i < std::ssize(factors); ++i) {
      const float* from =
          &prototypes.values[(i * dims[1] + down.first + y) * dims[2] + across.first];
      for (int64_t x = 0; x < across.count; ++x) to[x] += factors[i] * from[x];
    }
  }
  std::vector<uint8_t> mask(static_cast<size_t>(width) * height);
  std::vector<float> row(across.count);
  uint8_t* to = mask.data();
  for (int y = 0; y < height; ++y) {
    for (int64_t x = 0; x < across.count; ++x) row[x] = down.between(&sums[x], across.count, y);
    for (int x = 0; x < width; ++x)
      *to++ = across.between(row.data(), 1, x) > threshold ? 0 : kNoClass;
  }
  return mask;
}

std::optional<MaskReader> MaskReader::choose(const InferConfig& config, Outputs shapes) {
  size_t chosen = 0;
  for (size_t i = 0; i < shapes.size() && !config.output_names.empty(); ++i) {
    if (shapes[i].name == config.output_names[0]) chosen = i;
  }
  const bool is_implied = config.kind == InferConfig::Kind::kOther && config.mentions_masks &&
                          holds_indices(shapes[chosen]);
  if (config.kind != InferConfig::Kind::kSegmenter && !is_implied) return std::nullopt;
  return MaskReader(config, shapes[chosen], chosen);
}

MaskReader::MaskReader(const InferConfig& config, const Output& shape, size_t output)
    : model_(config.id),
      output_(output),
      threshold_(std::max(config.mask_threshold, -1.0F)),
      holds_indices_(holds_indices(shape)) {
  Dims dims = shape.dims;
  if (dims.size() == 2) dims.insert(dims.begin(), 1);
  if (dims.size() != 3) {
    fail("the output is {}, but a mask needs a height, a width and at most one more axis",
         shapes_of({&shape, 1}));
  }
  const bool last = has_one_channel(dims) ? dims[0] != 1 : config.mask_channels_last;
  classes_ = dims[last ? 2 : 0];
  height_ = dims[last ? 0 : 1];
  width_ = dims[last ? 1 : 2];
  pixel_step_ = last ? classes_ : 1;
  class_step_ = last ? 1 : pixels();
  const bool is_other_way_round =
      classes_ != config.classes && dims[last ? 0 : 2] == config.classes;
  if (classes_ > kNoClass || is_other_way_round) {
    fail(
        "the output is {}, and segmentation-output-order={:d} makes that {} classes. Check that "
        "key and num-detected-classes; the limit is {}.",
        shapes_of({&shape, 1}), last, classes_, int{kNoClass});
  }
}

// A class at a time along a run of pixels, which the compiler turns into vector instructions.
void MaskReader::classify(const float* values, std::span<uint8_t> to) const {
  std::array<float, kRun> labels;
  std::array<float, kRun> best;
  labels.fill(kNoClass);
  best.fill(threshold_);
  for (int64_t c = 0; c < classes_ && !holds_indices_; ++c) {
    const float* scores = values + c * class_step_;
    const auto label = static_cast<float>(c);
    for (size_t i = 0; i < to.size(); ++i) {
      const float score = scores[i * pixel_step_];
      const float before = best[i];
      labels[i] = score > before ? label : labels[i];
      best[i] = score > before ? score : before;
    }
  }
  for (size_t i = 0; i < to.size() && holds_indices_; ++i) {
    labels[i] = values[i] >= 0 && values[i] < kNoClass ? values[i] : kNoClass;
  }
  for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<uint8_t>(labels[i]);
}

Mask MaskReader::read(Outputs outputs, const Rect& picture, int input_width,
                      int input_height) const {
  const auto [left, width] = cells_behind(picture.left, picture.right(), width_, input_width);
  const auto [top, height] = cells_behind(picture.top, picture.bottom(), height_, input_height);
  std::vector<uint8_t> classes(width * height);
  for (int64_t y = 0; y < height; ++y) {
    const float* row = &outputs[output_].values[((top + y) * width_ + left) * pixel_step_];
    for (int64_t x = 0; x < width; x += kRun) {
      classify(row + x * pixel_step_,
               std::span(classes).subspan(y * width + x, std::min(kRun, width - x)));
    }
  }
  return {model_, static_cast<int>(width), static_cast<int>(height), holds_indices_ || classes_ > 1,
          Bytes::of(std::move(classes))};
}

}  // namespace tare::vision
