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

// The same in the layout q16, whose depth is in `segments`.
void write_quads(const Source& source, int64_t segments, const Array& part, int64_t columns,
                 Sink& sink) {
  const int64_t taps = source.taps();
  const int64_t channels = source.channels();
  const bool columns_first = source.column_axis < source.channel_axis;
  const int64_t column_stride = columns_first ? channels * taps : taps;
  const int64_t channel_stride = columns_first ? taps : columns * taps;
  const int64_t tap_rows = segments == 1 ? channels : round_up(channels, kGroupTerms);
  const int64_t panel_bytes = quad_bytes(1, taps * tap_rows, kPanel);

  std::vector<int8_t> packed(panel_bytes * ceil_div(columns, kPanel));
  for (int64_t column = 0; column < columns; column += kPanel) {
    const int64_t width = std::min(kPanel, columns - column);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int8_t* from =
            part.as<int8_t>().data() + column * column_stride + channel * channel_stride + tap;
        const int64_t row = tap * tap_rows + channel;
        int8_t* to = packed.data() + column / kPanel * panel_bytes +
                     (row - row % kGroupTerms) * kPanel + row % kGroupTerms;
        for (int64_t i = 0; i < width; ++i) to[i * kGroupTerms] = from[i * column_stride];
      }
    }
  }
  sink.write(std::as_bytes(std::span(packed)));
}

// The same in the layout b16, for a matrix.
void write_words(const Array& part, int64_t columns, Sink& sink) {
  const int bits = traits_of(part.type()).bits;
  const int64_t depth = part.dims()[0];
  const int64_t words = block_words(bits, depth);
  std::vector<uint32_t> packed(words * round_up(columns, kPanel));
  for (int64_t k = 0; k < depth; ++k) {
    const int8_t* from = part.as<int8_t>().data() + k * columns;
    uint32_t* to = packed.data() + k * bits / 32 * kPanel;
    for (int64_t j = 0; j < columns; ++j) {
      to[j / kPanel * words * kPanel + j % kPanel] |=
          static_cast<uint32_t>(from[j] + (1 << (bits - 1))) << (k * bits % 32);
    }
  }
  sink.write(std::as_bytes(std::span(packed)));
}

// Calls write(part, its columns) for whole panels, a few megabytes at a time.
void for_each_part(const Source& source, const std::function<void(const Array&, int64_t)>& write) {
  const int64_t size = size_of(source.constant->type());
  const int64_t panel_bytes =
      std::max<int64_t>(source.taps() * source.channels(), 1) * kPanel * size;
  const int64_t step = std::max<int64_t>(kReadBytes / panel_bytes, 1) * kPanel;
  for (int64_t group = 0; group < source.groups; ++group) {
    for (int64_t begin = 0; begin < source.columns(); begin += step) {
      const int64_t end = std::min(begin + step, source.columns());
      write(source.read(group, begin, end), end - begin);
    }
  }
}

void write_packed(const Source& source, Sink& sink) {
  const int64_t size = size_of(source.constant->type());
  const auto write = size == 4   ? write_panels<float>
                     : size == 2 ? write_panels<uint16_t>
                                 : write_panels<int8_t>;
  for_each_part(source,
                [&](const Array& part, int64_t columns) { write(source, part, columns, sink); });
  sink.write(std::vector<std::byte>(packed_bytes(0, source.constant->type())));
}

PackedWeight pack(const Source& source, Packing packing, int64_t segments = 1) {
  const Constant& constant = *source.constant;
  const std::string order = fmt::format("{}/{}", source.column_axis, source.groups);
  if (packing == Packing::kPanels) {
    return {1, "k16/" + order, packed_bytes(element_count(constant.dims()), constant.type()),
            [source](Sink& sink) { write_packed(source, sink); }};
  }
  const int64_t depth = source.taps() / segments * source.channels();
  return {1, "q16/" + order, source.groups * quad_bytes(segments, depth, source.columns()),
          [source, segments](Sink& sink) {
            for_each_part(source, [&](const Array& part, int64_t columns) {
              write_quads(source, segments, part, columns, sink);
            });
          }};
}

}  // namespace

PackedWeight pack_matrix(const ConstantPtr& weights, Packing packing) {
  const auto rank = static_cast<int>(weights->dims().size());
  return pack({weights, rank - 2, rank - 1, 1}, packing);
}

PackedWeight pack_filters(const ConstantPtr& weights, int64_t groups, Packing packing) {
  return pack({weights, 1, 0, groups}, packing);
}

PackedWeight pack_transposed_filters(const ConstantPtr& weights, int64_t groups, Packing packing) {
  const Source source{weights, 0, 1, groups};
  return pack(source, packing, source.taps());
}

PackedWeight pack_turns(const ConstantPtr& weights) {
  PackedWeight packed = pack_filters(weights, 1);
  const int64_t width = weights->dims()[1];
  if (width == 1) return packed;
  packed.layout = "k16/turns";
  packed.write = [weights, width](Sink& sink) {
    const Array given = weights->read();
    const int64_t channels = given.dims()[0];
    const Array turned(given.type(), {channels, 1, given.count() / channels});
    const size_t filter = given.bytes().size() / channels / width;
    for (int64_t i = 0; i < channels * width; ++i) {
      const int64_t channel = i / width;
      const int64_t source = (channel ^ (i % width)) * width + channel % width;
      std::memcpy(turned.bytes().data() + i * filter, given.bytes().data() + source * filter,
                  filter);
    }
    write_packed({Constant::of(turned), 1, 0, 1}, sink);
  };
  return packed;
}

PackedWeight pack_blocks(const ConstantPtr& weights) {
  const int64_t words = block_words(traits_of(weights->type()).bits, weights->dims()[0]);
  return {1, "b16", 4 * words * round_up(weights->dims()[1], kPanel), [weights](Sink& sink) {
            for_each_part({weights, 0, 1, 1}, [&](const Array& part, int64_t columns) {
              write_words(part, columns, sink);
            });
          }};
}

}  // namespace tare::cpu
