#include "io/pictures/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cmath>
#include <deque>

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

// The stored positions that a new one is made of, under a triangle.
struct Footprint {
  Footprint(int position, int from, int to, Image::Filter filter) {
    const double step = static_cast<double>(from) / to;
    const double reach = filter == Image::Filter::kAntialiased ? std::max(step, 1.0) : 1;
    const double centre = (position + 0.5) * step - 0.5;
    first = std::max(static_cast<int>(std::floor(centre - reach)) + 1, 0);
    const int end = std::min(static_cast<int>(std::ceil(centre + reach)), from);
    double sum = 0;
    for (int at = first; at < end; ++at) {
      sum += weights.emplace_back(static_cast<float>(1 - std::abs(at - centre) / reach));
    }
    for (float& weight : weights) weight = static_cast<float>(weight / sum);
  }
  int end() const { return first + static_cast<int>(weights.size()); }

  int first;
  std::vector<float> weights;
};

using Sums = std::vector<std::array<float, 3>>;

void add_row(std::span<const DeepPixel> stored, float weight, std::span<const Footprint> columns,
             Sums& sums) {
  for (size_t x = 0; x < columns.size(); ++x) {
    const DeepPixel* from = &stored[columns[x].first];
    for (const float across : columns[x].weights) {
      for (int c = 0; c < 3; ++c) sums[x][c] += weight * across * static_cast<float>((*from)[c]);
      ++from;
    }
  }
}

// Each stored row is added to the new ones that it has a share in, which are a few at a time.
void stretch(ImageDecoder& decoder, int width, int height, Image::Filter filter,
             const Image::TakeRow& take) {
  std::vector<Footprint> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x) columns.emplace_back(x, decoder.width, width, filter);
  std::array<std::vector<DeepPixel>, 2> stored;  // the latest even and odd rows
  for (std::vector<DeepPixel>& row : stored) row.resize(decoder.width);
  std::vector<DeepPixel> row(width);
  const float unit = decoder.is_deep ? 1 : kLevel;

  std::deque<std::pair<Footprint, Sums>> open;  // from row y on
  for (int y = 0, opened = 0, at = 0; y < height; ++at) {
    decoder.next_row(stored[at % 2]);
    for (auto& [rows, sums] : open) {
      add_row(stored[at % 2], rows.weights[at - rows.first], columns, sums);
    }
    while (true) {
      if (!open.empty() && open.front().first.end() == at + 1) {
        for (int x = 0; x < width; ++x) {
          for (int c = 0; c < 3; ++c) {
            const float level = std::floor(open.front().second[x][c] / unit + 0.5F);
            row[x][c] = static_cast<uint16_t>(std::min(level * unit, 65535.0F));
          }
        }
        open.pop_front();
        take(y++, row);
        continue;
      }
      if (opened == height) break;
      // A row is opened only with its second stored row, or enlarging would open very many at once.
      const Footprint rows(opened, decoder.height, height, filter);
      if (std::min(rows.first + 1, rows.end() - 1) > at) break;
      Sums& sums = open.emplace_back(rows, Sums(width)).second;
      for (int i = rows.first; i <= at; ++i) {
        add_row(stored[i % 2], rows.weights[i - rows.first], columns, sums);
      }
      ++opened;
    }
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
  std::vector<DeepPixel> mirrored;
  const TakeRow flip = [&](int y, std::span<const DeepPixel> row) {
    if (flips_x(orientation_)) mirrored.assign(row.rbegin(), row.rend());
    take(flips_y(orientation_) ? height - 1 - y : y, flips_x(orientation_) ? mirrored : row);
  };
  if (!is_sideways(orientation_)) return stretch(*decoder, width, height, filter, flip);

  std::vector<DeepPixel> turned(static_cast<size_t>(width) * height);
  const int stored_width = height;
  const int stored_height = width;
  stretch(*decoder, stored_width, stored_height, filter,
          [&](int x, std::span<const DeepPixel> column) {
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
