#include "graph/ops/conv.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// Calls visit(input position, output position, tap), all flat, for each tap that is not padding.
// The innermost loop runs along a row, so that whole models can be checked in reasonable time.
template <class Visit>
void for_each_tap(const std::array<Slide, 3>& space, Visit visit) {
  const auto& [d, h, w] = space;
  for (int64_t tap = 0; tap < d.size * h.size * w.size; ++tap) {
    const int64_t shift = w.at(0, tap % w.size);
    const int64_t begin = std::max<int64_t>(0, tare::ceil_div(-shift, w.stride));
    const int64_t end = std::min(w.output, tare::ceil_div(w.input - shift, w.stride));
    for (int64_t z = 0; z < d.output; ++z) {
      const int64_t plane = d.at(z, tap / w.size / h.size);
      for (int64_t y = 0, row = h.at(0, tap / w.size % h.size); y < h.output;
           ++y, row += h.stride) {
        if (!d.has(plane) || !h.has(row)) continue;
        const int64_t input = (plane * h.input + row) * w.input + shift;
        const int64_t output = (z * h.output + y) * w.output;
        for (int64_t x = begin; x < end; ++x) visit(input + x * w.stride, output + x, tap);
      }
    }
  }
}

int64_t plane_size(const Array& array) { return element_count(std::span(array.dims()).subspan(2)); }

std::pair<Range, Sliding> cut_transposed(Sliding axis, const Dim& input, const Range& window) {
  const Dim first = window.begin + axis.pad_begin;
  const Dim low = clamp(ceil_div(first - axis.reach() + 1, axis.stride), 0, input);
  const Dim high = clamp(floor_div(window.end - 1 + axis.pad_begin, axis.stride) + 1, low, input);
  axis.pad_begin = first - low * axis.stride;
  axis.pad_end = (high - low - 1) * axis.stride + axis.reach() - axis.pad_begin - window.size();
  return {{low, high}, axis};
}

// Narrows a convolution to some output channels: whole groups, or a part of one.
bool cut_channels(ConvAttributes& conv, const Dim& channels, const Range& window, Box& x, Box& w) {
  if (conv.groups == 1) {
    w[conv.transposed ? 1 : 0] = window;
    return true;
  }
  if (!is_constant({channels, window.begin, window.end}) || window.size() == 0) return false;
  const int64_t outputs = channels.constant() / conv.groups;
  const Dim inputs = floor_div(x[1].end, conv.groups);
  const int64_t first = window.begin.constant() / outputs;
  const int64_t end = tare::ceil_div(window.end.constant(), outputs);
  conv.groups = end - first;
  if (conv.groups > 1 && window.size() != conv.groups * outputs) return false;
  x[1] = {inputs * first, inputs * end};
  w[0] = conv.transposed ? x[1] : window;
  if (conv.transposed && conv.groups == 1) {
    w[1] = {window.begin - first * outputs, window.end - first * outputs};
  }
  return true;
}

}  // namespace

Shape Conv::signature() const {
  Shape numbers = joined({groups, transposed}, signature_of(axes));
  if (fill != 0) numbers.emplace_back(fill);
  return numbers;
}

std::vector<TensorType> Conv::infer(std::span<const TensorType> inputs,
                                    Requirements& require) const {
  expect_inputs(inputs, 2, 2);
  const Shape& x = inputs[0].shape;
  const Shape& w = inputs[1].shape;
  const DataType type = sum_type(inputs, "a convolution's input", "a convolution's weights");
  ensure(fill == 0 || (type == DataType::kInt32 && !transposed), "only integers have a fill");
  check_sliding(axes, x);
  expect_rank(inputs[1], inputs[0].rank(), "the weights");
  if (groups < 1 || w[0].at_max() % groups != 0) {
    fail("weights of {} do not divide into {} groups", text(w), groups);
  }
  require.equal(x[1], transposed ? w[0] : w[1] * groups, "the input's and the weights' channels");
  Shape shape = {x[0], transposed ? w[1] * groups : w[0]};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Sliding& axis = axes[i];
    require.equal(axis.size, w[2 + i], "the window's and the weights' extents");
    shape.push_back(transposed ? (x[2 + i] - 1) * axis.stride + axis.reach() - axis.pad_begin -
                                     axis.pad_end
                               : checked_positions(axis, x[2 + i], require));
  }
  return {{type, shape}};
}

void Conv::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                     SymbolValues symbols) const {
  // Less the fill, the input is padded with zeros. Doubles hold sums of bytes exactly.
  const Array x = inputs[0].converted(DataType::kFloat32);
  if (fill != 0) {
    for (float& value : x.as<float>()) value -= static_cast<float>(fill);
  }
  const Array w = inputs[1].converted(DataType::kFloat32);
  const Array& y = outputs[0];
  const auto space = transposed ? slides(axes, y.dims(), x.dims(), symbols)
                                : slides(axes, x.dims(), y.dims(), symbols);
  const int64_t group_inputs = x.dims()[1] / groups;
  const int64_t group_outputs = y.dims()[1] / groups;
  std::vector<double> plane(plane_size(y));
  double* sums = plane.data();
  for (int64_t image = 0; image < y.dims()[0]; ++image) {
    for (int64_t k = 0; k < y.dims()[1]; ++k) {
      double filled = 0;
      for (int64_t i = 0, count = group_inputs * plane_size(w); fill != 0 && i < count; ++i) {
        filled += static_cast<double>(fill) * w.as<float>()[k * count + i];
      }
      std::fill(plane.begin(), plane.end(), filled);
      for (int64_t c = 0; c < group_inputs; ++c) {
        const int64_t channel = k / group_outputs * group_inputs + c;
        const int64_t filter =
            transposed ? channel * group_outputs + k % group_outputs : k * group_inputs + c;
        const float* from = x.as<float>().data() + (image * x.dims()[1] + channel) * plane_size(x);
        const float* taps = w.as<float>().data() + filter * plane_size(w);
        if (transposed) {
          for_each_tap(space, [=](int64_t o, int64_t i, int64_t t) {
            sums[o] += double{taps[t]} * from[i];
          });
        } else {
          for_each_tap(space, [=](int64_t i, int64_t o, int64_t t) {
            sums[o] += double{taps[t]} * from[i];
          });
        }
      }
      store_sums(plane, y, (image * y.dims()[1] + k) * plane_size(y));
    }
  }
}

std::optional<Tile> Conv::tile(std::span<const Shape> inputs, const Shape& output,
                               const Box& window) const {
  ConvAttributes part = attributes();
  Box x = whole(inputs[0]);
  Box w = whole(inputs[1]);
  x[0] = window[0];
  if (!is_whole(window[1], output[1]) && !cut_channels(part, output[1], window[1], x, w)) {
    return std::nullopt;
  }
  for (size_t i = 2; i < window.size(); ++i) {
    if (is_whole(window[i], output[i])) continue;
    Sliding& axis = part.axes[i - 2];
    std::tie(x[i], axis) = transposed ? cut_transposed(axis, inputs[0][i], window[i])
                                      : axis.cut(inputs[0][i], window[i]);
  }
  return Tile{make_op<Conv>(std::move(part)), {x, w}};
}

double Conv::flops(std::span<const Shape> inputs, const Shape& output) const {
  const Shape filter(inputs[1].begin() + 1, inputs[1].end());
  return 2 * usual(element_count(transposed ? inputs[0] : output)) * usual(element_count(filter));
}

}  // namespace tare::ops
