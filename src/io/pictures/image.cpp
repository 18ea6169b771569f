#include "io/pictures/image.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"

namespace tare {
namespace {

using Opener = std::unique_ptr<ImageDecoder> (*)(std::shared_ptr<const File>);

Opener opener_for(const File& file) {
  std::string start(std::min<int64_t>(file.size(), 4), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start.starts_with("\xFF\xD8\xFF")) return open_jpeg;
  return start == "\x89PNG" ? open_png : nullptr;
}

std::unique_ptr<ImageDecoder> open_image(const std::shared_ptr<const File>& file) {
  const Opener open = opener_for(*file);
  if (open == nullptr) fail("{} is neither a JPEG nor a PNG picture", file->path());
  return open(file);
}

// The two stored positions that a new one lies between.
struct Between {
  Between(int position, int from, int to) {
    const double at = std::clamp((position + 0.5) * from / to - 0.5, 0.0, from - 1.0);
    first = static_cast<int>(at);
    second = std::min(first + 1, from - 1);
    share = static_cast<float>(at - first);
  }
  float blend(float a, float b) const { return a + (b - a) * share; }

  int first;
  int second;
  float share;  // of the second
};

void stretch(ImageDecoder& decoder, int width, int height, const Image::TakeRow& take) {
  std::vector<Between> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x) columns.emplace_back(x, decoder.width, width);
  std::array<std::vector<Pixel>, 2> stored;  // the latest even and odd rows
  for (std::vector<Pixel>& row : stored) row.resize(decoder.width);
  std::vector<Pixel> row(width);

  for (int y = 0, decoded = 0; y < height; ++y) {
    const Between rows(y, decoder.height, height);
    for (; decoded <= rows.second; ++decoded) decoder.next_row(stored[decoded % 2]);
    const std::vector<Pixel>& above = stored[rows.first % 2];
    const std::vector<Pixel>& below = stored[rows.second % 2];
    for (int x = 0; x < width; ++x) {
      const Between& across = columns[x];
      for (int c = 0; c < 3; ++c) {
        row[x][c] = static_cast<uint8_t>(
            std::lround(rows.blend(across.blend(above[across.first][c], above[across.second][c]),
                                   across.blend(below[across.first][c], below[across.second][c]))));
      }
    }
    take(y, row);
  }
}

// Exif's eight orientations: whether stored rows are columns, and then which upright axes run
// backwards.
bool is_sideways(int orientation) { return orientation >= 5; }
bool flips_x(int orientation) { return orientation % 4 >= 2; }
bool flips_y(int orientation) { return (orientation - 1) % 4 >= 2; }

}  // namespace

bool is_image(const File& file) { return opener_for(file) != nullptr; }

Image::Image(const std::string& path) : file_(std::make_shared<const File>(path)) {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file_);
  width_ = decoder->width;
  height_ = decoder->height;
  if (is_sideways(decoder->orientation)) std::swap(width_, height_);
  if (int64_t{width_} * height_ > kMaxPixels) {
    fail("{} is {}x{}; the limit is {} pixels", path, width_, height_, kMaxPixels);
  }
}

void Image::read(int width, int height, const TakeRow& take) const {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file_);
  const int orientation = decoder->orientation;
  std::vector<Pixel> mirrored;
  const TakeRow flip = [&](int y, std::span<const Pixel> row) {
    if (flips_x(orientation)) mirrored.assign(row.rbegin(), row.rend());
    take(flips_y(orientation) ? height - 1 - y : y, flips_x(orientation) ? mirrored : row);
  };
  if (!is_sideways(orientation)) return stretch(*decoder, width, height, flip);

  Canvas turned = {width, height, std::vector<Pixel>(static_cast<size_t>(width) * height)};
  const int stored_width = height;
  const int stored_height = width;
  stretch(*decoder, stored_width, stored_height, [&](int x, std::span<const Pixel> column) {
    for (int y = 0; y < height; ++y) turned.at(x, y) = column[y];
  });
  for (int y = 0; y < height; ++y) flip(y, std::span(&turned.at(0, y), width));
}

Canvas read_canvas(const Image& image) {
  Canvas canvas = {image.width(), image.height()};
  canvas.pixels.resize(static_cast<size_t>(canvas.width) * canvas.height);
  image.read(canvas.width, canvas.height, [&](int y, std::span<const Pixel> row) {
    std::copy(row.begin(), row.end(), &canvas.at(0, y));
  });
  return canvas;
}

}  // namespace tare
