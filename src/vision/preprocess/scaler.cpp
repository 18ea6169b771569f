#include "vision/preprocess/scaler.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/file.h"

namespace tare::vision {
namespace {

using Colours = InferConfig::Colours;

// The next number of a PPM file's header, or 0.
int take_number(std::string_view& text) {
  while (!text.empty() && (text[0] == '#' || std::isspace(static_cast<uint8_t>(text[0])) != 0)) {
    text.remove_prefix(text[0] == '#' ? std::min(text.find('\n'), text.size()) : 1);
  }
  int number = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), number).ptr -
                     text.data());
  return number;
}

// As in nvinfer, the file's channels are taken to be in the network's order.
std::vector<uint8_t> read_mean(const std::string& path, const InputFormat& format) {
  const std::string content = read_file(path, format.count() + kMiB);
  const std::string_view magic = format.channels() == 1 ? "P5" : "P6";
  std::string_view rest = std::string_view(content).substr(std::min<size_t>(2, content.size()));
  if (!content.starts_with(magic) || take_number(rest) != format.width ||
      take_number(rest) != format.height || take_number(rest) != 255 ||
      std::ssize(rest) <= format.count()) {
    fail("mean-file: {} is not a whole binary PPM ({}) of {}x{} pixels with values up to 255", path,
         magic, format.width, format.height);
  }
  std::vector<uint8_t> mean(format.count());
  for (int64_t i = 0; i < format.count(); ++i) {
    mean[i / format.channels() * format.pixel_step() +
         i % format.channels() * format.channel_step()] = rest[i + 1];
  }
  return mean;
}

// Starts on an even pixel and has an even length, so that it splits no sample of colour.
std::pair<int, int> evened(int start, int length, int end) {
  const int even_length = std::min(length, end - start - start % 2) / 2 * 2;
  return even_length > 0 ? std::pair(start + start % 2, even_length) : std::pair(start, length);
}

}  // namespace

InputFormat InputFormat::of(const InferConfig& config, int width, int height) {
  InputFormat format = {width,
                        height,
                        config.colours,
                        config.channels_last,
                        config.bilinear ? Sampling::kBilinear : Sampling::kNearest,
                        config.scale,
                        config.offsets};
  if (config.is_bare) format.padding = kLetterboxGrey;
  if (config.is_bare && config.bilinear) format.sampling = Sampling::kOpenCv;
  if (!config.mean_file.empty()) format.mean = read_mean(config.mean_file, format);
  return format;
}

ColourMatrix InputFormat::matrix_from(const Frame& frame) const {
  ColourMatrix matrix = to_rgb(frame);
  if (colours == Colours::kBgr) std::swap(matrix[0], matrix[2]);
  for (size_t i = 0; colours == Colours::kGrey && i < 4; ++i) {
    matrix[0][i] = 0.299F * matrix[0][i] + 0.587F * matrix[1][i] + 0.114F * matrix[2][i];
  }
  return matrix;
}

Placement place(const Rect& box, const Rect& frame, const InputFormat& format, bool keep_aspect,
                bool centred) {
  const auto [left, width] = evened(box.left, box.width, frame.width);
  const auto [top, height] = evened(box.top, box.height, frame.height);
  Rect to = {0, 0, format.width, format.height};
  if (keep_aspect && format.width * height <= format.height * width) {
    to.height = std::max(format.width * height / width, 1);
  } else if (keep_aspect) {
    to.width = std::max(format.height * width / height, 1);
  }
  if (centred) {
    to.left = (format.width - to.width) / 2;
    to.top = (format.height - to.height) / 2;
  }
  return {{left, top, width, height}, to};
}

}  // namespace tare::vision
