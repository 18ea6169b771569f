#include "io/pictures/image_tensor.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"

namespace tare {
namespace {

constexpr int64_t kMaxSide = 1 << 20;

bool holds_channels(const Port& port, size_t axis) {
  return port.min[axis] == port.max[axis] && (port.max[axis] == 1 || port.max[axis] == 3);
}

float channel_of(const Pixel& pixel, int channel, int channels, bool bgr) {
  if (channels == 3) return pixel[bgr ? 2 - channel : channel];
  return std::round(static_cast<float>(299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000);
}

}  // namespace

ImageTensor::ImageTensor(Image image, const Port& port)
    : image_(std::move(image)), type_(port.type), dims_(port.min) {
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
  const auto nearest = [&](size_t axis, int64_t wish) {
    dims_[axis] = std::clamp(wish, port.min[axis], port.max[axis]);
    return static_cast<int>(dims_[axis]);
  };
  const size_t rows = rank - (channels_last_ ? 3 : 2);
  height_ = nearest(rows, image_.height());
  width_ = nearest(rows + 1, image_.width());
  if (rank == 4) nearest(0, 1);
}

void ImageTensor::read(const Normalization& normalization, const TakePiece& take) const {
  const Normalization how = is_float(type_) ? normalization : Normalization{.scale = 1};
  const int64_t images = dims_.size() == 4 ? dims_[0] : 1;
  const int64_t planes = channels_last_ ? 1 : channels_;
  const Array values(DataType::kFloat32, {int64_t{channels_} * width_});
  image_.read(width_, height_, [&](int y, std::span<const Pixel> row) {
    for (int x = 0; x < width_; ++x) {
      for (int c = 0; c < channels_; ++c) {
        const float pixel = channel_of(row[x], c, channels_, normalization.bgr);
        values.as<float>()[channels_last_ ? x * channels_ + c : c * width_ + x] =
            (pixel * how.scale - how.mean[c]) / how.deviation[c];
      }
    }
    const Array typed = values.converted(type_);
    const int64_t bytes = std::ssize(typed.bytes()) / planes;  // of one row of one plane
    for (int64_t plane = 0; plane < images * planes; ++plane) {
      take((plane * height_ + y) * bytes, typed.bytes().subspan(plane % planes * bytes, bytes));
    }
  });
}

}  // namespace tare
