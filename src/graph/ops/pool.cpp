#include "graph/ops/pool.h"

#include <algorithm>
#include <limits>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// The flat positions of the input behind one position of the output.
void find_taps(const std::array<Slide, 3>& space, const Dims& at, Dims& taps) {
  const auto& [d, h, w] = space;
  taps.clear();
  for (int64_t i = 0; i < d.size; ++i) {
    for (int64_t j = 0; j < h.size; ++j) {
      for (int64_t k = 0; k < w.size; ++k) {
        const int64_t z = d.at(at[0], i);
        const int64_t y = h.at(at[1], j);
        const int64_t x = w.at(at[2], k);
        if (d.has(z) && h.has(y) && w.has(x)) taps.push_back((z * h.input + y) * w.input + x);
      }
    }
  }
}

int64_t counted_taps(const Pool& pool, const std::array<Slide, 3>& space, const Dims& at,
                     SymbolValues symbols) {
  int64_t product = 1;
  for (size_t i = 0, s = 3 - pool.axes.size(); i < pool.axes.size(); ++i, ++s) {
    const int64_t begin = -pool.counted_begin[i].at(symbols);
    const int64_t end = space[s].input + pool.counted_end[i].at(symbols);
    int64_t count = 0;
    for (int64_t tap = 0; tap < space[s].size; ++tap) {
      const int64_t position = space[s].at(at[s], tap);
      count += static_cast<int64_t>(position >= begin && position < end);
    }
    product *= count;
  }
  return product;
}

template <class T>
T pooled(Pool::Kind kind, const T* plane, const Dims& taps, int64_t count) {
  using Limits = std::numeric_limits<T>;
  if (kind == Pool::Kind::kMax) {
    T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    for (const int64_t tap : taps) best = std::max(best, plane[tap]);
    return best;
  }
  double sum = 0;
  for (const int64_t tap : taps) sum += plane[tap];
  return static_cast<T>(kind == Pool::Kind::kSum ? sum : sum / std::max<int64_t>(count, 1));
}

}  // namespace

Shape Pool::signature() const {
  return joined(
      joined(joined({number_of(kind), std::ssize(axes)}, signature_of(axes)), counted_begin),
      counted_end);
}

std::vector<TensorType> Pool::infer(std::span<const TensorType> inputs,
                                    Requirements& require) const {
  expect_inputs(inputs, 1, 1);
  if (kind != Kind::kMax || is_float(inputs[0].type))
    expect_float(inputs[0], "the input of a pooling");
  Shape shape = inputs[0].shape;
  check_sliding(axes, shape);
  ensure(counted_begin.size() == counted_end.size() &&
             (counted_begin.empty() || counted_begin.size() == axes.size()),
         "counted padding is given for every axis or none");
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[2 + i] = checked_positions(axes[i], shape[2 + i], require);
  }
  return {{inputs[0].type, shape}};
}

void Pool::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                     SymbolValues symbols) const {
  const Array& x = inputs[0];
  const auto space = slides(axes, x.dims(), outputs[0].dims(), symbols);
  const auto& [d, h, w] = space;
  const int64_t from_plane = d.input * h.input * w.input;
  const int64_t to_plane = d.output * h.output * w.output;
  Dims taps;
  for_each_index({d.output, h.output, w.output}, [&](const Dims& at, int64_t flat) {
    find_taps(space, at, taps);
    const int64_t count =
        counted_begin.empty() ? std::ssize(taps) : counted_taps(*this, space, at, symbols);
    with_wide_type(x, [&]<class T>(T) {
      for (int64_t plane = 0; plane < x.dims()[0] * x.dims()[1]; ++plane) {
        outputs[0].as<T>()[plane * to_plane + flat] =
            pooled(kind, x.as<T>().data() + plane * from_plane, taps, count);
      }
    });
  });
}

std::optional<Tile> Pool::tile(std::span<const Shape> inputs, const Shape& output,
                               const Box& window) const {
  PoolAttributes part = attributes();
  Box x = window;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& extent = inputs[0][2 + i];
    x[2 + i] = {0, extent};
    if (is_whole(window[2 + i], output[2 + i])) continue;
    std::tie(x[2 + i], part.axes[i]) = axes[i].cut(extent, window[2 + i]);
    if (counted_begin.empty()) continue;
    part.counted_begin[i] = min(counted_begin[i] + x[2 + i].begin, part.axes[i].pad_begin);
    part.counted_end[i] = min(counted_end[i] + extent - x[2 + i].end, part.axes[i].pad_end);
  }
  return Tile{make_op<Pool>(std::move(part)), {x}};
}

double Pool::flops(std::span<const Shape> /*inputs*/, const Shape& output) const {
  double count = usual(element_count(output));
  for (const Sliding& axis : axes) count *= static_cast<double>(axis.size);
  return count;
}

}  // namespace tare::ops
