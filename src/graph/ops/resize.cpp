#include "graph/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

using Mode = Resize::Mode;

// The first and last taps, from the floor of the position.
std::pair<int, int> tap_range(Mode mode) {
  if (mode == Mode::kNearest) return {0, 0};
  return mode == Mode::kLinear ? std::pair{0, 1} : std::pair{-1, 2};
}

double weight_at(const Resize& op, double distance) {
  if (op.mode == Mode::kLinear) return 1 - distance;
  const double a = op.cubic_a;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((distance - 5) * distance + 8) * distance * a - 4 * a;
}

struct Tap {
  int64_t at;
  double weight;
};

std::vector<Tap> taps_of(const Resize& op, const Sampling& axis, int64_t position, int64_t extent,
                         SymbolValues symbols) {
  const int64_t unit = axis.unit.at(symbols);
  const int64_t scaled = axis.step.at(symbols) * position + axis.start.at(symbols);
  const int64_t floor = tare::floor_div(scaled, unit);
  const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, extent - 1); };
  const double fraction = static_cast<double>(scaled - floor * unit) / static_cast<double>(unit);
  std::vector<Tap> taps;
  double total = 0;
  const auto [first, last] = tap_range(op.mode);
  for (int t = first; t <= last && op.mode != Mode::kNearest; ++t) {
    const double weight = weight_at(op, std::abs(t - fraction));
    if (weight == 0 || (op.exclude_outside && inside(floor + t) != floor + t)) continue;
    taps.push_back({inside(floor + t), weight});
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  if (taps.empty()) taps.push_back({inside(floor), 1});
  return taps;
}

template <class T>
Array resample(const Resize& op, const Array& x, int axis, SymbolValues symbols) {
  Dims dims = x.dims();
  const int64_t extent = std::exchange(dims[axis], op.axes[axis].size.at(symbols));
  Array y(x.type(), dims);
  const int64_t inner = strides_of(dims)[axis];
  const int64_t outer = element_count(std::span(dims).first(axis));
  for (int64_t position = 0; position < dims[axis] && extent > 0; ++position) {
    const std::vector<Tap> taps = taps_of(op, op.axes[axis], position, extent, symbols);
    for (int64_t o = 0; o < outer; ++o) {
      const T* from = x.as<T>().data() + o * extent * inner;
      T* to = y.as<T>().data() + (o * dims[axis] + position) * inner;
      for (int64_t i = 0; i < inner; ++i) {
        double sum = 0;
        for (const Tap& tap : taps) sum += tap.weight * from[tap.at * inner + i];
        to[i] = taps.size() == 1 ? from[taps[0].at * inner + i] : static_cast<T>(sum);
      }
    }
  }
  return y;
}

}  // namespace

Shape Resize::signature() const {
  Shape numbers = {number_of(mode), bits_of(cubic_a), exclude_outside};
  for (const Sampling& a : axes) numbers.insert(numbers.end(), {a.size, a.step, a.start, a.unit});
  return numbers;
}

std::vector<TensorType> Resize::infer(std::span<const TensorType> inputs,
                                      Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], static_cast<int>(axes.size()), "the input of this resize");
  if (mode != Mode::kNearest) expect_float(inputs[0], "the input of an interpolation");
  Shape shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].unit.at_max() <= 0 || (inputs[0].shape[i] == 0 && axes[i].size != 0)) {
      fail("axis {} of {} cannot be resized to {}", i, text(inputs[0].shape), axes[i].size);
    }
    checked_add(checked_multiply(axes[i].step.at_max(), axes[i].size.at_max()),
                axes[i].start.at_max());
    shape.push_back(axes[i].size);
  }
  return {{inputs[0].type, shape}};
}

void Resize::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                       SymbolValues symbols) const {
  with_wide_type(inputs[0], [&]<class T>(T) {
    Array x = inputs[0];
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis].is_identity() && x.dims()[axis] == outputs[0].dims()[axis]) continue;
      x = resample<T>(*this, x, axis, symbols);
    }
    std::copy_n(x.as<T>().begin(), x.count(), outputs[0].as<T>().begin());
  });
}

std::optional<Tile> Resize::tile(std::span<const Shape> inputs, const Shape& output,
                                 const Box& window) const {
  ResizeAttributes part = attributes();
  Box x = whole(inputs[0]);
  const auto [first, last] = tap_range(mode);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (is_whole(window[i], output[i])) continue;
    const Sampling& axis = axes[i];
    const Dim& extent = inputs[0][i];
    part.axes[i].size = window[i].size();
    x[i] = window[i];
    if (axis.is_identity() && axis.size == extent) continue;
    if (axis.step.lowest() < 0) return std::nullopt;
    const auto floor_at = [&](const Dim& o) {
      return floor_div(axis.step * o + axis.start, axis.unit);
    };
    x[i].begin = clamp(floor_at(window[i].begin) + first, 0, extent - 1);
    x[i].end = clamp(floor_at(window[i].end - 1) + last + 1, x[i].begin + 1, extent);
    part.axes[i].start += axis.step * window[i].begin - x[i].begin * axis.unit;
  }
  return Tile{make_op<Resize>(std::move(part)), {x}};
}

}  // namespace tare::ops
