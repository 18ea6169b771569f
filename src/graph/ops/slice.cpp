#include "graph/ops/slice.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

OpPtr slice_of(const Box& window) {
  SliceAttributes slice;
  for (const Range& range : window) slice.axes.push_back({range.begin, range.size()});
  return make_op<Slice>(std::move(slice));
}

Shape Slice::signature() const {
  Shape numbers;
  for (const Cut& cut : axes) numbers.insert(numbers.end(), {cut.begin, cut.size, cut.step});
  return numbers;
}

std::vector<TensorType> Slice::infer(std::span<const TensorType> inputs,
                                     Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], static_cast<int>(axes.size()), "the input of this slice");
  Shape shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Cut& cut = axes[i];
    const int64_t first = cut.begin.at_max();
    const int64_t last = (cut.begin + (cut.size - 1) * cut.step).at_max();
    const int64_t extent = inputs[0].shape[i].at_max();
    if (cut.size.at_max() > 0 && (std::min(first, last) < 0 || std::max(first, last) >= extent)) {
      fail("positions {} to {} are not all within axis {} of {}", first, last, i,
           text(inputs[0].shape));
    }
    shape.push_back(cut.size);
  }
  return {{inputs[0].type, shape}};
}

void Slice::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                      SymbolValues symbols) const {
  const Shape input = to_shape(inputs[0].dims());
  const Layout layout = view(input, {dense_strides(input)}).value();
  const Array& y = outputs[0];
  copy(y.dims(), inputs[0], {dims_at(layout.strides, symbols), layout.offset.at(symbols)}, y,
       {strides_of(y.dims())});
}

std::optional<Tile> Slice::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                const Box& window) const {
  SliceAttributes part;
  Box x;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t step = axes[i].step;
    const Dim size = window[i].size();
    const Dim first = axes[i].begin + window[i].begin * step;
    const Dim span = std::abs(step) == 1 ? size : max((size - 1) * std::abs(step) + 1, 0);
    x.push_back(step >= 0 ? Range{first, first + span} : Range{first + 1 - span, first + 1});
    part.axes.push_back({step >= 0 ? 0 : span - 1, size, step});
  }
  return Tile{make_op<Slice>(std::move(part)), {x}};
}

std::optional<Layout> Slice::view(const Shape& /*input*/, const Layout& layout) const {
  Layout result = layout;
  for (size_t i = 0; i < axes.size(); ++i) {
    result.offset += axes[i].begin * layout.strides[i];
    result.strides[i] *= axes[i].step;
  }
  return result;
}

}  // namespace tare::ops
