#include "io/pictures/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/failure.h"
#include "io/pictures/bilinear.h"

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

double between(double a, double b, double share) { return a + (b - a) * share; }

void stretch_bilinear(ImageDecoder& decoder, int width, int height, const Image::TakeRow& take) {
  std::vector<Taps> columns(width);
  for (int x = 0; x < width; ++x)
    columns[x] = opencv_taps(x, decoder.width, opencv_step(decoder.width, width));
  std::array<std::vector<DeepPixel>, 2> stored;  // the latest even and odd rows
  for (std::vector<DeepPixel>& row : stored) row.resize(decoder.width);
  std::vector<DeepPixel> row(width);

  for (int y = 0, decoded = 0; y < height; ++y) {
    const Taps down = opencv_taps(y, decoder.height, opencv_step(decoder.height, height));
    for (; decoded <= down.second; ++decoded) decoder.next_row(stored[decoded % 2]);
    const std::vector<DeepPixel>& above = stored[down.first % 2];
    const std::vector<DeepPixel>& below = stored[down.second % 2];
    for (int x = 0; x < width; ++x) {
      const auto [first, second, share] = columns[x];
      for (int i = 0; i < 3; ++i) {
        const auto [a, b, c, d] = std::array<int, 4>{above[first][i], above[second][i],
                                                     below[first][i], below[second][i]};
        row[x][i] =
            decoder.is_deep
                ? std::lround(between(between(a, b, share), between(c, d, share), down.share))
                : kLevel * opencv_blend(a / kLevel, b / kLevel, c / kLevel, d / kLevel,
                                        opencv_weight(share), opencv_weight(down.share));
      }
    }
    take(y, row);
  }
}

// The stored positions under a triangle about a new one, with Pillow's weights.
struct Footprint {
  static constexpr int kBits = 22;

  Footprint(int position, int from, int to) {
    const double step = static_cast<double>(from) / to;
    const double reach = std::max(step, 1.0);
    const double centre = (position + 0.5) * step;
    first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    const auto height_at = [&](int at) {
      return std::max(1 - std::abs(at + 0.5 - centre) / reach, 0.0);
    };
    double sum = 0;
    for (int at = first; at < end; ++at) sum += height_at(at);
    for (int at = first; at < end; ++at)
      weights.push_back(std::lround(height_at(at) / sum * (1 << kBits)));
  }

  // Rounded to whole `unit`s. `stored` gives the pixel at a position.
  template <class Stored>
  DeepPixel sum_of(int unit, Stored stored) const {
    DeepPixel pixel = {};
    for (int c = 0; c < 3; ++c) {
      int64_t sum = 1 << (kBits - 1);
      for (int at = first; at < end; ++at) sum += weights[at - first] * (stored(at)[c] / unit);
      pixel[c] = std::min<int64_t>((sum >> kBits) * unit, UINT16_MAX);
    }
    return pixel;
  }

  int first;
  int end;
  std::vector<int64_t> weights;
};

void stretch_antialiased(ImageDecoder& decoder, int width, int height, const Image::TakeRow& take) {
  const int unit = decoder.is_deep ? 1 : kLevel;
  std::vector<Footprint> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x) columns.emplace_back(x, decoder.width, width);
  std::vector<DeepPixel> stored(decoder.width);
  std::vector<DeepPixel> row(width);
  std::deque<std::vector<DeepPixel>> narrowed;  // the stored rows up to `decoded`, at the new width

  for (int y = 0, decoded = 0; y < height; ++y) {
    const Footprint down(y, decoder.height, height);
    for (; decoded < down.end; ++decoded) {
      decoder.next_row(stored);
      for (int x = 0; x < width; ++x)
        row[x] = columns[x].sum_of(unit, [&](int at) { return stored[at]; });
      narrowed.push_back(row);
    }
    while (std::ssize(narrowed) > decoded - down.first) narrowed.pop_front();
    for (int x = 0; x < width; ++x)
      row[x] = down.sum_of(unit, [&](int at) { return narrowed[at - down.first][x]; });
    take(y, row);
  }
}

// Exif's eight orientations: whether stored rows are columns, and then which upright axes run
// backwards.
bool is_sideways(int orientation) { return orientation >= 5; }
bool flips_x(int orientation) { return orientation % 4 >= 2; }
bool flips_y(int orientation) { return (orientation - 1) % 4 >= 2; }

Pixel shallow(const DeepPixel& deep) {
  const auto level = [](int sample) {
    return static_cast<uint8_t>((sample + kLevel / 2) / kLevel);
  };
  return {level(deep[0]), level(deep[1]), level(deep[2])};
}

}  // namespace

int exif_orientation(std::span<const uint8_t> exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(exif.data(), exif.size()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

bool is_image(const File& file) { return opener_for(file) != nullptr; }

Image::Image(const std::string& path) : file_(std::make_shared<const File>(path)) {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file_);
  width_ = decoder->width;
  height_ = decoder->height;
  orientation_ = decoder->orientation;
  is_deep_ = decoder->is_deep;
  held_bytes_ = decoder->held_bytes;
  if (is_sideways(orientation_)) std::swap(width_, height_);
  if (int64_t{width_} * height_ > kMaxPixels) {
    fail("{} is {}x{}; the limit is {} pixels", path, width_, height_, kMaxPixels);
  }
}

int64_t Image::reading_bytes(int width, int height) const {
  const int64_t turned = is_sideways(orientation_) ? int64_t{width} * height : 0;
  return held_bytes_ + turned * int64_t{sizeof(DeepPixel)};
}

void Image::read(int width, int height, const TakeRow& take, Filter filter) const {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file_);
  const auto stretch = filter == Filter::kBilinear ? stretch_bilinear : stretch_antialiased;
  std::vector<DeepPixel> mirrored;
  const TakeRow flip = [&](int y, std::span<const DeepPixel> row) {
    if (flips_x(orientation_)) mirrored.assign(row.rbegin(), row.rend());
    take(flips_y(orientation_) ? height - 1 - y : y, flips_x(orientation_) ? mirrored : row);
  };
  if (!is_sideways(orientation_)) return stretch(*decoder, width, height, flip);

  std::vector<DeepPixel> turned(static_cast<size_t>(width) * height);
  const int stored_width = height;
  const int stored_height = width;
  stretch(*decoder, stored_width, stored_height, [&](int x, std::span<const DeepPixel> column) {
    for (size_t y = 0; y < column.size(); ++y) turned[y * width + x] = column[y];
  });
  for (int y = 0; y < height; ++y) {
    flip(y, std::span(turned).subspan(static_cast<size_t>(y) * width, width));
  }
}

void Image::read_bands(int rows, const std::function<void(Canvas&, int)>& take) const {
  const bool sideways = is_sideways(orientation_);
  const auto upright_x = [&](int at) { return flips_x(orientation_) ? width_ - 1 - at : at; };
  const auto upright_y = [&](int at) { return flips_y(orientation_) ? height_ - 1 - at : at; };
  std::unique_ptr<ImageDecoder> decoder;
  std::vector<DeepPixel> line(sideways ? height_ : width_);
  Canvas band = {width_};
  for (int top = 0, at = 0; top < height_; top += rows) {
    band.height = std::min(rows, height_ - top);
    band.pixels.resize(static_cast<size_t>(band.width) * band.height);
    if (top == 0 || !is_stored_top_down()) {
      decoder.reset();
      decoder = open_image(file_);
      at = 0;
    }
    for (const int end = is_stored_top_down() ? top + band.height : decoder->height; at < end;
         ++at) {
      decoder->next_row(line);
      if (sideways) {
        for (int y = 0; y < band.height; ++y) {
          band.at(upright_x(at), y) = shallow(line[upright_y(top + y)]);
        }
      } else if (const int y = upright_y(at) - top; y >= 0 && y < band.height) {
        for (int x = 0; x < width_; ++x) band.at(upright_x(x), y) = shallow(line[x]);
      }
    }
    take(band, top);
  }
}

Canvas read_canvas(const Image& image) {
  Canvas whole;
  image.read_bands(image.height(), [&](Canvas& band, int /*top*/) { whole = std::move(band); });
  return whole;
}

Result<Canvas> Canvas::read(const std::string& path) {
  return guarded([&] { return read_canvas(Image(path)); });
}

Status Canvas::write_png(const std::string& path) const {
  return guarded([&] {
    if (width <= 0 || height <= 0 || std::ssize(pixels) != int64_t{width} * height) {
      fail(ErrorCode::kInvalidArgument, "a canvas of {}x{} has {} pixels", width, height,
           pixels.size());
    }
    tare::write_png(path, width, height, [&](const WriteBand& write) { write(*this); });
  });
}

}  // namespace tare
