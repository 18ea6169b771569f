#include "cpu/tactics/packing.h"

#include <algorithm>
#include <cstring>

#include "base/units.h"
#include "cpu/runtime/layout.h"

namespace tare::cpu {
namespace {

constexpr int64_t kReadBytes = 4 * kMiB;

// Which of a constant's axes are a matrix's. Those after both are taps.
struct Source {
  ConstantPtr constant;
  int channel_axis;
  int column_axis;
  int64_t groups;  // they divide axis 0

  int64_t extent(int axis) const { return constant->dims()[axis] / (axis == 0 ? groups : 1); }
  int64_t channels() const { return extent(channel_axis); }
  int64_t columns() const { return extent(column_axis); }
  int64_t taps() const {
    return element_count(
        std::span(constant->dims()).subspan(std::max(channel_axis, column_axis) + 1));
  }

  Array read(int64_t group, int64_t begin, int64_t end) const {
    Box window = whole(to_shape(constant->dims()));
    window[0] = {0, extent(0)};
    window[column_axis] = {begin, end};
    window[0] = {window[0].begin + group * extent(0), window[0].end + group * extent(0)};
    return constant->read(window);
  }
};

// Writes `columns` columns, which are all that `part` holds.
template <class Element>
void write_panels(const Source& source, const Array& part, int64_t columns, Sink& sink) {
  const int64_t taps = source.taps();
  const int64_t channels = source.channels();
  const bool columns_first = source.column_axis < source.channel_axis;
  const int64_t column_stride = columns_first ? channels * taps : taps;
  const int64_t channel_stride = columns_first ? taps : columns * taps;

  std::vector<Element> packed(part.count());
  Element* to = packed.data();
  for (int64_t column = 0; column < columns; column += kPanel) {
    const int64_t width = std::min(kPanel, columns - column);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Element* from =
            part.as<Element>().data() + column * column_stride + channel * channel_stride + tap;
        Element* row = to + (tap * channels + channel) * width;
        for (int64_t i = 0; i < width; ++i) row[i] = from[i * column_stride];
      }
    }
    to += taps * channels * width;
  }
  sink.write(std::as_bytes(std::span(packed)));
}

void write_packed(const Source& source, Sink& sink) {
  const int64_t size = size_of(source.constant->type());
  const int64_t panel_bytes =
      std::max<int64_t>(source.taps() * source.channels(), 1) * kPanel * size;
  const int64_t step = std::max<int64_t>(kReadBytes / panel_bytes, 1) * kPanel;
  const auto write = size == 4   ? write_panels<float>
                     : size == 2 ? write_panels<uint16_t>
                                 : write_panels<int8_t>;
  for (int64_t group = 0; group < source.groups; ++group) {
    for (int64_t begin = 0; begin < source.columns(); begin += step) {
      const int64_t end = std::min(begin + step, source.columns());
      write(source, source.read(group, begin, end), end - begin, sink);
    }
  }
  sink.write(std::vector<std::byte>(packed_bytes(0, source.constant->type())));
}

PackedWeight pack(Source source) {
  const Constant& constant = *source.constant;
  return {.view = 1,
          .layout = fmt::format("k16/{}/{}", source.column_axis, source.groups),
          .bytes = packed_bytes(element_count(constant.dims()), constant.type()),
          .write = [source = std::move(source)](Sink& sink) { write_packed(source, sink); }};
}

}  // namespace

PackedWeight pack_matrix(const ConstantPtr& weights) {
  const auto rank = static_cast<int>(weights->dims().size());
  return pack({weights, rank - 2, rank - 1, 1});
}

PackedWeight pack_filters(const ConstantPtr& weights, int64_t groups) {
  return pack({weights, 1, 0, groups});
}

PackedWeight pack_transposed_filters(const ConstantPtr& weights, int64_t groups) {
  return pack({weights, 0, 1, groups});
}

}  // namespace tare::cpu
