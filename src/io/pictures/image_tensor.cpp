#include "io/pictures/image_tensor.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "base/numbers.h"

namespace tare {
namespace {

constexpr int64_t kMaxSide = 1 << 20;
constexpr int64_t kLargestStride = 256;

bool holds_channels(const Port& port, size_t axis) {
  return port.min[axis] == port.max[axis] && (port.max[axis] == 1 || port.max[axis] == 3);
}

// In units of `unit`, to which grey is rounded.
float channel_of(const DeepPixel& pixel, int channel, int channels, bool bgr, int unit) {
  if (channels == 3)
    return std::round(static_cast<float>(pixel[bgr ? 2 - channel : channel]) /
                      static_cast<float>(unit));
  return static_cast<float>(
      std::round((299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000.0 / unit));
}

}  // namespace

ImageTensor::ImageTensor(Image image, const Port& port, Fit fit, const Accepts& accepts)
    : image_(std::move(image)), fit_(fit), type_(port.type), dims_(port.min) {
  const size_t rank = dims_.size();
  const bool has_rank = rank == 3 || rank == 4;
  if (!has_rank || (!holds_channels(port, rank - 3) && !holds_channels(port, rank - 1)) ||
      element_count(port.max) == 0 || *std::max_element(dims_.begin(), dims_.end()) > kMaxSide) {
    fail("its shape, {}, is not that of a picture with 1 or 3 channels; give it a .npy file",
         text(port.max));
  }
  if (type_ == DataType::kBool || type_ == DataType::kInt8) {
    fail("it takes {}, which cannot hold pixels; give it a .npy file", name_of(type_));
  }
  channels_last_ = !holds_channels(port, rank - 3);
  channels_ = static_cast<int>(dims_[rank - (channels_last_ ? 1 : 3)]);
  if (rank == 4) dims_[0] = std::clamp<int64_t>(1, port.min[0], port.max[0]);

  const size_t rows = rank - (channels_last_ ? 3 : 2);
  const int most_height = static_cast<int>(std::min(port.max[rows], kMaxSide));
  const int most_width = static_cast<int>(std::min(port.max[rows + 1], kMaxSide));
  Rect wish = {0, 0, image_.width(), image_.height()};
  const bool is_letterboxed = fit == Fit::kLetterbox;
  if (is_letterboxed) wish = fitted(wish, most_width, most_height, fit).to;
  // Networks that halve and double their maps take multiples of some power of two.
  const auto take_multiples = [&](int64_t step) {
    const auto nearest = [&](size_t axis, int64_t size) {
      size = (size + (is_letterboxed ? step - 1 : step / 2)) / step * step;
      size = std::min(std::max(size, round_up(port.min[axis], step)), port.max[axis] / step * step);
      dims_[axis] = std::clamp(std::max<int64_t>(size, 1), port.min[axis], port.max[axis]);
      return static_cast<int>(dims_[axis]);
    };
    height_ = nearest(rows, wish.height);
    width_ = nearest(rows + 1, wish.width);
    return !accepts || accepts(dims_);
  };
  for (int64_t step = 1; step <= kLargestStride; step *= 2) {
    if (take_multiples(step)) return;
  }
  dims_[rows] = height_ = most_height;
  dims_[rows + 1] = width_ = most_width;
}

Placement ImageTensor::placement() const {
  return fitted({0, 0, image_.width(), image_.height()}, width_, height_, fit_);
}

// To crop, torchvision resizes the whole picture and then takes its middle.
Rect ImageTensor::resized() const {
  if (fit_ != Fit::kCrop) return placement().to;
  const int64_t across =
      std::max<int64_t>(int64_t{height_} * image_.width() / image_.height(), width_);
  const int64_t down =
      std::max<int64_t>(int64_t{width_} * image_.height() / image_.width(), height_);
  if (std::max(across, down) > kMaxSide) fail("it is too long and thin to be cut to its middle");
  const auto margin = [](int64_t spare) {
    return static_cast<int>(std::nearbyint(static_cast<double>(spare) / 2));
  };
  return {-margin(across - width_), -margin(down - height_), static_cast<int>(across),
          static_cast<int>(down)};
}

int64_t ImageTensor::reading_bytes() const {
  return image_.reading_bytes(resized().width, resized().height);
}

void ImageTensor::read(const Normalization& normalization, const TakePiece& take) const {
  const bool keeps_depth =
      image_.is_deep() && (is_float(type_) || traits_of(type_).highest >= 65535);
  Normalization how = is_float(type_) ? normalization : Normalization{.scale = 1};
  if (keeps_depth && is_float(type_)) how.scale /= kLevel;
  const int64_t images = dims_.size() == 4 ? dims_[0] : 1;
  const int64_t planes = channels_last_ ? 1 : channels_;
  const Array values(DataType::kFloat32, {int64_t{channels_} * width_});
  const Rect area = resized();
  constexpr uint16_t kGrey = kLetterboxGrey * kLevel;

  const auto write_row = [&](int y, std::span<const DeepPixel> row) {
    if (y < 0 || y >= height_) return;
    const std::span<float> to = values.as<float>();
    for (int x = 0; x < width_; ++x) {
      const bool is_inside = x >= area.left && x - area.left < std::ssize(row);
      const DeepPixel pixel = is_inside ? row[x - area.left] : DeepPixel{kGrey, kGrey, kGrey};
      for (int c = 0; c < channels_; ++c) {
        const float level =
            channel_of(pixel, c, channels_, normalization.bgr, keeps_depth ? 1 : kLevel);
        to[channels_last_ ? x * channels_ + c : c * width_ + x] =
            (level * how.scale - how.mean[c]) / how.deviation[c];
      }
    }
    const Array typed = values.converted(type_);
    const int64_t bytes = std::ssize(typed.bytes()) / planes;  // of one row of one plane
    for (int64_t plane = 0; plane < images * planes; ++plane) {
      take((plane * height_ + y) * bytes, typed.bytes().subspan(plane % planes * bytes, bytes));
    }
  };
  for (int y = 0; y < height_; ++y) {
    if (y < area.top || y >= area.bottom()) write_row(y, {});
  }
  image_.read(
      area.width, area.height,
      [&](int y, std::span<const DeepPixel> row) { write_row(area.top + y, row); },
      fit_ == Fit::kCrop ? Image::Filter::kAntialiased : Image::Filter::kBilinear);
}

}  // namespace tare
