#include "graph/ops/sliding.h"

#include "graph/rules.h"

namespace tare::ops {

std::pair<Range, Sliding> Sliding::cut(const Dim& input, const Range& window) const {
  if (size == 1 && stride == 1 && pad_begin == 0 && pad_end == 0) return {window, *this};
  const Dim first = window.begin * stride - pad_begin;
  const Dim end = (window.end - 1) * stride - pad_begin + reach();
  const Dim low = clamp(first, 0, input);
  const Dim high = clamp(end, low, input);
  Dim after = end - high;
  // The same number, but with bounds that tactics can go by.
  if (pad_end.is_constant() && pad_end.constant() >= 0 && end.lowest() >= low.highest()) {
    after = clamp(after, 0, pad_end);
  }
  return {{low, high}, {size, stride, dilation, low - first, after}};
}

void check_sliding(std::span<const Sliding> axes, const Shape& input) {
  if (axes.empty() || axes.size() > 3) {
    fail(ErrorCode::kUnsupported, "{} spatial axes; one to three are supported", axes.size());
  }
  if (input.size() != axes.size() + 2) {
    fail("a {}-D window needs an input of {} axes, not {}", axes.size(), axes.size() + 2,
         text(input));
  }
  constexpr int64_t kLimit = 1 << 24;  // so that no product of these overflows
  for (const Sliding& axis : axes) {
    for (const int64_t number : {axis.size, axis.stride, axis.dilation}) {
      if (number >= 1 && number <= kLimit) continue;
      fail("a window's size, stride and dilation must be from 1 to {}, but are {}, {} and {}",
           kLimit, axis.size, axis.stride, axis.dilation);
    }
  }
}

Dim checked_positions(const Sliding& axis, const Dim& input, Requirements& require) {
  Dim positions = axis.positions(input);
  if (positions.at_max() < 0 || (positions == 0 && input != 0)) {
    fail("a window that spans {} does not fit in an extent of {}, padded by {} and {}",
         axis.reach(), input, axis.pad_begin, axis.pad_end);
  }
  // A tile's pads follow the shapes, and its extent is that of a window: never negative.
  if (positions.lowest() < 0 && axis.pad_end.is_constant()) {
    require.equal(max(positions, 0), positions, "a window must fit in its input");
  }
  return positions;
}

Shape signature_of(std::span<const Sliding> axes) {
  Shape numbers;
  for (const Sliding& a : axes) {
    numbers.insert(numbers.end(), {a.size, a.stride, a.dilation, a.pad_begin, a.pad_end});
  }
  return numbers;
}

std::array<Slide, 3> slides(std::span<const Sliding> axes, const Dims& input, const Dims& output,
                            SymbolValues symbols) {
  std::array<Slide, 3> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Sliding& a = axes[i];
    result[3 - axes.size() + i] = {input[2 + i], output[2 + i], a.size,
                                   a.stride,     a.dilation,    a.pad_begin.at(symbols)};
  }
  return result;
}

}  // namespace tare::ops
