// JPEG and PNG pictures, read and written a row at a time so that a large one costs little memory.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/file.h"
#include "tare/vision/frame.h"

namespace tare {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

// Red, green and blue in 16 bits. A level of 8 bits is kLevel of these.
using DeepPixel = std::array<uint16_t, 3>;
constexpr int kLevel = 257;

// Decodes any kind of its format to colour, with alpha left out.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;
  virtual void next_row(std::span<DeepPixel> row) = 0;

  // As stored.
  int width = 0;
  int height = 0;
  int orientation = 1;     // Exif's: how to turn what is stored upright
  bool is_deep = false;    // it has 16 bits a sample
  int64_t held_bytes = 0;  // if the file is such that no row is known before all are
};
std::unique_ptr<ImageDecoder> open_jpeg(std::shared_ptr<const File> file);
std::unique_ptr<ImageDecoder> open_png(std::shared_ptr<const File> file);

// From "Exif\0\0" on. It is 1 if there is none.
int exif_orientation(std::span<const uint8_t> exif);

bool is_image(const File& file);

// A picture, turned upright.
class Image {
 public:
  using TakeRow = std::function<void(int y, std::span<const DeepPixel> row)>;
  // OpenCV's bilinear resize, or Pillow's, which takes in every pixel when it shrinks.
  enum class Filter : uint8_t { kBilinear, kAntialiased };

  explicit Image(const std::string& path);

  const std::string& path() const { return file_->path(); }
  int width() const { return width_; }
  int height() const { return height_; }
  bool is_deep() const { return is_deep_; }

  // What decoding holds beyond a few rows: all of a progressive JPEG or an interlaced PNG.
  int64_t decoding_bytes() const { return held_bytes_; }
  // That, and for read() the result, if the picture is stored on its side.
  int64_t reading_bytes(int width, int height) const;

  // Stretches it to this size. Rows come in any order.
  void read(int width, int height, const TakeRow& take, Filter filter = Filter::kBilinear) const;

  // At its own size and in 8 bits, so many rows at a time from the top down. Unless it is stored
  // in that order, it is decoded once for each band.
  void read_bands(int rows, const std::function<void(Canvas& band, int top)>& take) const;
  bool is_stored_top_down() const { return orientation_ <= 2; }

 private:
  std::shared_ptr<const File> file_;
  int width_ = 0;
  int height_ = 0;
  int orientation_ = 1;
  bool is_deep_ = false;
  int64_t held_bytes_ = 0;
};

Canvas read_canvas(const Image& image);

// Whole or not at all. `produce` gives all the rows to `write`, in order and in bands of any size.
using WriteBand = std::function<void(const Canvas& band)>;
void write_png(const std::string& path, int width, int height,
               const std::function<void(const WriteBand& write)>& produce);

}  // namespace tare
