// JPEG and PNG pictures, read a row at a time so that a large one costs little memory.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace tare {

using Pixel = std::array<uint8_t, 3>;  // red, green, blue

constexpr int64_t kMaxPixels = int64_t{1} << 28;

// Decodes any kind of its format to 8-bit colour, with alpha left out.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;
  virtual void next_row(std::span<Pixel> row) = 0;

  // As stored.
  int width = 0;
  int height = 0;
  int orientation = 1;  // Exif's: how to turn what is stored upright
};
std::unique_ptr<ImageDecoder> open_jpeg(std::shared_ptr<const File> file);
std::unique_ptr<ImageDecoder> open_png(std::shared_ptr<const File> file);

bool is_image(const File& file);

// A picture, turned upright.
class Image {
 public:
  using TakeRow = std::function<void(int y, std::span<const Pixel> row)>;

  explicit Image(const std::string& path);

  int width() const { return width_; }
  int height() const { return height_; }

  // Stretches it to this size, as OpenCV's bilinear resize does. Rows come in any order. A picture
  // that is stored on its side is held whole at the new size.
  void read(int width, int height, const TakeRow& take) const;

 private:
  std::shared_ptr<const File> file_;
  int width_ = 0;
  int height_ = 0;
};

// A picture in memory.
struct Canvas {
  int width = 0;
  int height = 0;
  std::vector<Pixel> pixels = {};

  Pixel& at(int x, int y) { return pixels[static_cast<size_t>(y) * width + x]; }
};
Canvas read_canvas(const Image& image);
void write_png(const std::string& path, const Canvas& canvas);

}  // namespace tare
